//! Small pieces of text.

use std::time::Duration;

/// Text from tests, made harmless for a terminal: it cannot move the cursor, recolour or start a line of its own.
pub fn line(text: &str) -> String {
    let visible = |c: char| if c.is_control() && c != '\t' { c.escape_default().to_string() } else { c.to_string() };
    console::strip_ansi_codes(text).chars().map(visible).collect()
}

pub fn lines(text: &str) -> String {
    text.lines().map(line).collect::<Vec<_>>().join("\n")
}

pub fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Never rounded up to a certainty that the runs do not give.
pub fn percent(share: f64) -> String {
    match share * 100.0 {
        percent if percent > 99.9 && percent < 100.0 => "over 99.9%".into(),
        percent if percent > 0.0 && percent < 10.0 || percent > 99.0 && percent < 100.0 => format!("{percent:.1}%"),
        percent => format!("{percent:.0}%"),
    }
}

pub fn time(time: Duration) -> String {
    match time.as_secs() {
        0..10 => format!("{:.1} s", time.as_secs_f64()),
        seconds @ 10..120 => format!("{seconds} s"),
        seconds @ 120..7200 => format!("{} min", (seconds + 30) / 60),
        seconds => format!("{:.1} h", seconds as f64 / 3600.0),
    }
}
