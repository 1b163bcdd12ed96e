//! Runs as characters. They differ without colour too.

use console::{StyledObject, style};
use flakelab_history::views::{LEGEND, Mark, Status};

fn mark(mark: Mark) -> StyledObject<&'static str> {
    match mark {
        Mark::Pass => style("·").green(),
        Mark::Flake => style("~").yellow().bold(),
        Mark::Regression => style("X").red().bold(),
        Mark::Fail => style("x").red(),
        Mark::Skip | Mark::Outage => style("-").dim(),
    }
}

pub fn strip(marks: impl Iterator<Item = Option<Mark>>) -> String {
    marks.map(|it| it.map_or(" ".into(), |it| mark(it).to_string())).collect()
}

pub fn legend() -> String {
    LEGEND.map(|(kind, meaning)| format!("{} {}", mark(kind), style(meaning).dim())).join("  ")
}

pub fn status(status: Status) -> StyledObject<String> {
    let word = style(status.to_string().to_uppercase()).bold();
    match status {
        Status::Flaky => word.yellow(),
        Status::Regressed => word.red(),
        Status::Stable => word.green(),
    }
}
