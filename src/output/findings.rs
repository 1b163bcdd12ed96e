//! A hunt's report, for a terminal.

use std::fmt::Write;
use std::time::Duration;

use console::style;
use flakelab_diagnosis::report::words::{causes, caveats, facts, folded, functions, headline, totals};
use flakelab_diagnosis::report::{CommandsRan, Explanation, Finding, Report, Verdict};
use flakelab_secrets::secrets;

use super::text;

/// Of the further tests in one group.
const MOST_LISTED: usize = 20;

/// `took` is None if the hunt did not run here.
pub fn render(report: &Report, took: Option<Duration>) -> String {
    let mut out = String::new();
    let (shown, unlikely) = report.shown_and_folded();
    for group in shown {
        let (first, rest) = (&group[0], &group[1..]);
        let label = match first.verdict {
            Verdict::Flaky => style("FLAKY").red(),
            Verdict::EnvironmentDependent => style("ENVIRONMENT").yellow(),
            Verdict::DeterministicFail => style("BROKEN").magenta(),
            Verdict::Inconclusive => style("INCONCLUSIVE").cyan(),
        };
        let _ = writeln!(out, "\n{} {}", label.bold(), style(text::line(&headline(group))).bold());
        row(&mut out, "test", &first.test);
        if !first.owners.is_empty() {
            row(&mut out, "owners", &first.owners.join(" "));
        }
        details(&mut out, &first.explanation);
        for also in &first.also {
            row(&mut out, "also", &format!("{}: {}", causes(also), also.summary));
            row(&mut out, "", also.repro.as_deref().unwrap_or_default());
        }
        let others = functions(rest);
        for (nth, name) in others.iter().take(MOST_LISTED).enumerate() {
            row(&mut out, if nth == 0 { "likewise" } else { "" }, name);
        }
        if others.len() > MOST_LISTED {
            row(&mut out, "", &format!("and {} more; --json lists them all", others.len() - MOST_LISTED));
        }
        if rest.iter().any(|it| it.explanation.commands_ran == Some(CommandsRan::Together)) {
            row(
                &mut out,
                "checked",
                "The two commands ran as printed. Those of the other tests, in --json, ran in groups.",
            );
        }
    }
    if !unlikely.is_empty() {
        let how = format!("{} hunt --only TEST shows one in full", super::program());
        let _ = writeln!(out, "\n{} in an ordinary CI run ({how})", style("UNLIKELY").yellow().bold());
        folded(unlikely).iter().for_each(|line| _ = writeln!(out, "  {}", text::line(line)));
    }
    out.push('\n');
    for (label, caveat) in caveats(report) {
        let _ = writeln!(out, "{} {}", style(format!("{label}:")).dim(), text::line(&caveat));
    }
    for (variable, _) in secrets().own_variables().filter(|(name, _)| out.contains(*name)).collect::<Vec<_>>() {
        let _ = writeln!(out, "Before you run these commands, set {variable} to the secret that it stands for.");
    }
    let time = took.map(|took| format!("{}, ", text::time(took))).unwrap_or_default();
    let _ =
        writeln!(out, "{} {}", style(totals(report)).bold(), style(format!("({time}--seed {})", report.seed)).dim());
    if took.is_some() && !report.complete {
        let _ = writeln!(out, "To go on: {} hunt --resume", super::program());
    }
    if took.is_some() && report.findings.iter().any(|finding| finding.explanation.repro.is_some()) {
        let _ = writeln!(out, "After a fix, check it with: {} verify", super::program());
    }
    out
}

/// For as soon as a cause is proven, long before the report.
pub fn notice(finding: &Finding) -> String {
    let (found, repro) =
        (style("Found:").bold().for_stderr(), finding.explanation.repro.as_deref().unwrap_or_default());
    let what = text::line(&format!("{}, {}", finding.test, headline(std::slice::from_ref(finding))));
    format!("{found} {what}\n       {}", style(text::line(repro)).cyan().for_stderr())
}

pub fn details(out: &mut String, found: &Explanation) {
    let mut previous = "";
    for (label, fact) in facts(found) {
        row(out, if std::mem::replace(&mut previous, label) == label { "" } else { label }, &fact);
    }
}

fn row(out: &mut String, label: &str, value: &str) {
    let value = style(text::line(value));
    let value = if label == "repro" { value.cyan() } else { value };
    let _ = writeln!(out, "  {} {value}", style(format!("{label:<10}")).dim());
}
