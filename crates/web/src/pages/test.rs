use flakelab_common::text;
use flakelab_history::views::{Choices, Diagnosis, Ranked, Status, TIMED_RUNS, TestHistory};
use flakelab_reports::Status as Outcome;
use maud::{Markup, html};

use super::{
    FEW_ROWS, Frame, badge, charts, duration, finding, message, name, owners, quarantine, runs, short, tile, when,
};

const COLUMNS: usize = 200;

pub fn test(frame: &Frame, choices: &Choices, history: &TestHistory) -> Markup {
    let (test, entries) = (&history.ranked, Vec::from_iter(history.entries()));
    let latest =
        history.timeline.iter().skip(history.timeline.len().saturating_sub(TIMED_RUNS)).flat_map(|run| &run.attempts);
    let durations: Vec<_> =
        latest.filter(|it| it.status != Outcome::Skip).map(|it| (it.millis, it.status == Outcome::Fail)).collect();
    let content = html! {
        (quarantine::what_was_done(frame, &entries))
        div.title {
            h1 { (name(&test.test)) }
            p { (badge(test.label)) @if test.quarantined { (badge("quarantined")) } (test.summary()) " " (owners(&test.owners)) }
        }
        (frame.filters("/test", choices))
        (tiles(test))
        section.card {
            h2 { "Timeline" span.quiet { "One mark for each run. The runs of one commit share a bar." } }
            (charts::timeline(&history.by_commit(COLUMNS)))
            (charts::legend())
        }
        @for found in &history.diagnoses { (diagnosis(found)) }
        @if history.diagnoses.is_empty() && test.status == Status::Flaky {
            section.card {
                h2 { "Diagnosis" }
                p.quiet { "None yet. For a pytest or Go test, this finds the cause:" }
                (finding::command(&format!("flakelab hunt --only {}", flakelab_common::shell::quote(&test.test))))
            }
        }
        @if !history.failures.is_empty() { (messages(frame, history)) }
        div.halves {
            section.card { h2 { "Quarantine" } (quarantine::panel(frame, &test.test, &entries)) }
            section.card { h2 { "Durations" span.key { "failed" } } (charts::durations(&durations)) }
        }
        @if history.failed_runs().next().is_some() { (failed_runs(frame, history)) }
    };
    frame.page("/", &test.test, content)
}

fn tiles(test: &Ranked) -> Markup {
    html! {
        div.tiles.row {
            @if test.status == Status::Regressed {
                (tile("regressed", test.since.to_string(), test.since.caption()))
            } @else {
                (tile("", format!("{:.2}", test.score), "re-runs for each run"))
            }
            (tile("", text::percent(test.rate), "of its runs were flaky"))
            (tile("", duration(test.time_lost_ms), "lost to flaky failures"))
            (tile("", test.runs, "runs"))
        }
    }
}

fn diagnosis(diagnosis: &Diagnosis) -> Markup {
    let finding = finding::finding(std::slice::from_ref(&diagnosis.finding), false);
    html! {
        section.card {
            h2 { "Diagnosis" span.quiet { "By " (diagnosis.by) } }
            @match &diagnosis.cleared {
                Some(by) => details { summary { (badge("cleared")) "Cleared by " (by) } (finding) },
                None => (finding),
            }
        }
    }
}

fn messages(frame: &Frame, history: &TestHistory) -> Markup {
    let variants =
        history.failures.iter().flat_map(|group| group.variants.iter().enumerate().map(move |it| (group, it)));
    let variants: Vec<_> = variants.collect();
    let (shown, pages) = frame.paged("/test", "messages", 2 * FEW_ROWS, &variants);
    html! {
        section.card #messages {
            h2 { "Failures by message" span.quiet { "Those that differ only in their values stand together." } }
            table { tbody { @for &(group, (nth, variant)) in shown { tr.variant[nth > 0] {
                td.number { (variant.count) "×" }
                td.wide { (message(&variant.message)) }
                @if nth == 0 { td.quiet { (group.environments.join(", ")) } td.quiet { (when(group.last_seen)) } }
            } } } }
            (pages)
        }
    }
}

fn failed_runs(frame: &Frame, history: &TestHistory) -> Markup {
    let all: Vec<_> = history.failed_runs().collect();
    let (shown, pages) = frame.paged("/test", "failed-runs", FEW_ROWS, &all);
    html! {
        section.card #failed-runs {
            h2 { "Failed runs" }
            table { thead { tr { th { "Run" } th { "Commit" } th { "Branch" } th { "Environment" } th { "Attempts" } } } tbody {
                @for run in shown { tr {
                    td { a href=(frame.address.of(&format!("/runs/{}", run.run))) { (when(run.at)) } }
                    td.short { code { (short(&run.commit)) } } td { (run.branch) } td { (run.environment) }
                    td { (runs::attempts(&run.attempts)) }
                } }
            } }
            (pages)
        }
    }
}
