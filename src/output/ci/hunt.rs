//! A hunt's report.

use std::fmt::Write;
use std::path::Path;

use flakelab_diagnosis::report::words::{caveats, facts, folded, functions, headline, totals};
use flakelab_diagnosis::report::{Finding, Report, Verdict};
use flakelab_history::context::Repository;

use super::{Annotation, code, prose};
use crate::output::text;

pub fn markdown(report: &Report) -> String {
    let mut out = format!("## flakelab: {}\n", totals(report));
    let (shown, unlikely) = report.shown_and_folded();
    for group in shown {
        let _ =
            write!(out, "\n### {}: {}\n\n", group[0].verdict.to_string().replace('_', " "), prose(&headline(group)));
        for name in functions(group) {
            let _ = writeln!(out, "- **test:** {}", code(&name));
        }
        if !group[0].owners.is_empty() {
            let _ = writeln!(out, "- **owners:** {}", code(&group[0].owners.join(" ")));
        }
        for (label, fact) in group[0].explanations().flat_map(facts) {
            let is_prose = matches!(label, "evidence" | "confidence" | "fix" | "next");
            let _ = writeln!(out, "- **{label}:** {}", if is_prose { prose(&fact) } else { code(&fact) });
        }
    }
    if !unlikely.is_empty() {
        out += "\n### Unlikely in an ordinary CI run\n\n";
        folded(unlikely).iter().for_each(|line| _ = writeln!(out, "- {}", prose(line)));
    }
    for (label, caveat) in caveats(report) {
        let _ = write!(out, "\n**{label}:** {}\n", prose(&caveat));
    }
    out + &format!("\nSame plan again: `--seed {}`\n", report.seed)
}

pub fn annotations(report: &Report) -> Vec<Annotation> {
    let here = std::env::current_dir().unwrap_or_default();
    let prefix = here.strip_prefix(Repository::around(&here).root).unwrap_or(Path::new(""));
    let annotation = |finding: &Finding| {
        let lines =
            facts(&finding.explanation).into_iter().map(|(label, fact)| format!("\n{label}: {}", text::line(&fact)));
        Annotation {
            is_error: finding.verdict == Verdict::Flaky && !finding.is_unlikely(),
            file: finding.file.as_ref().map(|file| prefix.join(file).to_string_lossy().into()),
            line: finding.line,
            title: format!("{}: {}", finding.verdict, headline(std::slice::from_ref(finding))),
            message: text::line(&finding.test) + &lines.collect::<String>(),
        }
    };
    report.findings.iter().map(annotation).collect()
}
