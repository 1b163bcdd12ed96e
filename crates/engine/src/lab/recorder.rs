//! Builds a [`Run`] from a runner's reports, and keeps the time on the tests that are running.

use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use flakelab_diagnosis::{Failure, FailureKind, Outcome, Run, TestId, TestResult, Trial};

use super::stats::TestStats;
use super::{Limits, Progress};
use crate::process::{Halt, Heard, Process};
use crate::workspace::Tripwire;

/// For session teardown and the like, once every test has ended.
const WINDING_DOWN: Duration = Duration::from_secs(30);

pub struct Recorder<'a> {
    pub run: Run,
    pub stats: &'a TestStats,
    pub halt: &'a Halt,
    trial: &'a Trial,
    tripwire: Option<Tripwire>,
    limits: &'a Limits,
    progress: &'a dyn Progress,
    began: Instant,
    last_heard: Instant,
    running: Vec<Running>,
    /// Numbers the results of the current process, or of its first worker.
    process: u32,
    /// Whether a crash or a hang has ended a process early.
    pub was_cut_short: bool,
}

struct Running {
    test: TestId,
    started: Instant,
    /// None while it is waiting for its turn.
    since: Option<Instant>,
}

impl<'a> Recorder<'a> {
    pub(super) fn new(
        trial: &'a Trial,
        tripwire: Option<Tripwire>,
        stats: &'a TestStats,
        limits: &'a Limits,
        halt: &'a Halt,
        progress: &'a dyn Progress,
    ) -> Self {
        let now = Instant::now();
        let (run, running) = (Run { began: Some(SystemTime::now()), ..Run::default() }, Vec::new());
        Self {
            run,
            stats,
            halt,
            trial,
            tripwire,
            limits,
            progress,
            began: now,
            last_heard: now,
            running,
            process: 0,
            was_cut_short: false,
        }
    }

    /// Results from now on did not share a process with those before.
    pub fn next_process(&mut self) {
        self.process = self.run.results.iter().map(|result| result.process + 1).max().unwrap_or(0);
        self.last_heard = Instant::now();
    }

    pub fn started(&mut self, test: TestId) {
        self.last_heard = Instant::now();
        self.running.push(Running { test, started: self.last_heard, since: Some(self.last_heard) });
    }

    /// Stops or restarts the time on a test that waits for others.
    pub fn set_waiting(&mut self, test: TestId, is_waiting: bool) {
        self.last_heard = Instant::now();
        for running in self.running.iter_mut().filter(|running| running.test == test) {
            running.since = (!is_waiting).then_some(self.last_heard);
        }
    }

    pub fn ended(&mut self, test: TestId, outcome: Outcome, worker: u32) {
        let Some(place) = self.running.iter().position(|running| running.test == test) else { return };
        let Running { started, since, .. } = self.running.remove(place);
        self.last_heard = Instant::now();
        let duration = self.last_heard - since.unwrap_or(started);
        let started = self.last_heard - self.began - duration;
        self.run.results.push(TestResult {
            test,
            outcome,
            process: self.process + worker,
            started,
            duration,
            observations: None,
        });
        self.progress.test_ended();
    }

    /// The tests that have started and are not waiting.
    pub fn active(&self) -> Vec<TestId> {
        self.running.iter().filter(|running| running.since.is_some()).map(|running| running.test).collect()
    }

    pub fn limit(&self, test: TestId) -> Duration {
        self.stats.time_limit(test, self.trial, self.limits)
    }

    /// The next line from `process`, or nothing if a test is overdue or the trial has to start again.
    pub fn listen(&self, process: &mut Process) -> Result<Heard> {
        if !self.running.is_empty() && self.tripwire.as_ref().is_some_and(Tripwire::is_tripped) {
            return Ok(Heard::Nothing);
        }
        let deadlines = self.running.iter().filter_map(|running| Some(running.since? + self.limit(running.test)));
        let is_done = self.run.results.len() >= self.trial.tests.len() + self.trial.earlier.len();
        let idle =
            if is_done { WINDING_DOWN } else { self.limits.timeout.max(WINDING_DOWN) + self.stats.start_up * 10 };
        process.listen(deadlines.min().unwrap_or(self.last_heard + idle), self.halt)
    }

    /// Fails the tests that are overdue. Any others that were running get no result, and will run again.
    pub fn time_is_up(&mut self, transcript: &str) {
        for test in self.active().into_iter().filter(|_| !self.halt.is_due()) {
            let limit = self.limit(test);
            if self
                .running
                .iter()
                .any(|running| running.test == test && running.since.is_some_and(|since| since.elapsed() >= limit))
            {
                let message = format!("hangs: no result after {:.1} s", limit.as_secs_f64());
                self.cut_short(
                    test,
                    Failure {
                        kind: FailureKind::Hang,
                        signature: "hang".into(),
                        message,
                        transcript: transcript.into(),
                        ..Failure::default()
                    },
                );
            }
        }
        self.running.clear();
    }

    /// Fails the tests that were running when their process ended.
    pub fn crashed(&mut self, how: &str, transcript: &str) {
        for test in self.active() {
            let message = format!("its process {how}");
            self.cut_short(
                test,
                Failure {
                    kind: FailureKind::Crash,
                    signature: how.into(),
                    message,
                    transcript: transcript.into(),
                    ..Failure::default()
                },
            );
        }
        self.running.clear();
    }

    /// Fails a test that took its process down with it.
    pub fn cut_short(&mut self, test: TestId, failure: Failure) {
        self.ended(test, failure.into(), 0);
        self.was_cut_short = true;
    }
}
