//! Small pieces of text.

pub use flakelab_common::text::{count, percent, time};

/// Text from tests, made harmless for a terminal: it cannot move the cursor, recolour or start a line of its own.
pub fn line(text: &str) -> String {
    let visible = |c: char| if c.is_control() && c != '\t' { c.escape_default().to_string() } else { c.to_string() };
    console::strip_ansi_codes(text).chars().map(visible).collect()
}

pub fn lines(text: &str) -> String {
    text.lines().map(line).collect::<Vec<_>>().join("\n")
}
