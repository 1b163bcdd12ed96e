//! Prints what the test binary would have, had the wrapper not asked it for frames.

use std::collections::BTreeMap;
use std::io::Write;

use flakelab_reports::go::Event;

use super::frames::plain;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Quiet,
    Verbose,
    /// For `go test -json`.
    Framed,
}

pub struct Printer {
    style: Style,
    /// For each running test, what Go prints below its verdict: its log, and the verdicts of its subtests.
    held: BTreeMap<String, String>,
    /// The test that the last line was from.
    speaker: String,
}

impl Printer {
    pub fn new(style: Style) -> Self {
        Self { style, held: BTreeMap::new(), speaker: String::new() }
    }

    pub fn print(&mut self, event: &Event, parent: Option<&String>) {
        if self.style == Style::Framed {
            return write(&event.output);
        }
        let (text, is_quiet) = (plain(&event.output), self.style == Style::Quiet);
        let Some(test) = &event.test else {
            if !text.starts_with("=== ") {
                write(&text);
            }
            return;
        };
        match event.action.as_str() {
            "name" => {}
            "run" | "pause" | "cont" => {
                self.held.entry(test.clone()).or_default();
                if !is_quiet && !test.starts_with("Benchmark") {
                    self.speaker.clone_from(test);
                    write(&text);
                }
            }
            "pass" | "skip" if is_quiet => drop(self.held.remove(test)),
            "pass" | "skip" | "fail" => {
                let block = text + &self.held.remove(test).unwrap_or_default();
                match parent.and_then(|parent| self.held.get_mut(parent)).filter(|_| !test.starts_with("Benchmark")) {
                    Some(held) => held.extend(block.split_inclusive('\n').map(|line| format!("    {line}"))),
                    None => write(&block),
                }
            }
            _ if is_quiet && (text.trim_end() == test || text.starts_with("=== ATTR ")) => {}
            // Go indents a test's log. What the test prints itself comes at once.
            _ => match self.held.get_mut(test).filter(|_| text.starts_with("    ") && !test.starts_with("Benchmark")) {
                Some(held) if is_quiet => held.push_str(&text),
                Some(_) if self.speaker != *test => {
                    self.speaker.clone_from(test);
                    write(&format!("=== NAME  {test}\n{text}"));
                }
                _ => write(&text),
            },
        }
    }

    /// After a crash, some tests have no verdict.
    pub fn finish(self) {
        self.held.values().for_each(|text| write(text));
    }
}

pub fn write(text: &str) {
    let mut stdout = std::io::stdout();
    let _ = stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush());
}
