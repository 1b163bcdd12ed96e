//! Runs as characters. They differ without colour too.

use console::{StyledObject, style};
use flakelab_history::views::{LEGEND, Label, Mark};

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

pub fn label(label: Label) -> StyledObject<String> {
    let word = style(label.to_string().to_uppercase()).bold();
    match label {
        Label::Flaky | Label::Diagnosed => word.yellow(),
        Label::Regressed | Label::Failing => word.red(),
        Label::Stable => word.green(),
        Label::Gone => word.dim(),
    }
}
