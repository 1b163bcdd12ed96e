use flakelab_common::text;
use flakelab_history::views::{Label, Ranked, Ranking};
use maud::{Markup, html};

use super::{Frame, ROWS, badge, charts, duration, name, owners, tile};

/// A column's heading, and what it shows of a test. A heading that starts with `#` is over numbers.
type Column = (&'static str, fn(&Ranked) -> Markup);

const WHERE: Column = ("Where", |test| html! { (test.place()) });

pub fn overview(frame: &Frame, ranking: &Ranking) -> Markup {
    let [flaky, regressed] = [Label::Flaky, Label::Regressed].map(|label| ranking.labelled(label));
    let is_filtered = frame.address.filter() != Default::default();
    let list = |label: Label, title: &str, meaning: &str, columns: &[Column]| {
        let tests = ranking.labelled(label);
        let (shown, pages) = frame.paged("/", &label.to_string(), ROWS, &tests);
        html! { @if !tests.is_empty() { section.card #(label) { h2 { (title) span.quiet { (meaning) } } (table(frame, shown, columns)) (pages) } } }
    };
    let content = html! {
        h1.hidden { "Overview" }
        (frame.filters("/", &ranking.choices))
        @if ranking.runs == 0 && ranking.others.is_empty() && !is_filtered {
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
            (list(Label::Regressed, "Regressed", "They passed, and now fail every time. Retrying will not help.", &[
                ("Since", |test| html! { code title=(test.since.caption()) { (test.since) } }),
                WHERE,
            ]))
            (list(Label::Failing, "Failing", "They have never passed, or have only just begun to fail.", &[WHERE]))
            (list(Label::Flaky, "Flaky", "They pass and fail on the same code. The costliest come first.", &[
                ("#Score", |test| html! { span title="Re-runs that it costs for each run, recent ones weighing more" { (format!("{:.2}", test.score)) } }),
                ("#Flaky in", |test| html! { (text::percent(test.rate)) }),
                ("#Time lost", |test| html! { (duration(test.time_lost_ms)) }),
                WHERE,
            ]))
            @if flaky.is_empty() { section.card { h2 { "Flaky" } p.quiet { @if is_filtered { "No flaky test matches." } @else { "No test has flaked in these runs." } } } }
            (list(Label::Diagnosed, "Diagnosed", "flakelab has made them pass and fail on the same code.", &[
                ("Diagnosis", |test| html! { @if let Some(it) = &test.diagnosed { (it.headline) span.place { (it.by) } } }),
            ]))
            (list(Label::Stable, "Stable", "", &[]))
            (list(Label::Gone, "Gone", "The main branch no longer runs them.", &[]))
            @if ranking.more_found > 0 {
                p { a href=(frame.address.with("/", &[("q", &frame.address.q), ("all", "true")])) { "Show " (text::count(ranking.more_found, "more test")) } }
            }
            @if !ranking.tests.is_empty() || !ranking.others.is_empty() { (charts::legend()) }
            @for note in ranking.notes() { p.quiet { (note) } }
        }
    };
    frame.page("/", "Overview", content)
}

fn table(frame: &Frame, tests: &[&Ranked], columns: &[Column]) -> Markup {
    let columns =
        || columns.iter().map(|(heading, cell)| (heading.trim_start_matches('#'), heading.starts_with('#'), cell));
    html! {
        table {
            thead { tr { th { "Test" } th { "Last runs" } @for (heading, is_number, _) in columns() { th.number[is_number] { (heading) } } } }
            tbody { @for test in tests { tr {
                (test_cells(frame, test))
                @for (heading, is_number, cell) in columns() { td.number[is_number] data-label=(heading) { (cell(test)) } }
            } } }
        }
    }
}

fn test_cells(frame: &Frame, test: &Ranked) -> Markup {
    html! {
        td.test { a href=(frame.address.of_test(&test.test)) { (name(&test.test)) }
            (owners(&test.owners))
            @if test.quarantined { (badge("quarantined")) }
            @if test.diagnosed.is_some() && test.label != Label::Diagnosed { (badge("diagnosed")) }
        }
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
