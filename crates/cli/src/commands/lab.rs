//! What every command that runs trials has to set up.

use std::num::NonZero;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Args;
use flakelab_diagnosis::{Lab, Stop, Suite, TestId};
use flakelab_runners::pytest::{self, Pytest};
use flakelab_runners::{Engine, Halt, Limits, Runner, Target, UserError, Workspace};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::repro;
use crate::exit::Exit;
use crate::output::progress::Display;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Running tests")]
pub struct LabArgs {
    /// The Python, or the virtual environment, to run pytest with [default: the active one, .venv, or PATH]
    #[arg(long, value_name = "PATH")]
    pub python: Option<PathBuf>,
    /// Run one trial at a time in the checkout itself, not in private copies
    #[arg(long)]
    pub in_place: bool,
    /// A shell command to run before each trial, such as one that empties a database
    #[arg(long, value_name = "COMMAND")]
    pub reset: Option<String>,
    /// Let tests that talk to a service run side by side. Each job has its number in FLAKELAB_JOB
    #[arg(long)]
    pub share_services: bool,
    /// Start a new pytest for each trial, as on macOS
    #[arg(long)]
    pub no_fork: bool,
    /// Show environment values and whatever else looks like a secret
    #[arg(long)]
    pub show_secrets: bool,
    /// List every trial as it ends
    #[arg(long, short)]
    pub verbose: bool,
    /// Arguments for the test runner
    #[arg(last = true, value_name = "RUNNER ARGS")]
    pub arguments: Vec<String>,
}

/// What differs between the commands.
#[derive(Default)]
pub struct Plan {
    pub target: Target,
    pub jobs: Option<NonZero<usize>>,
    pub timeout: Option<Duration>,
    pub max_time: Option<Duration>,
    pub max_runs: Option<f64>,
}

pub struct Bench<'a, 'e> {
    pub engine: &'a mut Engine<'e>,
    pub suite: &'a Suite,
    pub jobs: usize,
}

impl LabArgs {
    /// Finds the tests and lends `work` an engine for them. Returns None if it was interrupted before that.
    pub fn with_engine<T>(
        &self,
        plan: Plan,
        display: &Display,
        work: impl FnOnce(Bench) -> Result<T>,
    ) -> Result<Option<(T, Option<Stop>)>> {
        let halt = Halt { deadline: plan.max_time.map(|limit| Instant::now() + limit), ..Halt::default() };
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            // A second signal ends flakelab at once, and leaves the cleaning up to the janitor.
            signal_hook::flag::register_conditional_shutdown(signal, 130, halt.interrupted.clone())?;
            signal_hook::flag::register(signal, halt.interrupted.clone())?;
        }
        let jobs = plan.jobs.or_else(|| std::thread::available_parallelism().ok()).map_or(1, NonZero::get);
        let workspace = Workspace::new(jobs, self.in_place, halt)?;
        let target = Target { arguments: self.arguments.clone(), ..plan.target };
        let runner = match self.discover(&workspace, &target) {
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
            max_runs: plan.max_runs,
            share_services: self.share_services,
            reset: self.reset.clone(),
        };
        let replay = |replay| repro::command(replay, self);
        let mut engine = Engine::new(&workspace, &*runner, limits, display, &replay);
        let result = work(Bench { engine: &mut engine, suite: runner.suite(), jobs: workspace.jobs() });
        display.clear();
        engine.check()?;
        Ok(Some((result?, engine.stopped())))
    }

    fn discover(&self, workspace: &Workspace, target: &Target) -> Result<Box<dyn Runner>> {
        let options = pytest::Options {
            python: self.python.clone(),
            // System frameworks on macOS are not safe to use after a fork.
            fork: !self.no_fork && cfg!(target_os = "linux"),
            share_services: self.share_services,
            show_secrets: self.show_secrets,
        };
        Ok(Box::new(Pytest::discover(workspace, target, &options)?))
    }

    /// The flags that another command needs to run tests the same way.
    pub fn flags(&self) -> Vec<String> {
        let mut words = Vec::new();
        if let Some(python) = &self.python {
            words.extend(["--python".into(), python.to_string_lossy().into()]);
        }
        words.extend(self.in_place.then(|| "--in-place".into()));
        words.extend(self.reset.iter().flat_map(|reset| ["--reset".into(), reset.clone()]));
        if !self.arguments.is_empty() {
            words.push("--".into());
            words.extend(self.arguments.iter().cloned());
        }
        words
    }
}

pub fn exit(stop: Option<Stop>, otherwise: Exit) -> Exit {
    if stop == Some(Stop::Interrupted) { Exit::Interrupted } else { otherwise }
}

/// The tests that the user means by `query`.
pub fn find(suite: &Suite, query: &str) -> Result<Vec<TestId>, UserError> {
    suite.find(query).map_err(|candidates| {
        if !candidates.is_empty() {
            return ambiguous(suite, query, &candidates);
        }
        if let Some(file) = suite.uncollected.iter().find(|file| query.contains(&file.unit)) {
            return UserError::new(format!("{} did not load: {}", file.unit, file.error), "Fix that error first.");
        }
        let short = query.rsplit("::").next().unwrap_or(query);
        let distance = |name: &str| strsim::osa_distance(short, name.rsplit("::").next().unwrap_or(name));
        let nearest = suite
            .tests
            .iter()
            .min_by_key(|test| distance(&test.name))
            .filter(|test| distance(&test.name) <= short.len() / 3);
        let next_step = nearest
            .map_or("Give the id as the runner prints it.".into(), |test| format!("Did you mean {}?", test.name));
        UserError::new(format!("no test matches {query}"), next_step)
    })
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
