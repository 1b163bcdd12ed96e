//! Small SVG charts. Marks differ in shape as well as in colour.

use flakelab_history::views::{Day, LEGEND, Mark, STRIP, Timeline};
use maud::{Markup, html};

use super::{duration, short};

const STEP: usize = 8;
const HEIGHT: usize = 20;

/// One run, in a cell whose corner is at `x`, `y`.
fn mark(mark: Mark, x: usize, y: usize) -> Markup {
    let (top, height) = match mark {
        Mark::Skip | Mark::Outage => (17, 3),
        Mark::Pass => (13, 7),
        Mark::Flake | Mark::Fail | Mark::Regression => (0, HEIGHT),
    };
    html! {
        @if mark == Mark::Flake {
            rect.pass x=(x) y=(y + 13) width="6" height="7" rx="1.5" {}
            rect.flake x=(x) y=(y) width="6" height="11" rx="3" {}
        } @else {
            rect class=(mark) x=(x) y=(y + top) width="6" height=(height) rx="1.5" {}
        }
    }
}

pub fn strip(marks: &[Mark]) -> Markup {
    let width = STRIP * STEP;
    let label =
        format!("failed in {} of its last {} runs", marks.iter().filter(|mark| mark.is_failure()).count(), marks.len());
    html! {
        svg.strip role="img" aria-label=(label) width=(width) height=(HEIGHT) viewBox={ "0 0 " (width) " " (HEIGHT) } {
            @for (nth, &one) in marks.iter().enumerate() { (mark(one, width.saturating_sub((marks.len() - nth) * STEP), 0)) }
        }
    }
}

pub fn legend() -> Markup {
    html! { ul.legend { @for (kind, label) in LEGEND { li { svg width="8" height=(HEIGHT) aria-hidden="true" { (mark(kind, 1, 0)) } (label) } } } }
}

/// One row for each environment, with its name above it, where it stays in view.
pub fn timeline(Timeline { commits, rows }: &Timeline) -> Markup {
    let width = commits.len() * STEP;
    let starts = (0..commits.len()).filter(|&column| column == 0 || commits[column] != commits[column - 1]);
    let bounds: Vec<_> = starts.chain([commits.len()]).collect();
    let first_bad =
        |cells: &[_]| cells.iter().position(|&it| it == Some(Mark::Regression)).filter(|&column| column > 0);
    html! {
        div.scroll tabindex="0" role="group" aria-label="Timeline by commit" { div.timeline {
            @for (name, cells) in rows {
                p.row-name { (name) }
                svg role="img" aria-label={ "Results on " (name) ", oldest first" } width=(width) height=(HEIGHT + 5) {
                    @for (column, cell) in cells.iter().enumerate() {
                        @if let Some(cell) = *cell { g { title { (short(commits[column])) ": " (cell) } (mark(cell, column * STEP + 1, 0)) } }
                    }
                    @for pair in bounds.windows(2).filter(|pair| pair[1] > pair[0] + 1) {
                        line.commit x1=(pair[0] * STEP + 1) x2=(pair[1] * STEP - 1) y1=(HEIGHT + 3) y2=(HEIGHT + 3) {}
                    }
                    @if let Some(column) = first_bad(cells) { line.first-bad x1=(column * STEP) x2=(column * STEP) y1="0" y2=(HEIGHT + 5) {} }
                }
            }
        } }
        @if let (Some(first), Some(last)) = (commits.first(), commits.last()) {
            p.axis { "From " (short(first)) " to " (short(last)) "." @if rows.iter().any(|(_, cells)| first_bad(cells).is_some()) { " A red line marks the first run of a regression." } }
        }
    }
}

struct Bar {
    whole: f64,
    /// Drawn over the whole, as a flaky share or a failure.
    part: f64,
    label: String,
}

fn bars(bars: &[Bar], description: &str, top: &str, ends: [String; 2]) -> Markup {
    let (highest, slots) = (bars.iter().map(|bar| bar.whole).fold(1.0, f64::max), bars.len().max(30) as f64);
    let rectangle = |class: &str, nth: usize, value: f64| {
        let (x, height) = ((slots - (bars.len() - nth) as f64 + 0.12) / slots * 100.0, value / highest * 100.0);
        let percent = |share: f64| format!("{share:.2}%");
        html! { rect class=(class) x=(percent(x)) y=(percent(100.0 - height)) width=(percent(76.0 / slots)) height=(percent(height)) rx="2" {} }
    };
    html! {
        figure {
            div.axis { span { (top) } }
            svg.bars role="img" aria-label=(description) width="100%" height="96" {
                @for (nth, bar) in bars.iter().enumerate() {
                    g { title { (bar.label) } (rectangle("whole", nth, bar.whole)) (rectangle("flake", nth, bar.part)) }
                }
            }
            div.axis { span { (ends[0]) } span { (ends[1]) } }
        }
    }
}

pub fn trend(days: &[Day]) -> Markup {
    let bar = |day: &Day| Bar {
        whole: day.runs as f64,
        part: day.flaky_runs as f64,
        label: format!("{}: {} of {} runs had a flaky failure", day.date, day.flaky_runs, day.runs),
    };
    let ends = [days.first().filter(|_| days.len() >= 30), days.last()]
        .map(|day| day.map(|day| day.date.to_string()).unwrap_or_default());
    let top = flakelab_common::text::count(days.iter().map(|day| day.runs).max().unwrap_or(0), "run");
    bars(&days.iter().map(bar).collect::<Vec<_>>(), "Runs each day, and those with a flaky failure", &top, ends)
}

/// Each attempt's milliseconds, and whether it failed.
pub fn durations(attempts: &[(u32, bool)]) -> Markup {
    let bar = |&(millis, failed): &(u32, bool)| Bar {
        whole: millis.into(),
        part: if failed { millis.into() } else { 0.0 },
        label: duration(millis),
    };
    let top = duration(attempts.iter().map(|&(millis, _)| millis).max().unwrap_or(0));
    bars(
        &attempts.iter().map(bar).collect::<Vec<_>>(),
        "How long its latest attempts took",
        &top,
        [String::new(), "newest".into()],
    )
}
