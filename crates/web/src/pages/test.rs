use flakelab_common::text;
use flakelab_history::views::{Status, TIMED_RUNS, TestHistory};
use flakelab_reports::Status as Outcome;
use maud::{Markup, html};

use super::{Frame, badge, charts, duration, finding, message, name, quarantine, runs, short, tile, when};

const COMMITS: usize = 120;
const LISTED_RUNS: usize = 10;
const LISTED_MESSAGES: usize = 10;

pub fn test(frame: &Frame, history: &TestHistory) -> Markup {
    let test = &history.ranked;
    let latest =
        history.timeline.iter().skip(history.timeline.len().saturating_sub(TIMED_RUNS)).flat_map(|run| &run.attempts);
    let durations: Vec<_> =
        latest.filter(|it| it.status != Outcome::Skip).map(|it| (it.millis, it.status == Outcome::Fail)).collect();
    let failed_runs: Vec<_> =
        history.timeline.iter().rev().filter(|run| run.mark.is_failure()).take(LISTED_RUNS).collect();
    let content = html! {
        div.title {
            h1 { (name(&test.test)) }
            p { (badge(test.status)) @if test.quarantined { (badge("quarantined")) } (test.summary()) }
        }
        div.tiles.row {
            @if test.status == Status::Regressed {
                (tile("regressed", short(test.since_commit.as_deref().unwrap_or("unknown")), "first bad commit"))
            } @else {
                (tile("", format!("{:.2}", test.score), "re-runs for each run"))
            }
            (tile("", text::percent(test.rate), "of its runs were flaky"))
            (tile("", duration(test.time_lost_ms), "lost to flaky failures"))
            (tile("", test.runs, "runs"))
        }
        section.card {
            h2 { "Timeline" span.quiet { "One column for each commit." } }
            (charts::timeline(&history.by_commit(COMMITS), test.since_commit.as_deref()))
            (charts::legend())
        }
        @for diagnosis in &history.diagnoses {
            section.card {
                h2 { "Diagnosis" span.quiet { "By " code { "flakelab " (diagnosis.command) } " on " (when(diagnosis.at)) } }
                (finding::finding(std::slice::from_ref(&diagnosis.finding), false))
            }
        }
        @if history.diagnoses.is_empty() && test.status == Status::Flaky {
            section.card {
                h2 { "Diagnosis" }
                p.quiet { "None yet. For a pytest or Go test, this finds the cause:" }
                (finding::command(&format!("flakelab hunt --only {}", flakelab_common::shell::quote(&test.test))))
            }
        }
        @if !history.failures.is_empty() {
            section.card {
                h2 { "Failures by message" }
                table { tbody { @for group in history.failures.iter().take(LISTED_MESSAGES) { tr {
                    td.number { (group.count) "×" }
                    td.wide { (message(&group.message)) }
                    td.quiet { (group.environments.join(", ")) }
                    td.quiet { (when(group.last_seen)) }
                } } } }
            }
        }
        div.halves {
            section.card { h2 { "Quarantine" } (quarantine::panel(frame, &test.test, history.quarantine.as_ref())) }
            section.card { h2 { "Durations" span.key { "failed" } } (charts::durations(&durations)) }
        }
        @if !failed_runs.is_empty() {
            section.card {
                h2 { "Latest failed runs" }
                table { thead { tr { th { "Run" } th { "Commit" } th { "Branch" } th { "Environment" } th { "Attempts" } } } tbody {
                    @for run in failed_runs { tr {
                        td { a href=(frame.address.of(&format!("/runs/{}", run.run))) { (when(run.at)) } }
                        td { code { (short(&run.commit)) } } td { (run.branch) } td { (run.environment) }
                        td { (runs::attempts(&run.attempts)) }
                    } }
                } }
            }
        }
    };
    frame.page("/", &test.test, content)
}
