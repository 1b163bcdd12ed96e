use flakelab_common::text;
use flakelab_history::views::{Ranked, Ranking, Status};
use maud::{Markup, html};

use super::{Frame, badge, charts, duration, name, tile};

const MOST_REGRESSED: usize = 50;

pub fn overview(frame: &Frame, ranking: &Ranking) -> Markup {
    let with = |status| ranking.tests.iter().filter(|test| test.status == status).collect::<Vec<_>>();
    let (flaky, regressed, stable) = (with(Status::Flaky), with(Status::Regressed), with(Status::Stable));
    let (shown, pages) = frame.paged("/", &flaky);
    let is_filtered = frame.address.filter() != Default::default();
    let content = html! {
        h1.hidden { "Overview" }
        (frame.filters("/", &ranking.branches, &ranking.environments, true))
        @if ranking.runs == 0 && !is_filtered {
            (how_to_start())
        } @else {
            div.summary {
                div.tiles {
                    (tile("flaky", flaky.len(), "flaky"))
                    (tile("regressed", regressed.len(), "regressed"))
                    (tile("", duration(flaky.iter().map(|test| test.time_lost_ms).sum::<u64>()), "lost to flaky failures"))
                    (tile("", ranking.runs, &format!("runs of {}", text::count(ranking.known_tests, "test"))))
                }
                section.card { h2 { "Runs by day" span.key { "with a flaky failure" } } (charts::trend(&ranking.trend)) }
            }
            @if !regressed.is_empty() {
                section.card {
                    h2 { "Regressed" span.quiet { "They passed, and now fail every time. Retrying will not help." } }
                    table { thead { tr { th { "Test" } th { "Last runs" } th { "Since" } th { "Where" } } } tbody {
                        @for test in regressed.iter().take(MOST_REGRESSED) {
                            tr { (test_cells(frame, test)) td data-label="Since" { code { (test.since()) } } td data-label="Where" { (test.place()) } }
                        }
                    } }
                    @if regressed.len() > MOST_REGRESSED { p.quiet { "And " (regressed.len() - MOST_REGRESSED) " more. Search to narrow them down." } }
                }
            }
            section.card {
                h2 { "Flaky" span.quiet { "They pass and fail on the same code. The costliest come first." } }
                @if flaky.is_empty() { p.quiet { "No flaky test " @if is_filtered { "matches." } @else { "has shown itself." } } } @else {
                    table { thead { tr {
                        th { "Test" } th { "Last runs" } th.number title="Re-runs that it costs for each run, recent ones weighing more" { "Score" }
                        th.number { "Flaky in" } th.number { "Time lost" } th { "Where" }
                    } } tbody {
                        @for test in shown { tr {
                            (test_cells(frame, test))
                            td.number data-label="Score" { (format!("{:.2}", test.score)) }
                            td.number data-label="Flaky in" { (text::percent(test.rate)) }
                            td.number data-label="Time lost" { (duration(test.time_lost_ms)) }
                            td data-label="Where" { (test.place()) }
                        } }
                    } }
                    (pages)
                    (charts::legend())
                }
            }
            @if !stable.is_empty() {
                section.card { h2 { "Stable" } table { tbody { @for test in stable.iter().take(100) { tr { (test_cells(frame, test)) } } } } }
            }
            @for note in ranking.notes() { p.quiet { (note) } }
        }
    };
    frame.page("/", "Overview", content)
}

fn test_cells(frame: &Frame, test: &Ranked) -> Markup {
    html! {
        td.test { a href=(frame.address.of_test(&test.test)) { (name(&test.test)) } @if test.quarantined { (badge("quarantined")) } }
        td.runs { (charts::strip(&test.strip)) }
    }
}

fn how_to_start() -> Markup {
    html! {
        section.card.narrow {
            h2 { "No runs have been recorded yet" }
            p { "Run your tests through flakelab:" }
            (super::finding::command("flakelab run -- pytest"))
            p { "Or record reports that you already have:" }
            (super::finding::command("flakelab ingest 'reports/**/*.xml'"))
            p.quiet { "From another machine, add " code { "--db" } " with this server's address, and set " code { "FLAKELAB_TOKEN" } "." }
        }
    }
}
