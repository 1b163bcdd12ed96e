//! The [`Lab`] that runs real tests.

mod commands;
mod knowledge;
mod recorder;
mod schedule;

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use flakelab_diagnosis::{Claim, Collect, Lab, Patience, Probe, Run, Stage, Stop, Suite, TestId, Trial, UserError};

use self::knowledge::Knowledge;
pub use self::recorder::Recorder;
use self::schedule::Task;
use crate::Runner;
use crate::process::Process;
use crate::workspace::{Job, Workspace};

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
    /// Called for every trial and command, with a function that describes it.
    fn finished(&self, _job: usize, _took: Duration, _describe: &dyn Fn() -> String) {}
}

/// What a `flakelab repro` command has to do.
pub struct Replay {
    pub trial: Trial<String>,
    pub attempts: u32,
    pub timeout: Option<Duration>,
}

pub struct Engine<'a> {
    workspace: &'a Workspace,
    runner: &'a dyn Runner,
    limits: Limits,
    progress: &'a dyn Progress,
    /// Writes a `flakelab repro` command.
    replay: &'a (dyn Fn(Replay) -> String + Sync),
    knowledge: Knowledge,
    began: Instant,
    tests_run: AtomicUsize,
    stop: Mutex<Option<Stop>>,
    error: Mutex<Option<anyhow::Error>>,
}

impl<'a> Engine<'a> {
    pub fn new(
        workspace: &'a Workspace,
        runner: &'a dyn Runner,
        limits: Limits,
        progress: &'a dyn Progress,
        replay: &'a (dyn Fn(Replay) -> String + Sync),
    ) -> Self {
        let knowledge = Knowledge::new(runner.suite());
        let (tests_run, stop, error) = Default::default();
        Self { workspace, runner, limits, progress, replay, knowledge, began: Instant::now(), tests_run, stop, error }
    }

    /// The error that stopped the engine, if one did.
    pub fn check(&mut self) -> Result<()> {
        self.error.get_mut().unwrap_or_else(PoisonError::into_inner).take().map_or(Ok(()), Err)
    }

    /// Calls `perform` for each trial in a job whose copy has been reset.
    fn share<T: Send + Default>(
        &self,
        trials: &[&Trial],
        are_fresh: bool,
        perform: impl Fn(&mut Job, usize) -> Result<T> + Sync,
    ) -> Vec<T> {
        let mut tasks: Vec<_> = trials.iter().map(|trial| self.task(trial, are_fresh)).collect();
        if self.runner.suite().forks && !are_fresh {
            schedule::divide(&mut tasks, self.workspace.jobs(), |task| trials[task].conditions.at_start());
        }
        schedule::share(&tasks, self.workspace.jobs(), |job, task| {
            if !self.may_go_on() {
                return T::default();
            }
            self.tests_run.fetch_add(trials[task].involved().count(), Relaxed);
            let result = self.workspace.job(job).and_then(|mut job| {
                self.run_reset_command(&job)?;
                perform(&mut job, task)
            });
            if self.workspace.halt.is_due() {
                self.may_go_on();
                return result.unwrap_or_default();
            }
            result.unwrap_or_else(|error| {
                self.error.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(error);
                self.stop.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(Stop::Broken);
                T::default()
            })
        })
    }

    fn task(&self, trial: &Trial, is_fresh: bool) -> Task {
        let jobs = 0..self.workspace.jobs();
        let touches_service =
            self.limits.reset.is_some() || self.runner.is_exclusive() || self.knowledge.uses_service(trial);
        let cost: Duration = trial.involved().map(|&test| self.knowledge.duration(test)).sum();
        // Most trials are pinned, so every job should get ready for those sooner or later.
        let is_common = trial.collect == Collect::Suite && trial.conditions.at_start().is_empty();
        Task {
            prepared: jobs.filter(|&job| !is_fresh && self.runner.is_prepared(job, trial)).collect(),
            should_wait: trial.patience == Patience::First || !is_common && cost < self.knowledge.start_up * 2,
            // Commands and forced overlaps take no turns test by test, as other trials do.
            is_serial: touches_service && !self.limits.share_services
                || (is_fresh || trial.other().is_some())
                    && trial.involved().any(|&test| self.knowledge.reaches_outside(test)),
        }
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
        Some(self.tests_run.load(Relaxed) as f64 / self.runner.suite().tests.len() as f64 / self.limits.max_runs?)
    }

    fn recorder<'r>(&'r self, trial: &'r Trial) -> Recorder<'r> {
        Recorder::new(trial, &self.knowledge, &self.limits, &self.workspace.halt, self.progress)
    }

    /// Puts the files back and runs the user's reset command.
    fn prepare(&self, job: &mut Job) -> Result<()> {
        job.reset()?;
        self.run_reset_command(job)
    }

