//! The pages. maud escapes all text, so a test's name or output can never become markup.

mod address;
mod charts;
mod finding;
mod frame;
mod overview;
mod quarantine;
mod runs;
mod test;

use jiff::Timestamp;
use maud::{Markup, html};

pub use self::address::{Address, Change};
pub use self::finding::hunt_page;
pub use self::frame::{Frame, problem, sign_in};
pub use self::overview::overview;
pub use self::quarantine::{entry, quarantine};
pub use self::runs::{run, runs};
pub use self::test::test;
use flakelab_history::views::short;

/// In one page of a long list, and of a short one.
const ROWS: usize = 50;
const FEW_ROWS: usize = 10;

pub const STYLE: &str = include_str!("../../assets/style.css");
pub const SCRIPT: &str = include_str!("../../assets/app.js");
pub const ICON: &str = include_str!("../../assets/icon.svg");

/// A test's own name, with its file above or before it.
fn name(test: &str) -> Markup {
    let (place, name) = test.split_once("::").unwrap_or(("", test));
    html! { span.name { (name) } " " span.place { (place) } }
}

fn badge(kind: impl std::fmt::Display) -> Markup {
    html! { span class={ "badge " (kind) } { (kind.to_string().replace('_', " ")) } }
}

fn owners(owners: &[String]) -> Markup {
    html! { @for owner in owners { span.badge.owner { (owner) } } }
}

fn when(at: Timestamp) -> Markup {
    html! { time datetime=(format!("{at:.0}")) { (at.strftime("%Y-%m-%d %H:%M UTC")) } }
}

fn duration(millis: impl Into<u64>) -> String {
    flakelab_common::text::time(std::time::Duration::from_millis(millis.into()))
}

/// A message's first line, which opens to show the rest.
fn message(text: &str) -> Markup {
    html! {
        @match text.split_once('\n') {
            Some((first, _)) => details.message { summary { code { (first) } } pre tabindex="0" { (text) } },
            None if text.is_empty() => span.quiet { "The report has no message." },
            None => code.message { (text) },
        }
    }
}

fn tile(kind: &str, figure: impl maud::Render, label: &str) -> Markup {
    let figure = figure.render();
    html! { div class={ "tile " @if figure.0 != "0" { (kind) } } { strong { (figure) } span { (label) } } }
}
