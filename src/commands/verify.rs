use anyhow::Result;
use clap::Args;
use console::style;
use flakelab_diagnosis::verify::{Status, Verification, verify};
use flakelab_diagnosis::{Setting, Suite, Test};
use flakelab_runners::Target;
use serde_json::json;

use super::lab::{self, Bench, LabArgs, Plan};
use crate::exit::Exit;
use crate::output::progress::Display;
use crate::output::{self, text};
use crate::state::LastHunt;

#[derive(Args)]
pub struct Verify {
    /// The test to check [default: every finding of the last hunt]
    test: Option<String>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    lab: LabArgs,
}

impl Verify {
    pub fn run(mut self) -> Result<Exit> {
        let LastHunt { python, paths, arguments, mut tests, .. } = LastHunt::load()?;
        if let Some(query) = &self.test {
            let as_test = |name: &String| Test { name: name.clone(), ..Test::default() };
            let found = Suite { tests: tests.iter().map(|stored| as_test(&stored.test)).collect(), ..Suite::default() };
            let wanted = lab::find(&found, query).map_err(|mut error| {
                error.cause = format!("among the flaky tests of the last hunt, {}", error.cause);
                error
            })?;
            let wanted = found.names(&wanted);
            tests.retain(|stored| wanted.contains(&stored.test));
        }
        self.lab.python = self.lab.python.or(python);
        if self.lab.arguments.is_empty() {
            self.lab.arguments = arguments;
        }

        let (mut verified, mut stop) = (Vec::new(), None);
        if !tests.is_empty() {
            let race = tests.iter().flat_map(|it| &it.triggers).any(|it| it.trial.conditions.contains(&Setting::Race));
            let plan = Plan {
                race,
                reorders: true,
                target: Target { paths, ..Target::default() },
                jobs: 1.try_into().ok(),
                ..Plan::default()
            };
            let ran = self.lab.with_engine(
                plan,
                &Display::new("Replaying", self.lab.verbose),
                |Bench { engine, suite, .. }| {
                    Ok(tests
                        .iter()
                        .map_while(|stored| verify(engine, suite, &stored.test, &stored.triggers).ok())
                        .collect())
                },
            )?;
            let Some(ran) = ran else { return Ok(Exit::Interrupted) };
            (verified, stop) = ran;
        }
        let fixed = verified.iter().filter(|it: &&Verification| it.fixed).count();
        if self.json {
            output::json(&json!({ "schema": 1, "complete": stop.is_none(), "tests": verified }))?;
        } else if tests.is_empty() {
            output::print("The last hunt found nothing to verify.\n");
        } else {
            output::print(
                verified.iter().map(render).collect::<String>() + &format!("\n{fixed} of {} fixed.\n", tests.len()),
            );
        }
        Ok(lab::exit(stop, if fixed == tests.len() { Exit::Clean } else { Exit::Found }))
    }
}

fn render(verified: &Verification) -> String {
    let (label, detail) = match verified.status {
        Status::Fixed => {
            let (runs, bound) = (verified.runs, text::percent(verified.bound.unwrap_or(1.0)));
            (
                style("FIXED    ").green(),
                format!(
                    "passed {runs} of {runs} runs; under its trigger it now fails less than {bound} of the time (95% sure)"
                ),
            )
        }
        Status::StillFails => {
            (style("NOT FIXED").red(), format!("failed in run {}: {}", verified.runs, verified.detail))
        }
        Status::NotRun => (style("NOT RUN  ").yellow(), format!("{}, which is not a fix", verified.detail)),
    };
    format!("{} {}\n          {}\n", label.bold(), text::line(&verified.test), text::line(&detail))
}
