//! A progress bar on a terminal, and a few plain lines anywhere else.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use flakelab_diagnosis::Stage;
use flakelab_runners::Progress;
use indicatif::{ProgressBar, ProgressState, ProgressStyle};

use super::{note, text};

/// The least time between two plain lines about the same work.
const QUIET: Duration = Duration::from_secs(15);

pub struct Display {
    bar: ProgressBar,
    state: Arc<Mutex<State>>,
    /// When it was made, if every trial is to be listed.
    verbose_since: Option<Instant>,
}

struct State {
    measure: Measure,
    since: Instant,
    last_line: Instant,
}

/// What the bar measures.
#[derive(Clone, Copy, PartialEq)]
enum Measure {
    Nothing,
    Tests { done: usize, total: usize },
    Findings { done: usize, total: usize },
    Time(Duration),
}

impl State {
    /// How far along it is, and how long the rest should take.
    fn reading(&self) -> Option<(f64, Option<Duration>)> {
        let elapsed = self.since.elapsed();
        match self.measure {
            Measure::Nothing => None,
            Measure::Tests { done, total } | Measure::Findings { done, total } => {
                let share = (done as f64 / total.max(1) as f64).min(1.0);
                Some((share, (done > 0).then(|| elapsed.mul_f64(1.0 / share - 1.0))))
            }
            Measure::Time(expected) => {
                Some((elapsed.div_duration_f64(expected).min(0.98), expected.checked_sub(elapsed)))
            }
        }
    }
}

impl Display {
    pub fn new(message: &'static str, is_verbose: bool) -> Self {
        let now = Instant::now();
        let state = Arc::new(Mutex::new(State { measure: Measure::Nothing, since: now, last_line: now }));
        let shared = Arc::clone(&state);
        let gauge = move |_: &ProgressState, out: &mut dyn std::fmt::Write| {
            if let Some((share, left)) = shared.lock().unwrap_or_else(PoisonError::into_inner).reading() {
                let filled = (share * 24.0) as usize;
                let left = left.map(|left| format!("{} left ", text::time(left))).unwrap_or_default();
                let (done, rest) =
                    (console::style("━".repeat(filled)).cyan(), console::style("─".repeat(24 - filled)).dim());
                let _ = write!(out, "{}{} {left}", done.for_stderr(), rest.for_stderr());
            }
        };
        let bar = ProgressBar::new_spinner().with_message(message);
        if let Ok(style) = ProgressStyle::with_template("{spinner:.cyan} {gauge}{wide_msg}") {
            bar.set_style(style.with_key("gauge", gauge));
        }
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(100));
        }
        Self { bar, state, verbose_since: is_verbose.then_some(now) }
    }

    pub fn say(&self, line: String) {
        self.bar.suspend(|| note(line));
    }

    /// Counts `total` test runs from now on.
    pub fn count_tests(&self, message: String, total: usize) {
        self.measure(Measure::Tests { done: 0, total });
        self.bar.set_message(message);
    }

    pub fn clear(&self) {
        self.bar.finish_and_clear();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn measure(&self, measure: Measure) {
        let mut state = self.state();
        if !matches!(measure, Measure::Findings { done: 1.., .. }) {
            state.since = Instant::now();
        }
        state.measure = measure;
    }

    /// So that a CI log shows that something is happening.
    fn plain_line(&self) {
        let mut state = self.state();
        if state.last_line.elapsed() >= QUIET && self.bar.is_hidden() {
            state.last_line = Instant::now();
            let left =
                state.reading().and_then(|(_, left)| left).map(|left| format!(", about {} left", text::time(left)));
            drop(state);
            note(format!("{}{}", self.bar.message(), left.unwrap_or_default()));
        }
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        self.clear();
    }
}

impl Progress for Display {
    fn stage(&self, stage: Stage) {
        match stage {
            Stage::Baseline { tests } => self.count_tests(format!("Baseline of {}", text::count(tests, "test")), tests),
            Stage::Planned { failed, took, expected } => {
                let (baseline, took) = (self.bar.message(), text::time(took));
                let outlook =
                    format!("The scans should take about {}, and each finding a little more.", text::time(expected));
                self.say(format!("{baseline}: {failed} failed, {took}. {outlook}"));
                self.measure(Measure::Time(expected));
            }
            Stage::Scan => self.bar.set_message("Scanning"),
            Stage::Isolate { test, done, total } => {
                self.measure(Measure::Findings { done, total });
                self.bar.set_message(format!("Isolating {} of {total}: {}", done + 1, text::line(&test)));
            }
            Stage::Prove { commands } => self.bar.set_message(format!("Checking {commands} commands")),
        }
    }

    fn finished(&self, job: usize, took: Duration, describe: &dyn Fn() -> String) {
        if let Some(since) = self.verbose_since {
            let (at, took) = (since.elapsed().as_secs_f64(), took.as_millis());
            self.say(format!("{at:7.2} s  job {job} {took:6} ms  {}", text::line(&describe())));
        }
    }

    fn test_ended(&self) {
        if let Measure::Tests { done, .. } = &mut self.state().measure {
            *done += 1;
        }
        self.plain_line();
    }
}
