//! Numbers in words, and text within a limit.

use std::time::Duration;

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
        0 if time.as_millis() < 100 => format!("{} ms", time.as_millis()),
        0..10 => format!("{:.1} s", time.as_secs_f64()),
        seconds @ 10..120 => format!("{seconds} s"),
        seconds @ 120..7200 => format!("{} min", (seconds + 30) / 60),
        seconds => format!("{:.1} h", seconds as f64 / 3600.0),
    }
}

/// Whole lines of it, in at most so many bytes. It says so if some are left out.
pub fn cut_markdown(text: &str, most_bytes: usize) -> String {
    const NOTE: &str = "\n\n_The rest is too long to show here. The job's log has it._\n";
    if text.len() <= most_bytes {
        return text.into();
    }
    let Some(room) = most_bytes.checked_sub(NOTE.len()) else { return String::new() };
    let kept = &text[..text.floor_char_boundary(room)];
    format!("{}{NOTE}", &kept[..kept.rfind('\n').unwrap_or(0)])
}