    fn run_reset_command(&self, job: &Job) -> Result<()> {
        let Some(reset) = &self.limits.reset else { return Ok(()) };
        match Process::capture(job.shell(reset))?.finish(self.limits.timeout, &self.workspace.halt)? {
            (_, Some(status)) if status.success() => Ok(()),
            (output, _) => {
                let cause = format!("the reset command failed: {reset}\n{}", output.trim_end());
                Err(UserError::new(cause.trim_end(), "Make it exit 0 when run from this folder.").into())
            }
        }
    }

    fn perform(&self, job: &mut Job, trial: &Trial) -> Result<Run> {
        if !trial.earlier.is_empty() {
            let earlier =
                Trial { tests: trial.earlier.clone(), earlier: Vec::new(), probe: Probe::None, ..trial.clone() };
            self.run_all(job, &earlier)?;
            if let Probe::Explain { restore, .. } = &trial.probe {
                job.revert(restore)?;
            }
        }
        let probe = if trial.earlier.is_empty() { trial.probe.clone() } else { Probe::None };
        let mut run = self.run_all(job, &Trial { earlier: Vec::new(), probe, ..trial.clone() })?;
        run.files_left = job.files_left();
        Ok(run)
    }

    /// Goes on after a crash or a hang, in a new process, with the tests that are left.
    fn run_all(&self, job: &mut Job, trial: &Trial) -> Result<Run> {
        let mut recorder = self.recorder(trial);
        self.runner.run(job, trial, &mut recorder)?;
        while std::mem::take(&mut recorder.was_cut_short) && trial.probe != Probe::Reseed {
            let mut done: HashMap<TestId, usize> = HashMap::new();
            recorder.run.results.iter().for_each(|result| *done.entry(result.test).or_default() += 1);
            let mut rest = trial.clone();
            rest.tests.retain(|test| done.get_mut(test).filter(|count| **count > 0).map(|count| *count -= 1).is_none());
            if rest.tests.is_empty() {
                break;
            }
            self.prepare(job)?;
            recorder.next_process();
            self.runner.run(job, &rest, &mut recorder)?;
        }
        recorder.run.results.sort_by_key(|result| result.started);
        Ok(recorder.run)
    }
}

impl Lab for Engine<'_> {
    fn run(&mut self, trials: &[Trial]) -> Vec<Run> {
        // No other test may run beside the first run of the suite, but a second job can get ready meanwhile.
        let no_tests = Trial::default();
        let is_first =
            matches!(trials, [first] if first.patience == Patience::First && self.runner.suite().forks && !first.fresh);
        let warm_up = (is_first && self.workspace.jobs() > 1 && self.limits.reset.is_none()).then_some(&no_tests);
        let batch: Vec<_> = trials.iter().chain(warm_up).collect();
        let mut runs = self.share(&batch, false, |job, task| {
            let began = Instant::now();
            let run = self.perform(job, batch[task])?;
            self.progress.finished(job.number, began.elapsed(), &|| describe(self.runner.suite(), batch[task], &run));
            Ok(run)
        });
        runs.truncate(trials.len());
        trials.iter().zip(&runs).for_each(|(trial, run)| self.knowledge.learn(trial, run));
        runs
    }

    fn commands(&mut self, claims: &[Claim]) -> Vec<Option<String>> {
        let trials: Vec<_> = claims.iter().map(|claim| &claim.trial).collect();
        self.share(&trials, true, |job, task| {
            let began = Instant::now();
            let command = self.prove(job, &claims[task])?;
            self.progress.finished(job.number, began.elapsed(), &|| {
                let names = self.runner.suite().names(&claims[task].trial.tests).join(" ");
                let claimed = if claims[task].failure.is_some() { "fail in the same way" } else { "pass" };
                command.clone().unwrap_or(format!("the command for {names} did not {claimed}"))
            });
            Ok(command)
        })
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

fn describe(suite: &Suite, trial: &Trial, run: &Run) -> String {
    let mut parts = vec![match &trial.tests[..] {
        few if (1..=3).contains(&few.len()) => {
            few.iter().map(|&test| suite.tests[test].short_name()).collect::<Vec<_>>().join(", ")
        }
        many => format!("{} tests", many.len()),
    }];
    parts.extend((!trial.conditions.is_empty()).then(|| format!("with {}", trial.conditions)));
    parts.extend(trial.parallel.as_ref().map(|parallel| format!("{parallel:?}")));
    parts.extend((trial.probe != Probe::None).then(|| format!("{:.100}", format!("{:?}", trial.probe))));
    format!("{}: {} failed", parts.join(" "), run.results.iter().filter(|result| result.outcome.failed()).count())
}

impl Drop for Engine<'_> {
    fn drop(&mut self) {
        std::thread::scope(|scope| {
            for job in 0..self.workspace.jobs() {
                let runner = self.runner;
                scope.spawn(move || runner.release(job));
            }
        });
    }
}
