//! A hunt's findings: on a test's page, and as a page that stands alone.

use flakelab_diagnosis::report::words::{causes, caveats, facts, headline, totals};
use flakelab_diagnosis::report::{Explanation, Finding, Report};
use maud::{Markup, PreEscaped, html};

use super::frame::document;
use super::{SCRIPT, STYLE, badge, name, tile};

/// One file that needs nothing else.
pub fn hunt_page(report: &Report) -> String {
    let verdicts = &report.verdicts;
    let assets = html! {
        meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";
        style { (PreEscaped(STYLE)) }
        script type="module" { (PreEscaped(SCRIPT)) }
    };
    let content = html! {
        div.title { h1 { "Hunt" } p { (totals(report)) ". The same plan again: " code { "--seed " (report.seed) } } }
        div.tiles.row {
            (tile("flaky", verdicts.flaky, "flaky")) (tile("", verdicts.environment_dependent, "environment-dependent"))
            (tile("regressed", verdicts.deterministic_fail, "broken")) (tile("", verdicts.inconclusive, "inconclusive"))
        }
        @for group in report.groups() { section.card { (finding(group, true)) } }
        @for (label, caveat) in caveats(report) { p.quiet { strong { (label) ": " } (caveat) } }
    };
    document("Hunt", assets, html! {}, content).into_string()
}

/// Findings that share a cause. The first is shown in full.
pub fn finding(group: &[Finding], names_tests: bool) -> Markup {
    html! {
        h3 { (badge(group[0].verdict)) (headline(group)) }
        @if names_tests { ul.victims { @for finding in group { li { (name(&finding.test)) } } } }
        (explanation(&group[0].explanation))
        @for also in &group[0].also { h3 { "Also " (causes(also)) } (explanation(also)) }
    }
}

fn explanation(explanation: &Explanation) -> Markup {
    html! {
        dl { @for alike in facts(explanation).chunk_by(|one, next| one.0 == next.0) {
            dt { (alike[0].0) }
            dd { @for (label, fact) in alike { div { @match *label {
                "repro" | "control" => (command(fact)),
                "failure" | "traceback" | "query" | "drew" | "leaked" | "changed" | "shared" => code { (fact) },
                _ => (fact),
            } } } }
        } }
    }
}

pub fn command(command: &str) -> Markup {
    html! { div.command { code { (command) } button.copy type="button" hidden { "Copy" } } }
}
