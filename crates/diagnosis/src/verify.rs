//! Replays what made a test fail against the code as it is now.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::report::Trigger;
use crate::stats::{Tally, rate_that_could_hide};
use crate::{Collect, Lab, Listing, Outcome, Parallel, Patience, Pause, Setting, Stop, Suite, TestId, Trial};

/// What replaying one trigger may take, once it has had the runs that it needs.
const ALLOWANCE: Duration = Duration::from_secs(2);
const FEWEST_RUNS: u32 = 5;
const MOST_RUNS: u32 = 60;
const OTHER_RANDOM_SEEDS: u32 = 200;
const OTHER_START_SEEDS: u32 = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Fixed,
    StillFails,
    /// The test, or a culprit, was deleted, renamed or skipped. That is not a fix.
    NotRun,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Verification {
    pub test: String,
    pub status: Status,
    pub fixed: bool,
    pub runs: u32,
    pub failures: u32,
    /// If fixed: with 95% confidence, it now fails less often than this under what used to trigger it.
    pub bound: Option<f64>,
    /// The failure, or why it did not run.
    pub detail: String,
}

pub fn verify(lab: &mut dyn Lab, suite: &Suite, test: &str, triggers: &[Trigger]) -> Result<Verification, Stop> {
    let mut tally = Tally::default();
    let mut fewest_runs = u32::MAX;
    let mut problem = None;
    for trigger in triggers {
        let before = tally.runs;
        problem = replay(lab, suite, trigger, &mut tally)?;
        fewest_runs = fewest_runs.min(tally.runs - before);
        if problem.is_some() {
            break;
        }
    }
    let (status, detail) = problem.unwrap_or((Status::Fixed, String::new()));
    let fixed = status == Status::Fixed;
    let bound = fixed.then(|| rate_that_could_hide(fewest_runs));
    Ok(Verification { test: test.into(), status, fixed, runs: tally.runs, failures: tally.failures, bound, detail })
}

/// Stops at the first run that is not a pass. Runs go one at a time, since nothing is known about what they share.
fn replay(
    lab: &mut dyn Lab,
    suite: &Suite,
    trigger: &Trigger,
    tally: &mut Tally,
) -> Result<Option<(Status, String)>, Stop> {
    let id = |name: &String| suite.tests.iter().position(|test| test.name == *name);
    let imports = if let Collect::Also(units) = &trigger.trial.collect { &units[..] } else { &[] };
    let lost_file = imports.iter().find(|unit| suite.tests.iter().all(|test| test.unit != **unit));
    if let Some(name) = trigger.trial.involved().filter(|name| id(name).is_none()).last().or(lost_file) {
        return Ok(Some((Status::NotRun, format!("{name} is no longer collected"))));
    }
    let mut trial = trigger.trial.map(|name| id(name).unwrap_or_default());
    trial.patience = trigger.hangs_after.map_or(Patience::Full, Patience::Exactly);
    trial.fresh = trial.parallel.is_some();
    let Some(&test) = trial.tests.last() else { return Ok(None) };

    let needed = trigger.tally.attempts_to_fail().max(FEWEST_RUNS);
    let (mut variants, mut runs, mut spent) = (variants(&trial).into_iter(), 0, Duration::ZERO);
    loop {
        let is_done = runs >= needed && (runs >= MOST_RUNS || spent >= ALLOWANCE);
        let next = if is_done { variants.next() } else { Some(trial.clone()) };
        let Some(next) = next.filter(|_| runs < needed * 4 || spent < ALLOWANCE * 15) else { return Ok(None) };
        let run = lab.run(std::slice::from_ref(&next)).remove(0);
        lab.stopped().map_or(Ok(()), Err)?;
        if let Some(failure) = run.outcome(test).failure() {
            tally.record(true);
            let under = if next.conditions == trial.conditions {
                String::new()
            } else {
                format!(" (with {})", next.conditions)
            };
            return Ok(Some((Status::StillFails, format!("{}{under}", failure.message))));
        }
        let is_skipped = |test: &&TestId| *run.outcome(**test) == Outcome::Skipped;
        if let Some(&skipped) = next.tests.iter().rfind(is_skipped) {
            return Ok(Some((
                Status::NotRun,
                format!("{} was skipped, or is expected to fail", suite.tests[skipped].name),
            )));
        }
        tally.record(false);
        runs += 1;
        spent += if trial.fresh { suite.start_up } else { suite.trial_overhead };
        spent += run.results.iter().map(|result| result.duration).sum::<Duration>();
    }
}

/// A change to the code may only have moved the failure to another seed, order of entries or interleaving.
fn variants(trial: &Trial) -> Vec<Trial> {
    let others = |setting: &Setting| -> Vec<Setting> {
        match setting {
            Setting::RandomSeed(_) => (1..=OTHER_RANDOM_SEEDS).map(Setting::RandomSeed).collect(),
            Setting::HashSeed(_) => (1..=OTHER_START_SEEDS).map(Setting::HashSeed).collect(),
            Setting::ImportSeed(_) => (1..=OTHER_START_SEEDS).map(Setting::ImportSeed).collect(),
            Setting::Listing(_) => {
                [Listing::Sorted, Listing::Reversed, Listing::Scrambled].map(Setting::Listing).into()
            }
            _ => Vec::new(),
        }
    };
    let mut variants: Vec<_> = trial.conditions.iter().flat_map(others).map(|other| trial.under(&[other])).collect();
    if let Some(Parallel::Beside { other, over, .. }) = &trial.parallel {
        let scheduled = |pause| Some(Parallel::Beside { other: *other, pause, over: over.clone() });
        variants.extend(Pause::SCHEDULES.map(|pause| Trial { parallel: scheduled(pause), ..trial.clone() }));
    }
    // It has to pass with nothing provoked, too.
    variants.extend(trial.tests.last().map(|&test| Trial { patience: trial.patience, ..Trial::of([test]) }));
    variants
}
