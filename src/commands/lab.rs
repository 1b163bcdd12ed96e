//! What every command that runs trials has to set up.

use std::collections::BTreeSet;
use std::fs::{File, TryLockError};
use std::num::NonZero;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Args;
use flakelab_common::UserError;
use flakelab_diagnosis::{Stop, Suite, Test, TestId};
use flakelab_engine::checks::Syntax;
use flakelab_engine::{Engine, Halt, Limits, Target, WorkQueue, Workspace, masked_suite};
use flakelab_frameworks::{Choice, FrameworkArgs, Options, conventions};
use flakelab_secrets::{Kind, conceal, masked, secrets, secrets_mut};
use serde::{Deserialize, Serialize};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::repro;
use crate::exit::Exit;
use crate::output::note;
use crate::output::progress::Display;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
/// Enough for all the sweeps of a hunt to wait at once.
const SPARE_JOBS: usize = 10;

#[derive(Args, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
#[command(next_help_heading = "Running tests")]
pub struct LabArgs {
    #[command(flatten)]
    #[serde(flatten)]
    pub framework: FrameworkArgs,
    /// Run one trial at a time in the checkout itself, not in private copies
    #[arg(long)]
    pub in_place: bool,
    /// A shell command to run before each trial, such as one that empties a database
    #[arg(long, value_name = "COMMAND")]
    pub reset: Option<String>,
    /// Let tests that talk to a service run side by side. Each job has its number in FLAKELAB_JOB
    #[arg(long)]
    pub share_services: bool,
    /// Do not mask passwords and tokens. The findings are then kept out of the history
    #[arg(long)]
    pub show_secrets: bool,
    /// List every trial as it ends
    #[arg(long, short)]
    #[serde(skip)]
    pub verbose: bool,
    /// Arguments for the test runner
    #[arg(last = true, value_name = "RUNNER ARGS")]
    pub arguments: Vec<String>,
}

/// What differs between the commands.
#[derive(Default)]
pub struct Plan {
    pub target: Target,
    /// Whether trials may use a race detector.
    pub race: bool,
    /// Whether trials run several tests, in orders of their own.
    pub reorders: bool,
    pub jobs: Option<NonZero<usize>>,
    /// Whether more trials than cores may run while they mostly wait, unless `jobs` is given.
    pub adds_jobs: bool,
    pub timeout: Option<Duration>,
    pub max_time: Option<Duration>,
    pub max_runs: Option<f64>,
    /// Files to which the copies give other contents than the checkout has, or none.
    pub rewritten: Vec<(String, Option<Vec<u8>>)>,
}

pub struct Bench<'a, 'e> {
    pub engine: &'a mut WorkQueue<'e>,
    pub suite: &'a Suite,
    pub driver: Choice,
    pub jobs: usize,
    pub syntax: Syntax,
}

impl LabArgs {
    /// Finds the tests and lends `work` an engine for them. Returns None if it was interrupted before that.
    pub fn with_engine<T>(
        &self,
        plan: Plan,
        display: &Display,
        work: impl FnOnce(Bench) -> Result<T>,
    ) -> Result<Option<(T, Option<Stop>)>> {
        // This also learns the secrets that only the command line holds.
        let concealed = self.concealed();
        let halt = Halt { deadline: plan.max_time.map(|limit| Instant::now() + limit), ..Halt::default() };
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            // A second signal ends flakelab at once, and leaves the cleaning up to the janitor.
            signal_hook::flag::register_conditional_shutdown(signal, 130, halt.interrupted.clone())?;
            signal_hook::flag::register(signal, halt.interrupted.clone())?;
        }
        let jobs = plan.jobs.or_else(|| std::thread::available_parallelism().ok()).map_or(1, NonZero::get);
        // With --share-services, the user has made a database for each job that they know of.
        let adds_jobs = plan.adds_jobs && plan.jobs.is_none() && !self.share_services;
        let workspace =
            Workspace::new(conventions(), jobs, if adds_jobs { SPARE_JOBS } else { 0 }, self.in_place, halt)?;
        if !plan.rewritten.is_empty() {
            workspace.rewrite(&plan.rewritten)?;
        }
        let target = Target { arguments: self.arguments.clone(), ..plan.target.clone() };
        let driver = self.framework.choose(&target.paths);
        let options = Options {
            flags: &self.framework,
            race: plan.race,
            diagnoses: plan.reorders,
            share_services: self.share_services,
        };
        let runner = match workspace.with_enough_files(|| driver.discover(&workspace, &target, &options)) {
            Err(_) if workspace.halt.is_interrupted() => return Ok(None),
            Err(_) if workspace.halt.is_due() => {
                return Err(
                    UserError::new("the time ran out before the tests were collected", "Raise --max-time.").into()
                );
            }
            runner => runner?,
        };
        let limits = Limits {
            timeout: plan.timeout.unwrap_or(DEFAULT_TIMEOUT),
            first_timeout: plan.timeout.unwrap_or(driver.first_timeout()),
            max_runs: plan.max_runs,
            share_services: self.share_services,
            keeps_units_apart: plan.reorders && !self.share_services,
            reset: self.reset.clone(),
        };
        // The printed command names no paths, so it has to be told what they showed.
        let mut lab = concealed;
        if self.framework.choose(&[]).name() != driver.name() {
            lab.framework.runner = Some(driver);
        }
        let suite = masked_suite(&*runner);
        let replay = |replay| repro::command(replay, &lab);
        let engine = Engine::new(&workspace, &*runner, &suite, limits, display, &replay);
        let result = engine.serve(|engine| {
            work(Bench { engine, suite: &suite, driver, jobs: workspace.jobs(), syntax: runner.syntax() })
        });
        display.close();
        result.map(Some)
    }

    /// As they may be stored and printed: with variables in place of secrets.
    pub fn concealed(&self) -> Self {
        if self.show_secrets {
            secrets_mut().show();
        }
        Self { reset: conceal(self.reset.as_slice()).pop(), arguments: conceal(&self.arguments), ..self.clone() }
    }

    /// These options, with those of a stored hunt where none is given.
    pub fn or_as_in(self, stored: &Self) -> Result<Self, UserError> {
        if self.show_secrets || stored.show_secrets {
            secrets_mut().show();
        }
        let reveal = |word: &String| {
            secrets().reveal(word).map_err(|variable| {
                UserError::new(
                    "the last hunt's --reset or runner arguments held a secret, which was not stored",
                    format!("Give them again, or put the secret in {variable}."),
                )
            })
        };
        Ok(Self {
            framework: self.framework.or(&stored.framework),
            in_place: self.in_place || stored.in_place,
            reset: self.reset.map(Ok).or_else(|| stored.reset.as_ref().map(reveal)).transpose()?,
            share_services: self.share_services || stored.share_services,
            show_secrets: self.show_secrets || stored.show_secrets,
            verbose: self.verbose,
            arguments: match self.arguments.is_empty() {
                true => stored.arguments.iter().map(reveal).collect::<Result<_, _>>()?,
                false => self.arguments,
            },
        })
    }

    /// The flags that another command needs to run tests the same way.
    pub fn flags(&self) -> Vec<String> {
        let mut words = self.framework.words();
        words.extend(self.in_place.then(|| "--in-place".into()));
        words.extend(self.show_secrets.then(|| "--show-secrets".into()));
        words.extend(self.reset.iter().flat_map(|reset| ["--reset".into(), reset.clone()]));
        if !self.arguments.is_empty() {
            words.push("--".into());
            words.extend(self.arguments.iter().cloned());
        }
        words
    }
}

