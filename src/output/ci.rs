//! A hunt's report, for a CI service.

use std::fmt::Write;
use std::path::Path;

use flakelab_diagnosis::report::words::{caveats, facts, folded, functions, headline, totals};
use flakelab_diagnosis::report::{Report, Verdict};
use flakelab_history::context::Repository;

use super::text;

pub fn markdown(report: &Report) -> String {
    let mut out = format!("## flakelab: {}\n", totals(report));
    let (shown, unlikely) = report.shown_and_folded();
    for group in shown {
        let _ =
            write!(out, "\n### {}: {}\n\n", group[0].verdict.to_string().replace('_', " "), prose(&headline(group)));
        for name in functions(group) {
            let _ = writeln!(out, "- **test:** {}", code(&name));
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

fn prose(text: &str) -> String {
    let escape = |c: char| if r"\`*_[]<>|#&~!$@:".contains(c) { format!("\\{c}") } else { c.to_string() };
    text::line(text).chars().map(escape).collect()
}

/// The fence is longer than any run of backticks inside.
fn code(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, pad) = ("`".repeat(longest + 1), if longest > 0 { " " } else { "" });
    format!("{fence}{pad}{}{pad}{fence}", text::line(text))
}

/// GitHub Actions' workflow commands.
pub fn annotations(report: &Report) -> String {
    let message = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let property = |text: &str| message(&text::line(text)).replace(':', "%3A").replace(',', "%2C");
    // GitHub wants paths from the root of the repository.
    let here = std::env::current_dir().unwrap_or_default();
    let prefix = here.strip_prefix(Repository::around(&here).root).unwrap_or(Path::new(""));
    let mut out = String::new();
    for finding in &report.findings {
        let level = if finding.verdict == Verdict::Flaky && !finding.is_unlikely() { "error" } else { "warning" };
        let file = finding.file.iter().map(|file| format!("file={}", property(&prefix.join(file).to_string_lossy())));
        let title =
            format!("title={}", property(&format!("{}: {}", finding.verdict, headline(std::slice::from_ref(finding)))));
        let properties: Vec<_> = file.chain(finding.line.map(|line| format!("line={line}"))).chain([title]).collect();
        let lines =
            facts(&finding.explanation).into_iter().map(|(label, fact)| format!("\n{label}: {}", text::line(&fact)));
        let _ = writeln!(
            out,
            "::{level} {}::{}",
            properties.join(","),
            message(&(text::line(&finding.test) + &lines.collect::<String>()))
        );
    }
    out
}
