//! A progress bar on a terminal, and a few plain lines anywhere else.
//!
//! One thread owns the terminal and all that is shown on it. The others only send it events, so they never wait for it.

use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

use console::style;
use flakelab_diagnosis::Event as HuntEvent;
use flakelab_engine::Progress;
use indicatif::{ProgressBar, ProgressStyle};

use super::{findings, note, text};

const REDRAW: Duration = Duration::from_millis(100);
/// The time between two plain lines.
const QUIET: Duration = Duration::from_secs(15);
const SETTLING: Duration = Duration::from_secs(10);
const BAR_WIDTH: usize = 24;

pub struct Display {
    events: Sender<Event>,
    /// When it was made, if every trial is to be listed.
    verbose_since: Option<Instant>,
}

enum Event {
    Hunt(HuntEvent),
    CountTests {
        message: String,
        total: usize,
    },
    TestEnded,
    Line(String),
    /// Clears the bar and ends the thread, which then drops this.
    Close(Sender<()>),
}

impl Display {
    pub fn new(message: &'static str, is_verbose: bool) -> Self {
        let (events, inbox) = channel();
        std::thread::spawn(move || Screen::new(message).show(&inbox));
        if is_verbose {
            let events = events.clone();
            let lines = tracing_subscriber::fmt().with_writer(move || Reasons(events.clone()));
            let _ = lines
                .with_max_level(tracing::Level::DEBUG)
                .without_time()
                .with_level(false)
                .with_target(false)
                .try_init();
        }
        Self { events, verbose_since: is_verbose.then(Instant::now) }
    }

    /// Counts `total` test runs from now on.
    pub fn count_tests(&self, message: String, total: usize) {
        self.send(Event::CountTests { message, total });
    }

    /// Returns once all that was sent is shown and the bar is gone. Nothing is shown after that.
    pub fn close(&self) {
        let (closing, closed) = channel();
        self.send(Event::Close(closing));
        let _ = closed.recv();
    }

    fn send(&self, event: Event) {
        let _ = self.events.send(event);
    }
}

/// Takes what the hunt logs about its decisions, an entry at a time.
struct Reasons(Sender<Event>);

impl std::io::Write for Reasons {
    fn write(&mut self, entry: &[u8]) -> std::io::Result<usize> {
        let _ = self.0.send(Event::Line(format!("    why: {}", text::line(String::from_utf8_lossy(entry).trim()))));
        Ok(entry.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        self.close();
    }
}

impl Progress for Display {
    fn event(&self, event: HuntEvent) {
        self.send(Event::Hunt(event));
    }

    fn say(&self, line: String) {
        self.send(Event::Line(text::line(&line)));
    }

    fn finished(&self, job: usize, took: Duration, describe: &dyn Fn() -> String) {
        if let Some(since) = self.verbose_since {
            let (at, took) = (since.elapsed().as_secs_f64(), took.as_millis());
            self.say(format!("{at:7.2} s  job {job} {took:6} ms  {}", describe()));
        }
    }

    fn test_ended(&self) {
        self.send(Event::TestEnded);
    }
}

struct Screen {
    bar: ProgressBar,
    message: String,
    measure: Measure,
    since: Instant,
    /// What to say about it, once there is an estimate to go with that.
    baseline: Option<String>,
}

/// What the bar measures.
#[derive(Clone, Copy)]
enum Measure {
    Nothing,
    Tests { done: usize, total: usize },
    Time(Duration),
}

impl Screen {
    fn new(message: &str) -> Self {
        let bar = ProgressBar::new_spinner();
        if let Ok(style) = ProgressStyle::with_template("{spinner:.cyan} {prefix}{wide_msg}") {
            bar.set_style(style);
        }
        Self { bar, message: message.into(), measure: Measure::Nothing, since: Instant::now(), baseline: None }
    }

    fn show(mut self, events: &Receiver<Event>) {
        let pause = if self.bar.is_hidden() { QUIET } else { REDRAW };
        let mut due = Instant::now() + pause;
        loop {
            match events.recv_timeout(due.saturating_duration_since(Instant::now())) {
                Ok(Event::Hunt(event)) => self.enter(event),
                Ok(Event::CountTests { message, total }) => self.count_tests(message, total),
                Ok(Event::TestEnded) => {
                    if let Measure::Tests { done, .. } = &mut self.measure {
                        *done += 1;
                    }
                }
                Ok(Event::Line(line)) => self.bar.suspend(|| note(line)),
                Ok(Event::Close(_closing)) => return self.bar.finish_and_clear(),
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => {}
            }
            if Instant::now() >= due {
                self.draw();
                due = Instant::now() + pause;
            }
        }
    }

    fn enter(&mut self, event: HuntEvent) {
        match event {
            HuntEvent::BaselineBegan { tests } => {
                self.count_tests(format!("Baseline of {}", text::count(tests, "test")), tests)
            }
            HuntEvent::BaselineEnded { failed, took } => {
                self.baseline = Some(format!("{}: {failed} failed, {}.", self.message, text::time(took)));
                self.since = Instant::now();
            }
            HuntEvent::Outlook { spent, left, jobs, unexplained } => {
                // How many jobs really work at once shows only with time.
                let pace = (self.since.elapsed() + SETTLING).div_duration_f64(spent + SETTLING * jobs as u32);
                let left = left.mul_f64(pace);
                self.measure = Measure::Time(self.since.elapsed() + left);
                self.message = match unexplained {
                    0 => "Scanning".into(),
                    tests => format!("Looking into {}", text::count(tests, "failed test")),
                };
                if let Some(baseline) = self.baseline.take() {
                    let outlook =
                        format!("The rest should take about {}, and each root cause a little more.", text::time(left));
                    self.bar.suspend(|| note(format!("{baseline} {outlook}")));
                }
            }
            HuntEvent::Proven(finding) => self.bar.suspend(|| note(findings::notice(&finding))),
        }
    }

    fn count_tests(&mut self, message: String, total: usize) {
        (self.message, self.measure, self.since) = (message, Measure::Tests { done: 0, total }, Instant::now());
    }

    /// How far along it is, and how long the rest should take.
    fn reading(&self) -> Option<(f64, Option<Duration>)> {
        let elapsed = self.since.elapsed();
        match self.measure {
            Measure::Nothing => None,
            Measure::Tests { done, total } => {
                let share = (done as f64 / total.max(1) as f64).min(1.0);
                Some((share, (done > 0).then(|| elapsed.mul_f64(1.0 / share - 1.0))))
            }
            Measure::Time(expected) => {
                Some((elapsed.div_duration_f64(expected).min(0.98), expected.checked_sub(elapsed)))
            }
        }
    }

    fn draw(&self) {
        let reading = self.reading();
        let left = reading.and_then(|(_, left)| left).map(text::time);
        if self.bar.is_hidden() {
            // So that a CI log shows that something is happening.
            return note(self.message.clone() + &left.map(|left| format!(", about {left} left")).unwrap_or_default());
        }
        let gauge = reading.map(|(share, _)| {
            let filled = (share * BAR_WIDTH as f64) as usize;
            let (done, rest) = (style("━".repeat(filled)).cyan(), style("─".repeat(BAR_WIDTH - filled)).dim());
            let left = left.map(|left| format!("{left} left ")).unwrap_or_default();
            format!("{}{} {left}", done.for_stderr(), rest.for_stderr())
        });
        self.bar.set_prefix(gauge.unwrap_or_default());
        self.bar.set_message(self.message.clone());
        self.bar.tick();
    }
}
