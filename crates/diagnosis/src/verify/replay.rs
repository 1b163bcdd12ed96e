//! Replays what made a test fail against the code as it is now.

use std::time::Duration;

use super::Status;
use crate::report::Trigger;
use crate::stats::Tally;
use crate::{
    Collect, FailureKind, Lab, Outcome, Parallel, Pause, Run, Setting, Stop, Suite, TestId, TimeoutPolicy, Trial,
};

/// What replaying one trigger may take, once it has had the runs that it needs.
const ALLOWANCE: Duration = Duration::from_secs(2);
const FEWEST_RUNS: u32 = 5;
const MOST_RUNS: u32 = 60;
const OTHER_RANDOM_SEEDS: u32 = 200;
const OTHER_START_SEEDS: u32 = 12;

/// Stops at the first run that is not a pass. Runs go one at a time, since nothing is known about what they share.
pub fn replay(
    lab: &mut dyn Lab,
    suite: &Suite,
    trigger: &Trigger,
    tally: &mut Tally,
) -> Result<Option<(Status, String)>, Stop> {
    let imports = if let Collect::Also(units) = &trigger.trial.collect { &units[..] } else { &[] };
    let lost_file = imports.iter().find(|unit| suite.tests.iter().all(|test| test.unit != **unit));
    if let Some(name) = trigger.trial.involved().filter(|name| suite.id(name).is_none()).last().or(lost_file) {
        return Ok(Some((Status::NotRun, format!("{name} is no longer collected"))));
    }
    let mut trial = trigger.trial.map(|name| suite.id(name).unwrap_or_default());
    trial.timeout = trigger.hangs_after.map_or(TimeoutPolicy::Full, TimeoutPolicy::Exactly);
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
                format!(" (with {})", suite.wording.settings(&next.conditions))
            };
            return Ok(Some((Status::StillFails, format!("{}{under}", failure.message))));
        }
        if let Some(problem) = spoilt(suite, trigger, &next, &run) {
            return Ok(Some(problem));
        }
        tally.record(false);
        runs += 1;
        spent += if trial.fresh { suite.start_up } else { suite.trial_overhead };
        spent += run.results.iter().map(|result| result.duration).sum::<Duration>();
    }
}

/// A pass says nothing unless the test really ran, and its culprits as far as they did in the hunt.
fn spoilt(suite: &Suite, trigger: &Trigger, trial: &Trial, run: &Run) -> Option<(Status, String)> {
    let problem = |&test: &TestId| {
        let name = &suite.tests[test].name;
        let kind_of = |message: &str| message.split([':', ' ']).next().map(String::from);
        let as_before = trigger.failing_culprits.get(name).and_then(|message| kind_of(message));
        match run.outcome(test) {
            Outcome::Passed => None,
            Outcome::Skipped => Some((Status::NotRun, format!("{name} was skipped, or is expected to fail"))),
            Outcome::Failed(now) if now.kind == FailureKind::Error && kind_of(&now.message) == as_before => None,
            Outcome::Failed(now) => Some((Status::CulpritFails, format!("{name} now fails ({})", now.message))),
        }
    };
    trial.tests.iter().rev().chain(trial.other()).find_map(problem)
}

/// A change to the code may only have moved the failure to another seed, order of entries or interleaving.
fn variants(trial: &Trial) -> Vec<Trial> {
    let others = |setting: &Setting| -> Vec<Setting> {
        match setting {
            Setting::RandomSeed(_) => (1..=OTHER_RANDOM_SEEDS).map(Setting::RandomSeed).collect(),
            Setting::HashSeed(_) => (1..=OTHER_START_SEEDS).map(Setting::HashSeed).collect(),
            Setting::ImportSeed(_) => (1..=OTHER_START_SEEDS).map(Setting::ImportSeed).collect(),
            _ => setting.peers(),
        }
    };
    let mut variants: Vec<_> = trial.conditions.iter().flat_map(others).map(|other| trial.under(&[other])).collect();
    if let Some(Parallel::Beside { other, over, .. }) = &trial.parallel {
        let scheduled = |pause| Some(Parallel::Beside { other: *other, pause, over: over.clone() });
        variants.extend(Pause::SCHEDULES.map(|pause| Trial { parallel: scheduled(pause), ..trial.clone() }));
    }
    // It has to pass with nothing provoked, too.
    variants.extend(trial.tests.last().map(|&test| Trial { timeout: trial.timeout, ..Trial::of([test]) }));
    variants
}
