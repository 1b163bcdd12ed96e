//! The failures of a run, each with its kind.

use std::fmt::Write;

use flakelab_history::context::TestFiles;
use flakelab_history::views::{Kind, Triaged};
use strum::VariantArray;

use super::{Annotation, code, prose};
use crate::output::text;

/// Such as `1 new, 2 known-flake`.
pub fn totals(failures: &[Triaged]) -> String {
    let counts = Kind::VARIANTS.iter().map(|&kind| (failures.iter().filter(|it| it.kind == kind).count(), kind));
    counts.filter(|&(count, _)| count > 0).map(|(count, kind)| format!("{count} {kind}")).collect::<Vec<_>>().join(", ")
}

pub fn markdown(failures: &[Triaged], errors: &[String]) -> String {
    let title = if failures.is_empty() { "no test failed".into() } else { format!("failures: {}", totals(failures)) };
    let mut out = format!("## flakelab: {title}\n\n");
    for it in failures {
        let environment =
            Some(&it.failure.environment).filter(|it| !it.is_empty()).map(|it| format!(" on {}", code(it)));
        let owners = (!it.owners.is_empty()).then(|| format!(" Owners: {}", code(&it.owners.join(" "))));
        let (test, reason) = (code(&it.failure.test), prose(&it.reason()));
        let _ = writeln!(
            out,
            "- **{}** {test}{}: {reason}.{}",
            it.kind,
            environment.unwrap_or_default(),
            owners.unwrap_or_default()
        );
        out.extend((!it.failure.message.is_empty()).then(|| format!("  - {}\n", code(&it.failure.message))));
    }
    out.extend(
        errors.iter().map(|error| format!("- **outside any test** {}\n", code(error.lines().next().unwrap_or("?")))),
    );
    out + "\n"
}

pub fn annotations(failures: &[Triaged], files: &TestFiles) -> Vec<Annotation> {
    let annotation = |it: &Triaged| Annotation {
        is_error: it.kind == Kind::New && !it.failure.passed_on_retry,
        file: files.file_of(&it.failure.test),
        line: files.line_of(&it.failure.test),
        title: format!("{}: {}", it.kind, it.failure.test),
        message: format!("{}\n{}", text::line(&it.failure.message), text::line(&it.reason())),
    };
    failures.iter().map(annotation).collect()
}
