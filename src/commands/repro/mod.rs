//! `flakelab repro`: reading its flags, and writing them for a hunt to print.

mod settings;

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use console::style;
use flakelab_common::{UserError, shell};
use flakelab_diagnosis::{Collect, Dimension, Lab, Outcome, Parallel, Pause, Run, Suite, TestId, TimeoutPolicy, Trial};
use flakelab_engine::{Replay, Target};
use serde_json::json;

use self::settings::{SettingArgs, flag};
use super::lab::{self, Bench, LabArgs, Plan};
use crate::exit::Exit;
use crate::output::progress::Display;
use crate::output::{self, text};
use crate::settings::{CONDITIONS, duration};

#[derive(Args)]
pub struct Repro {
    test: String,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    conditions: ConditionArgs,
    #[command(flatten)]
    settings: SettingArgs,
    #[command(flatten)]
    lab: LabArgs,
}

#[derive(Args)]
#[command(next_help_heading = CONDITIONS)]
struct ConditionArgs {
    /// Run this test first, in the same process. Repeat the flag for several, in running order
    #[arg(long, value_name = "TEST")]
    after: Vec<String>,
    /// Run this test at the same time, in another worker
    #[arg(long, value_name = "TEST", conflicts_with = "after")]
    with: Option<String>,
    /// Time the overlap by this resource, such as 'port 8000' or 'file app.lock'
    #[arg(long, value_name = "RESOURCE", requires = "with")]
    over: Vec<String>,
    /// Which of the two stands still, and at which step: other:1, own:2, neither [default: try each in turn]
    #[arg(long, value_name = "WHO:STEP", requires = "with")]
    pause: Option<Pause>,
    /// Collect this test file too, without running it
    #[arg(long, value_name = "FILE")]
    import: Vec<String>,
    /// Run the test once before, in another process, and keep the files that it leaves
    #[arg(long)]
    second_run: bool,
    /// Afterwards, remove the files that the tests have created outside the project
    #[arg(long)]
    clean_up: bool,
    /// Try up to this many times, until the test fails
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    attempts: u32,
    /// Count it as a hang after this long [default: 5m]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    timeout: Option<Duration>,
}

pub fn command(Replay { trial, attempts, timeout, cleans_up }: Replay, lab: &LabArgs) -> String {
    let each = |name: &str, values: &[String]| {
        values.iter().flat_map(|value| [name.into(), value.clone()]).collect::<Vec<_>>()
    };
    let mut words = vec![output::program(), "repro".into()];
    words.extend(trial.tests.last().cloned());
    words.extend(each("--after", trial.before()));
    if let Some(Parallel::Beside { other, over, pause }) = &trial.parallel {
        words.extend(["--with".into(), other.clone()]);
        words.extend(["--pause".into(), pause.to_string()]);
        words.extend(each("--over", over));
    }
    if let Collect::Also(files) = &trial.collect {
        words.extend(each("--import", files));
    }
    words.extend((!trial.earlier.is_empty()).then(|| "--second-run".into()));
    words.extend(cleans_up.then(|| "--clean-up".into()));
    words.extend(trial.conditions.iter().flat_map(flag));
    words.extend((attempts > 1).then(|| ["--attempts".into(), attempts.to_string()]).into_iter().flatten());
    words.extend(timeout.into_iter().flat_map(|timeout| ["--timeout".into(), format!("{}s", timeout.as_secs())]));
    shell::join(words.into_iter().chain(lab.flags()))
}

impl Repro {
    pub fn run(self) -> Result<Exit> {
        let named = self.conditions.after.iter().chain([&self.test]).cloned().collect();
        let target = Target { paths: self.files(), conditions: self.settings.conditions(), named, ..Target::default() };
        let plan = Plan {
            target,
            race: self.settings.race,
            reorders: true,
            jobs: 1.try_into().ok(),
            timeout: self.conditions.timeout,
            ..Plan::default()
        };
        let ran = self.lab.with_engine(
            plan,
            &Display::new("Running", self.lab.verbose),
            |Bench { engine, suite, .. }| {
                let trials = self.trials(suite)?;
                let test = lab::find_one(suite, &self.test)?;
                engine.engine.clean_up_after(trials[0].involved().filter(|_| self.conditions.clean_up));
                let (mut last, mut runs) = (Run::default(), 0);
                for trial in trials.iter().cycle().take(trials.len() * self.conditions.attempts as usize) {
                    last = engine.run(std::slice::from_ref(trial)).remove(0);
                    runs += 1;
                    if !last.outcome(test).passed() {
                        break;
                    }
                }
                match engine.stopped() {
                    Some(_) => Ok(Exit::Interrupted),
                    None => self.show(suite, &trials[0], test, &last, runs),
                }
            },
        )?;
        Ok(ran.map_or(Exit::Interrupted, |(exit, _)| exit))
    }

