//! Turns a test binary's output into the events that `go test -json` would give.

use flakelab_reports::go::Event;

/// With `-test.v=test2json`, the lines that Go itself writes start with this.
pub const MARK: char = '\u{16}';

#[derive(Default)]
pub struct Frames {
    /// The test that lines belong to.
    current: Option<String>,
}

impl Frames {
    /// Each event has the text that it was read from, marks included.
    pub fn read(&mut self, line: &str) -> Vec<Event> {
        let Some((printed, own)) = line.split_once(MARK) else {
            return vec![self.event("output", format!("{line}\n"))];
        };
        let mut events: Vec<_> =
            (!printed.is_empty()).then(|| self.event("output", printed.into())).into_iter().collect();
        let text = format!("{MARK}{own}\n");
        match own.split_whitespace().collect::<Vec<_>>()[..] {
            ["===", action @ ("RUN" | "PAUSE" | "CONT" | "NAME"), ref name @ ..] => {
                self.current = name.first().map(|name| (*name).into());
                events.push(self.event(&action.to_lowercase(), text));
            }
            ["---", verdict @ ("PASS:" | "FAIL:" | "SKIP:"), name, ref time @ ..] => {
                self.current = Some(name.into());
                let elapsed = time.first().and_then(|time| time.trim_matches(['(', 's', ')']).parse().ok());
                let event = self.event(&verdict.trim_end_matches(':').to_lowercase(), text);
                events.push(Event { elapsed: elapsed.unwrap_or_default(), ..event });
            }
            ["PASS" | "FAIL"] => {
                self.current = None;
                events.push(self.event("output", text));
            }
            _ => events.push(self.event("output", text)),
        }
        events
    }

    fn event(&self, action: &str, output: String) -> Event {
        Event { action: action.into(), test: self.current.clone(), output, ..Event::default() }
    }
}

/// Go also puts marks around the text of an error.
pub fn plain(text: &str) -> String {
    text.replace([MARK, '\u{e}', '\u{f}'], "")
}

pub fn unmarked(event: Event) -> Event {
    Event { output: plain(&event.output), ..event }
}
