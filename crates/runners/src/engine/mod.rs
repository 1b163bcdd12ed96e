//! The [`Lab`] that runs real tests.

mod backstop;
mod commands;
mod journal;
mod knowledge;
mod masking;
mod outside;
mod recorder;
mod schedule;
mod tasks;
mod trials;
mod warm_up;

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

use anyhow::Result;
use flakelab_diagnosis::verify::Checks;
use flakelab_diagnosis::{Claim, Conditions, Lab, Run, Stage, Stop, Suite, TestId, Trial};
use serde::Serialize;
use serde::de::DeserializeOwned;

use self::backstop::Backstop;
pub use self::journal::Journal;
use self::knowledge::Knowledge;
pub use self::masking::masked_suite;
pub use self::recorder::Recorder;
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
    /// A shell command to run before each trial.
    pub reset: Option<String>,
}

pub trait Progress: Sync {
    fn stage(&self, _stage: Stage) {}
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
    knowledge: Knowledge,
    journal: Journal,
    backstop: Backstop,
    /// Held alone by a trial whose files outside its copy would reach the others.
    outside: RwLock<()>,
    /// By test: how many paths tests had created outside their copies when it last failed.
    checked_for_pollution: Mutex<HashMap<TestId, usize>>,
    expected: Vec<Conditions>,
    began: Instant,
    tests_run: AtomicUsize,
    stop: Mutex<Option<Stop>>,
    error: Mutex<Option<anyhow::Error>>,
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
        let knowledge = Knowledge::new(suite);
        let (journal, backstop, outside, checked_for_pollution, expected, tests_run, stop, error) = Default::default();
        Self {
            workspace,
            runner,
            suite,
            limits,
            progress,
            replay,
            knowledge,
            journal,
            backstop,
            outside,
            checked_for_pollution,
            expected,
            began: Instant::now(),
            tests_run,
            stop,
            error,
        }
    }

    /// The error that stopped the engine, if one did.
    pub fn check(&mut self) -> Result<()> {
        self.error.get_mut().unwrap_or_else(PoisonError::into_inner).take().map_or(Ok(()), Err)
    }

    /// From now on, asks the journal before it runs anything, and tells it afterwards.
    pub fn keep(&mut self, journal: Journal) {
        self.journal = journal;
    }

    /// Calls `perform` for each question that the journal cannot answer, with the job that is to work on it.
    fn share<Q: Debug + Sync, A: Send + Default + Serialize + DeserializeOwned>(
        &self,
        questions: &[Q],
        trial: impl Fn(&Q) -> &Trial + Sync,
        are_commands: bool,
        perform: impl Fn(usize, &Q) -> Result<A> + Sync,
    ) -> Vec<A> {
        let is_alone = questions.len() == 1 || self.most_jobs() == 1;
        let known: Vec<Option<A>> = questions.iter().map(|question| self.journal.take(question, is_alone)).collect();
        let open: Vec<_> =
            questions.iter().zip(&known).filter(|(_, known)| known.is_none()).map(|(it, _)| it).collect();
        let (tasks, width) = self.plan(&open.iter().map(|question| trial(question)).collect::<Vec<_>>(), are_commands);
        let answers = schedule::share(&tasks, width, |job, task| {
            if !self.may_go_on() {
                return A::default();
            }
            self.tests_run.fetch_add(trial(open[task]).involved().count(), Relaxed);
            let answer = perform(job, open[task]);
            if self.workspace.halt.is_due() {
                self.may_go_on();
                return answer.unwrap_or_default();
            }
            answer.inspect(|answer| self.journal.record(open[task], is_alone, answer)).unwrap_or_else(|error| {
                self.fail(error);
                A::default()
            })
        });
        let mut answers = answers.into_iter();
        known.into_iter().filter_map(|known| known.or_else(|| answers.next())).collect()
    }

    fn fail(&self, error: anyhow::Error) {
        self.error.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(error);
        self.stop.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(Stop::Broken);
    }

    fn may_go_on(&self) -> bool {
        let halt = &self.workspace.halt;
        let mut stop = self.stop.lock().unwrap_or_else(PoisonError::into_inner);
        if halt.is_interrupted() {
            *stop = Some(Stop::Interrupted);
        } else if halt.is_due() || self.runs_spent().is_some_and(|spent| spent >= 1.0) {
            stop.get_or_insert(Stop::BudgetSpent);
        }
        stop.is_none()
    }

    fn runs_spent(&self) -> Option<f64> {
        Some(self.tests_run.load(Relaxed) as f64 / self.suite.tests.len() as f64 / self.limits.max_runs?)
    }
}

impl Lab for Engine<'_> {
    fn run(&mut self, trials: &[Trial]) -> Vec<Run> {
        // In place, nothing would put back the files that one fork's teardown removes.
        let builds_early = self.suite.forks && !self.workspace.project.in_place;
        let with_fixtures = |trial: &Trial| Trial {
            early_fixtures: if builds_early { self.knowledge.early_fixtures(trial) } else { Vec::new() },
            ..trial.clone()
        };
        let batch: Vec<_> = trials.iter().map(with_fixtures).collect();
        let perform = |job: usize, trial: &Trial| {
            let began = Instant::now();
            let run = self.perform_unpolluted(job, trial)?;
            self.progress.finished(job, began.elapsed(), &|| describe(self.suite, trial, &run));
            Ok(run)
        };
        // What has changed between trials was not their doing.
        self.workspace.edits();
        let runs = self.warming_up(trials, || self.share(&batch, |trial| trial, false, perform));
        trials.iter().zip(&runs).for_each(|(trial, run)| self.knowledge.learn(trial, run));
        self.check_the_checkout(trials, &runs).unwrap_or_else(|error| self.fail(error));
        runs
    }

    fn commands(&mut self, claims: &[Claim]) -> Vec<Option<String>> {
        self.share(
            claims,
            |claim| &claim.trial,
            true,
            |job, claim| {
                let began = Instant::now();
                let command = self.in_job(job, &claim.trial, |job| self.prove(job, claim))?;
                self.progress.finished(job, began.elapsed(), &|| {
                    let names = self.suite.names(&claim.trial.tests).join(" ");
                    let claimed = if claim.failure.is_some() { "fail in the same way" } else { "pass" };
                    command.clone().unwrap_or(format!("the command for {names} did not {claimed}"))
                });
                Ok(command)
            },
        )
    }

    fn expect(&mut self, conditions: Vec<Conditions>) {
        self.expected = conditions;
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

    fn checks(&self, test: TestId) -> Option<Checks> {
        let test = &self.suite.tests[test];
        let source = std::fs::read(self.workspace.original(test.file.as_ref()?)).ok()?;
        checks::read(&self.runner.syntax(), &String::from_utf8_lossy(&source), test)
    }

    fn stopped(&self) -> Option<Stop> {
        *self.stop.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn budget_spent(&self) -> Option<f64> {
        let time =
            self.workspace.halt.deadline.map(|deadline| self.began.elapsed().div_duration_f64(deadline - self.began));
        [time, self.runs_spent()].into_iter().flatten().reduce(f64::max)
    }

    fn announce(&mut self, stage: Stage) {
        self.progress.stage(stage);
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
