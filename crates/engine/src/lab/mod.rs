//! Gives each trial a private copy of the project, a time-out and a turn.

mod backstop;
mod commands;
mod journal;
mod masking;
mod outside;
mod queue;
mod recorder;
mod schedule;
mod stats;
mod tasks;
mod trials;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use flakelab_diagnosis::verify::Checks;
use flakelab_diagnosis::{Answer, Event, Location, Run, Span, Suite, TestId, Trial, Work};
use parking_lot::{Mutex, RwLock};

pub use self::journal::Journal;
pub use self::masking::masked_suite;
pub use self::queue::WorkQueue;
pub use self::recorder::Recorder;
use self::stats::TestStats;
use self::trials::describe;
use crate::workspace::{Workspace, tracks};
use crate::{Runner, checks};

#[derive(Clone, Debug)]
pub struct Limits {
    /// The most that one test is ever given.
    pub timeout: Duration,
    /// What it is given in the first run of the suite. If that is not enough, it is tried alone with the rest.
    pub first_timeout: Duration,
    /// In runs of the whole suite.
    pub max_runs: Option<f64>,
    /// Whether tests that talk to a service may run in two trials at once.
    pub share_services: bool,
    /// Whether tests that cannot be watched are kept from running beside others of their unit.
    pub keeps_units_apart: bool,
    /// A shell command to run before each trial.
    pub reset: Option<String>,
}

pub trait Progress: Sync {
    fn event(&self, _event: Event) {}
    fn test_ended(&self) {}
    /// Something that the user should know now.
    fn say(&self, _line: String) {}
    /// Called for every trial and command, with a function that describes it.
    fn finished(&self, _job: usize, _took: Duration, _describe: &dyn Fn() -> String) {}
}

/// What a `flakelab repro` command has to do.
pub struct Replay {
    pub trial: Trial<String>,
    pub attempts: u32,
    pub timeout: Option<Duration>,
    /// Whether it has to remove the files that its tests create outside the project.
    pub cleans_up: bool,
}

pub struct Engine<'a> {
    workspace: &'a Workspace,
    runner: &'a dyn Runner,
    /// The runner's, with its secrets masked.
    suite: &'a Suite,
    limits: Limits,
    progress: &'a dyn Progress,
    /// Writes a `flakelab repro` command.
    replay: &'a (dyn Fn(Replay) -> String + Sync),
    stats: TestStats,
    /// Held alone by a trial whose files outside its copy would reach the others.
    outside: RwLock<()>,
    /// By test: how many paths tests had created outside their copies when it last failed.
    checked_for_pollution: Mutex<HashMap<TestId, usize>>,
    /// By function, which may have a thousand cases.
    checks: Mutex<HashMap<String, Option<Checks>>>,
}

impl<'a> Engine<'a> {
    pub fn new(
        workspace: &'a Workspace,
        runner: &'a dyn Runner,
        suite: &'a Suite,
        limits: Limits,
        progress: &'a dyn Progress,
        replay: &'a (dyn Fn(Replay) -> String + Sync),
    ) -> Self {
        let (stats, (outside, checked_for_pollution, checks)) = (TestStats::new(suite), Default::default());
        Self { workspace, runner, suite, limits, progress, replay, stats, outside, checked_for_pollution, checks }
    }

    fn answer(&self, job: usize, work: &Work) -> Result<Answer> {
        let began = Instant::now();
        let (run, commands) = match work {
            Work::Trial(trial) => (self.perform_unpolluted(job, trial)?, Vec::new()),
            Work::Commands(claim) => (Run::default(), self.in_job(job, &claim.trial, |job| self.prove(job, claim))?),
        };
        let answer = Answer { run: Run { took: began.elapsed(), ..run }, commands };
        self.progress.finished(job, answer.run.took, &|| describe(self.suite, work, &answer));
        Ok(answer)
    }

    fn leftovers(&self, resources: &[String]) -> Vec<String> {
        let files = resources.iter().filter_map(|it| it.strip_prefix("file ")).filter(|it| !it.starts_with(['/', '$']));
        let is_left = |path: &str, is_cache: bool| {
            self.workspace.original(path).exists()
                && tracks(&self.workspace.project.directory().join(path)).map_or(is_cache, |is_tracked| !is_tracked)
        };
        let caches = self.runner.caches().iter().copied().filter(|path| is_left(path, true));
        caches.chain(files.filter(|path| is_left(path, false))).map(String::from).collect()
    }

    fn source(&self, test: TestId) -> Option<String> {
        let bytes = std::fs::read(self.workspace.original(self.suite.tests[test].file()?)).ok()?;
        Some(String::from_utf8_lossy(&bytes).into())
    }

    fn checks(&self, test: TestId) -> Option<Checks> {
        self.checks
            .lock()
            .entry(self.suite.tests[test].function().into())
            .or_insert_with(|| checks::read(&self.runner.syntax(), &self.source(test)?, &self.suite.tests[test]))
            .clone()
    }

    fn line_with(&self, test: TestId, word: &str) -> Option<String> {
        let (Span { file, lines }, source) = (self.suite.tests[test].span.clone()?, self.source(test)?);
        let (lines, is_word) = (lines?, |c: char| c.is_alphanumeric() || c == '_');
        let has_it = |text: &str| {
            text.match_indices(word)
                .any(|(at, _)| !text[..at].ends_with(is_word) && !text[at + word.len()..].starts_with(is_word))
        };
        let found: Vec<_> =
            (1..).zip(source.lines()).filter(|(line, text)| lines.contains(line) && has_it(text)).collect();
        (found.len() == 1 && !word.is_empty()).then(|| Location { file, line: found[0].0 }.to_string())
    }
}

impl Drop for Engine<'_> {
    fn drop(&mut self) {
        std::thread::scope(|scope| {
            for job in 0..self.most_jobs() {
                let runner = self.runner;
                scope.spawn(move || runner.release(job));
            }
        });
    }
}