/// Two searches in one checkout would take each other's ports and paths for flakiness, so the second one waits.
/// Returns the project's root, and the lock on it where the file system has locks.
pub fn take_turn() -> Result<(PathBuf, Option<File>)> {
    let root = conventions().root(&std::env::current_dir()?).to_path_buf();
    let folder = File::open(&root).ok();
    if let Some((folder, Err(TryLockError::WouldBlock))) = folder.as_ref().map(|folder| (folder, folder.try_lock())) {
        note("Waiting for another hunt or stress run in this checkout to end.");
        folder.lock()?;
    }
    Ok((root, folder))
}

pub fn exit(stop: Option<Stop>, otherwise: Exit) -> Exit {
    if stop == Some(Stop::Interrupted) { Exit::Interrupted } else { otherwise }
}

/// The tests that the user means by `query`.
pub fn find(suite: &Suite, query: &str) -> Result<Vec<TestId>, UserError> {
    let query = &masked(query, Kind::Id);
    suite.find(query).map_err(|candidates| {
        if !candidates.is_empty() {
            return ambiguous(suite, query, &candidates);
        }
        if let Some(file) = suite.uncollected.iter().find(|file| query.contains(&file.unit)) {
            return UserError::new(format!("{} did not load: {}", file.unit, file.error), "Fix that error first.");
        }
        let distance =
            |test: &Test| strsim::osa_distance(query, &test.name).min(strsim::osa_distance(query, test.short_name()));
        let is_near = |test: &&Test| distance(test) <= query.len().min(test.short_name().len()) / 3;
        let nearest = suite.tests.iter().min_by_key(|test| distance(test)).filter(is_near);
        let next_step = nearest
            .map_or("Give the id as the runner prints it.".into(), |test| format!("Did you mean {}?", test.name));
        UserError::new(format!("no test matches {query}"), next_step)
    })
}

/// None if there are no queries.
pub fn find_all(suite: &Suite, queries: &[String]) -> Result<Option<Vec<TestId>>, UserError> {
    let mut tests = BTreeSet::new();
    for query in queries {
        tests.extend(find(suite, query)?);
    }
    Ok((!tests.is_empty()).then(|| tests.into_iter().collect()))
}

pub fn new_seed() -> u64 {
    jiff::Timestamp::now().as_microsecond().unsigned_abs() % 1_000_000
}

pub fn find_one(suite: &Suite, query: &str) -> Result<TestId, UserError> {
    match &find(suite, query)?[..] {
        [test] => Ok(*test),
        several => Err(ambiguous(suite, query, several)),
    }
}

fn ambiguous(suite: &Suite, query: &str, candidates: &[TestId]) -> UserError {
    let some = suite.names(&candidates[..candidates.len().min(5)]).join("\n  ");
    UserError::new(format!("{query} matches {} tests, among them:\n  {some}", candidates.len()), "Give the whole id.")
}
