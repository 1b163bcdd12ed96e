use anyhow::Result;
use clap::Args;
use console::style;
use flakelab_common::shell;
use flakelab_diagnosis::hunt::Options;
use flakelab_diagnosis::verify::{Status, Triggered, Verification, verify};
use flakelab_diagnosis::{Dimension, Suite, Test};
use flakelab_engine::Target;
use jiff::ZonedDateTime;
use serde_json::json;

use super::history::HistoryArgs;
use super::history::diagnoses::News;
use super::hunt::DEFAULT_WORKERS;
use super::hunt::last::LastHunt;
use super::lab::{self, Bench, LabArgs, Plan};
use crate::exit::Exit;
use crate::output::progress::Display;
use crate::output::{self, text};

const MOST_NAMED: usize = 10;

#[derive(Args)]
pub struct Verify {
    /// The test to check [default: every finding of the last hunt]
    test: Option<String>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    history: HistoryArgs,
    #[command(flatten)]
    lab: LabArgs,
}

impl Verify {
    pub fn run(self) -> Result<Exit> {
        let mut last = LastHunt::load()?;
        let lab = self.lab.or_as_in(&last.lab)?;
        last.mask_ids();
        if let Some(query) = &self.test {
            let wanted = find(&last, query)?;
            last.tests.retain(|stored| wanted.contains(&stored.test));
            last.inconclusive.retain(|test| wanted.contains(test));
        }
        let (mut verified, mut cleared, mut stop) = (Vec::new(), Vec::new(), None);
        if !last.tests.is_empty() {
            let _turn = lab::take_turn()?;
            let varies_environment = last.dimensions.contains(&Dimension::Environment);
            let triggers = last.tests.iter().flat_map(|stored| &stored.triggers);
            let named = triggers.flat_map(|trigger| trigger.trial.involved()).cloned().collect();
            let plan = Plan {
                race: last.dimensions.contains(&Dimension::Parallel),
                reorders: true,
                target: Target { paths: last.paths.clone(), varies_environment, named, ..Target::default() },
                jobs: last.jobs,
                timeout: last.timeout,
                ..Plan::default()
            };
            let ran = lab.with_engine(
                plan,
                &Display::new("Replaying", lab.verbose),
                |Bench { engine, suite, jobs, .. }| {
                    let options = Options {
                        seed: last.seed.wrapping_add(1),
                        thorough: false,
                        dimensions: last.dimensions.clone(),
                        only: None,
                        is_change: false,
                        shard: None,
                        reported: Vec::new(),
                        workers: DEFAULT_WORKERS,
                        jobs,
                        now: ZonedDateTime::now(),
                    };
                    let verified = verify(engine, suite, &last.tests, options);
                    let fixed = verified.iter().filter(|it| it.fixed).filter_map(|it| suite.id(&it.test));
                    cleared = fixed.map(|test| suite.tests[test].selector()).collect();
                    Ok(verified)
                },
            )?;
            let Some(ran) = ran else { return Ok(Exit::Interrupted) };
            (verified, stop) = ran;
            self.history.remember("verify", News { cleared: &cleared, ..News::default() });
        }
        if self.json {
            let inconclusive = &last.inconclusive;
            output::json(
                &json!({ "schema": 1, "complete": stop.is_none(), "tests": verified, "inconclusive": inconclusive }),
            )?;
        } else {
            output::print(render(&last, &verified));
        }
        let is_open = last.tests.is_empty() && !last.inconclusive.is_empty();
        Ok(lab::exit(stop, Exit::of(verified.iter().filter(|it| it.fixed).count() < last.tests.len(), !is_open)))
    }
}

fn find(last: &LastHunt, query: &str) -> Result<Vec<String>> {
    let names = last.tests.iter().map(|stored| &stored.test).chain(&last.inconclusive);
    let driver = last.lab.framework.choose(&last.paths);
    let tests = names.map(|name| Test { name: name.clone(), parts: driver.parts(name), ..Test::default() }).collect();
    let found = Suite { tests, ..Suite::default() };
    let wanted = lab::find(&found, query).map_err(|mut error| {
        error.cause = format!("among the flaky tests of the last hunt, {}", error.cause);
        error
    })?;
    Ok(found.names(&wanted))
}

fn render(last: &LastHunt, verified: &[Verification]) -> String {
    let stored = |it: &Verification| last.tests.iter().find(|stored| stored.test == it.test);
    let mut out: String = verified.iter().filter_map(|it| Some(render_one(stored(it)?, it))).collect();
    out += &match last.tests.len() {
        0 => "The last hunt found nothing to verify.\n".into(),
        tests => format!("\n{} of {tests} fixed.\n", verified.iter().filter(|it| it.fixed).count()),
    };
    if let Some(first) = last.inconclusive.first() {
        let count = text::count(last.inconclusive.len(), "test");
        out += &format!("The hunt left {count} inconclusive, with no trigger to replay:\n");
        out.extend(last.inconclusive.iter().take(MOST_NAMED).map(|test| format!("  {}\n", text::line(test))));
        out += &format!("To look again: {} hunt --only {}\n", output::program(), text::line(&shell::quote(first)));
    }
    out
}

fn render_one(stored: &Triggered, verified: &Verification) -> String {
    let Verification { runs, detail, .. } = verified;
    let (label, detail) = match verified.status {
        Status::Fixed => {
            let before = stored.triggers.first().map(|trigger| trigger.tally).unwrap_or_default();
            let before = format!("it failed {} of {} runs under its trigger", before.failures, before.runs);
            (style("FIXED    ").green(), format!("{before}, and now passes {runs} of {runs} and a new hunt"))
        }
        Status::StillFails if verified.failures > 0 => {
            (style("NOT FIXED").red(), format!("failed in run {runs}: {detail}"))
        }
        Status::StillFails => (style("NOT FIXED").red(), detail.clone()),
        Status::CulpritFails | Status::Weakened => (style("NOT FIXED").red(), format!("{detail}, which is not a fix")),
        Status::NotRun => (style("NOT RUN  ").yellow(), format!("{detail}, which is not a fix")),
        Status::Inconclusive => (style("UNCLEAR  ").cyan(), detail.clone()),
    };
    let detail = text::lines(&detail).replace('\n', "\n          ");
    format!("{} {}\n          {detail}\n", label.bold(), text::line(&verified.test))
}
