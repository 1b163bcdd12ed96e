use flakelab_history::Pages;
use flakelab_history::views::{Choices, RunDetail, RunSummary};
use flakelab_reports::{Attempt, Status};
use maud::{Markup, html};

use super::{Frame, ROWS, badge, duration, message, name, owners, short, tile, when};

pub fn runs(frame: &Frame, choices: &Choices, runs: &[RunSummary]) -> Markup {
    let (shown, pages) = frame.paged("/runs", "runs", ROWS, runs);
    let count = |label: &str, count: u64| html! { td.number.quiet[count == 0] data-label=(label) { (count) } };
    let content = html! {
        (frame.filters("/runs", choices))
        section.card #runs {
            h1.heading { "Runs" }
            @if runs.is_empty() { p.quiet { "No run matches." } } @else {
                table { thead { tr {
                    th { "When" } th { "Result" } th { "Commit" } th { "Branch" } th { "Environment" }
                    th.number { "Failed" } th.number { "Retried" } th.number { "Passed" }
                } } tbody { @for run in shown { tr {
                    td { a href=(frame.address.of(&format!("/runs/{}", run.run))) { (when(run.at)) } }
                    td { (result(run)) } td.short { code { (short(&run.commit)) } } td { (run.branch) } td { (run.environment) }
                    (count("Failed", run.failed)) (count("Retried", run.retried)) (count("Passed", run.passed))
                } } } }
                (pages)
            }
        }
    };
    frame.page("/runs", "Runs", content)
}

fn result(run: &RunSummary) -> Markup {
    badge(match run {
        RunSummary { is_outage: true, .. } => "outage",
        _ if run.failed > 0 || !run.errors.is_empty() => "failed",
        _ if run.retried > 0 => "retried",
        _ => "passed",
    })
}

pub fn attempts(attempts: &[Attempt]) -> Markup {
    let word = |status| match status {
        Status::Pass => "passed",
        Status::Fail => "failed",
        Status::Skip => "skipped",
    };
    html! { @for attempt in attempts.iter().take(12) { span class={ "badge " (word(attempt.status)) } { (word(attempt.status)) " " (duration(attempt.millis)) } } }
}

pub fn run(frame: &Frame, detail: &RunDetail) -> Markup {
    let (run, path) = (&detail.summary, format!("/runs/{}", detail.summary.run));
    let link = |test: &str| html! { a href=(frame.address.of_test(test)) { (name(test)) } };
    let content = html! {
        div.title {
            h1 { "Run " (run.run) }
            p {
                (result(run)) (when(run.at))
                @for fact in [short(&run.commit), &run.branch, &run.environment].into_iter().filter(|fact| !fact.is_empty()) { " · " code { (fact) } }
                @if !run.run_id.is_empty() { " · CI run " (run.run_id) }
                @if run.shards > 1 { " · " (run.shards) " shards" }
            }
        }
        div.tiles.row { (tile("regressed", run.failed, "failed")) (tile("flaky", run.retried, "passed on a retry")) (tile("", run.passed, "passed")) (tile("", run.skipped, "skipped")) }
        @if run.is_outage { p.quiet { "Nearly everything failed, so these failures count against no test." } }
        @if !run.errors.is_empty() { section.card { h2 { "Errors outside any test" } @for error in &run.errors { p { (message(error)) } } } }
        @if !detail.failures.is_empty() {
            section.card #failures {
                h2 { "Failures" span.quiet { "New ones come first, and those that passed on a retry last." } }
                table { tbody { @for failure in &detail.failures { tr {
                    td.test {
                        (link(&failure.triaged.failure.test)) (badge(failure.triaged.kind)) (owners(&failure.triaged.owners))
                        div.quiet { (failure.triaged.reason()) }
                    }
                    td.wide { @if let Some(failed) = failure.attempts.iter().find(|it| it.status == Status::Fail) { (message(&failed.message)) } }
                    td { (attempts(&failure.attempts)) @if failure.triaged.failure.passed_on_retry && failure.attempts.last().is_some_and(|last| last.status == Status::Fail) { (badge("passed")) } }
                } } } }
                (frame.page_links(&path, "failures", ((run.failed + run.retried) as usize).div_ceil(Pages::FAILURES)))
            }
        }
        section.card #slowest {
            h2 { "Slowest tests" }
            table { tbody { @for (test, millis) in &detail.slowest { tr { td.test { (link(test)) } td.number { (duration(*millis)) } } } } }
            (frame.page_links(&path, "slowest", detail.timed_tests.div_ceil(Pages::SLOWEST)))
        }
    };
    frame.page("/runs", &format!("Run {}", run.run), content)
}