    /// The files that the named tests are in, if their names say. Otherwise the whole suite has to be searched.
    fn files(&self) -> Vec<String> {
        let named = self
            .conditions
            .with
            .iter()
            .chain(&self.conditions.after)
            .chain([&self.test])
            .chain(&self.conditions.import);
        let driver = self.lab.framework.choose(std::slice::from_ref(&self.test));
        let mut files = Vec::new();
        flakelab_common::add_new(&mut files, named.map(|name| driver.unit_of(name).map(String::from)));
        let files = files.into_iter().collect::<Option<_>>().unwrap_or_default();
        // Imports happen in the suite's own order.
        if self.conditions.import.is_empty() { files } else { Vec::new() }
    }

    fn trials(&self, suite: &Suite) -> Result<Vec<Trial>> {
        let args = &self.conditions;
        let conditions = self.settings.conditions();
        if let Some(setting) = conditions.iter().find(|setting| suite.ruled_out.contains(&setting.cause())) {
            let why = suite.skipped.iter().find(|skipped| skipped.dimension == setting.dimension());
            let why = why.map_or("it does not apply to this runner", |skipped| &skipped.why);
            return Err(UserError::new(
                format!("cannot run with {}: {why}", suite.wording.settings(std::slice::from_ref(setting))),
                "Leave that flag out.",
            )
            .into());
        }
        let test = lab::find_one(suite, &self.test)?;
        let mut tests = Vec::new();
        for query in &args.after {
            tests.extend(lab::find(suite, query)?);
        }
        tests.push(test);
        let mut imports = Vec::new();
        for file in &args.import {
            imports.extend(suite.units(lab::find(suite, file)?));
        }
        let trial = Trial {
            tests,
            conditions,
            collect: Collect::Also(imports),
            earlier: if args.second_run { vec![test] } else { Vec::new() },
            keeps_output: true,
            fresh: true,
            timeout: TimeoutPolicy::Full,
            ..Trial::default()
        };
        let Some(other) = &args.with else { return Ok(vec![trial]) };
        let other = lab::find_one(suite, other)?;
        if other == test {
            return Err(UserError::new("a test cannot run beside itself", "Give --with another test.").into());
        }
        let scheduled = |pause| Some(Parallel::Beside { other, pause, over: args.over.clone() });
        let pauses = args.pause.map_or(Pause::SCHEDULES.to_vec(), |pause| vec![pause]);
        Ok(pauses.into_iter().map(|pause| Trial { parallel: scheduled(pause), ..trial.clone() }).collect())
    }

    fn show(&self, suite: &Suite, trial: &Trial, test: TestId, run: &Run, runs: u32) -> Result<Exit> {
        let name = &suite.tests[test].name;
        let failure = match run.result(test).map(|result| &result.outcome) {
            None => {
                let why: String =
                    run.uncollected.iter().map(|file| format!("\n{}: {}", file.unit, file.error)).collect();
                let no_workers =
                    suite.skipped.iter().find(|it| it.dimension == Dimension::Parallel && trial.parallel.is_some());
                let next_step = no_workers.map_or("Check that it loads under these conditions.".into(), |it| {
                    format!("--with needs workers, but {}.", it.why)
                });
                return Err(UserError::new(format!("{name} did not run{why}"), next_step).into());
            }
            Some(Outcome::Skipped) => {
                return Err(UserError::new(
                    format!("{name} was skipped, or is expected to fail"),
                    "Remove the mark to reproduce it.",
                )
                .into());
            }
            Some(outcome) => outcome.failure(),
        };
        if self.json {
            let (message, transcript) = (failure.map(|it| &it.message), failure.map(|it| &it.transcript));
            output::json(
                &json!({ "schema": 1, "test": name, "failed": failure.is_some(), "runs": runs, "failure": message, "output": transcript }),
            )?;
        } else if let Some(failure) = failure {
            let transcript = text::lines(failure.transcript.trim_end());
            let gap = if transcript.is_empty() { "" } else { "\n\n" };
            output::print(format!(
                "{transcript}{gap}{} {}: {}\n",
                style("FAILED").red().bold(),
                text::line(name),
                text::line(&failure.message)
            ));
        } else {
            output::print(format!(
                "{} {} ({})\n",
                style("PASSED").green().bold(),
                text::line(name),
                text::count(runs as usize, "run")
            ));
        }
        Ok(if failure.is_some() { Exit::Found } else { Exit::Clean })
    }
}
