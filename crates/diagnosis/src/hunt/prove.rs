//! The last step: a finding stands only if the commands printed with it do what it says, in fresh processes.

use std::collections::BTreeMap;

use super::case::{Arm, Case, Companion, Conclusion, Doubt, Factor, is_provoked};
use super::isolate::{Prober, Want};
use super::session::Session;
use super::{explain, subject};
use crate::shrink::shrink;
use crate::{Cause, Claim, Collect, FailureKind, Setting, Stage, Stop, TestId, Trial};

pub fn prove(session: &mut Session, mut found: Vec<(TestId, Vec<Case>)>) -> Result<Vec<(TestId, Conclusion)>, Stop> {
    let mut cases: Vec<&mut Case> = found.iter_mut().flat_map(|(_, cases)| cases).collect();
    if !cases.is_empty() {
        session.lab.announce(Stage::Prove { commands: 2 * cases.len() });
    }
    run_commands(session, &mut cases)?;
    for case in cases {
        if !is_proven(case) {
            repair(session, case)?;
        }
        if is_proven(case) {
            case.leaked_state = explain::leaked_state(&mut Prober::new(session, subject(&case.trigger.trial)), case)?;
        }
    }
    Ok(found.into_iter().map(|(test, cases)| (test, conclude(session, test, cases))).collect())
}

/// A test is called broken only if a plain command fails it too. One command stands for each distinct failure.
pub fn check_broken(session: &mut Session, conclusions: &mut BTreeMap<TestId, Conclusion>) -> Result<(), Stop> {
    let mut distinct = BTreeMap::new();
    for (&test, conclusion) in conclusions.iter() {
        if let Conclusion::AlwaysFails { failure, .. } = conclusion {
            distinct.entry(failure.signature.clone()).or_insert(test);
        }
    }
    let passes = |&test: &TestId| Claim { trial: Trial::of([test]).importing(&[]), failure: None, attempts: 1 };
    let commands = session.lab.commands(&distinct.values().map(passes).collect::<Vec<_>>());
    session.lab.stopped().map_or(Ok(()), Err)?;
    let passing: Vec<_> = distinct
        .into_keys()
        .zip(commands)
        .filter(|(_, command)| command.is_some())
        .map(|(signature, _)| signature)
        .collect();
    for conclusion in conclusions.values_mut() {
        if let Conclusion::AlwaysFails { failure, alone, .. } = conclusion
            && passing.contains(&failure.signature)
        {
            *conclusion = Conclusion::Unclear { failure: failure.clone(), alone: *alone, why: Doubt::OnlyInTrials };
        }
    }
    Ok(())
}

fn conclude(session: &Session, test: TestId, cases: Vec<Case>) -> Conclusion {
    let (proven, unproven): (Vec<_>, Vec<_>) = cases.into_iter().partition(is_proven);
    let failed_unprovoked = session.sightings.of(test).any(|it| it.outcome().failed() && !is_provoked(it.trial()));
    // A hang that ends when given more time was only slow.
    match unproven.into_iter().find(|case| case.failure.kind != FailureKind::Hang) {
        Some(case) if proven.is_empty() && (failed_unprovoked || !is_provoked(&case.trigger.trial)) => {
            let why = Doubt::CommandsDisagree(case.factor.cause());
            Conclusion::Unclear { failure: case.failure, alone: Default::default(), why }
        }
        _ if proven.is_empty() => Conclusion::Cleared,
        _ => Conclusion::Explained(proven),
    }
}

fn is_proven(case: &Case) -> bool {
    case.trigger.command.is_some() && case.control.command.is_some()
}

/// Gets a command for each arm that has none yet.
fn run_commands(session: &mut Session, cases: &mut [&mut Case]) -> Result<(), Stop> {
    let mut claims = Vec::new();
    let mut arms: Vec<&mut Arm> = Vec::new();
    for case in cases {
        let Case { factor, failure, trigger, control, .. } = &mut **case;
        for (arm, failure) in [(trigger, Some(failure.clone())), (control, None)] {
            if arm.command.is_none() {
                let attempts = if failure.is_some() { arm.tally.attempts_to_fail() } else { 1 };
                claims.push(Claim { trial: spelt_out(session, factor, &arm.trial), failure, attempts });
                arms.push(arm);
            }
        }
    }
    let commands = session.lab.commands(&claims);
    session.lab.stopped().map_or(Ok(()), Err)?;
    arms.into_iter().zip(commands).for_each(|(arm, command)| arm.command = command);
    Ok(())
}

/// The trial as a command should give it: the cause's value is stated even if it is this machine's own, and only
/// the files that it names are collected.
pub fn spelt_out(session: &Session, factor: &Factor, trial: &Trial) -> Trial {
    let is_the_cause = |own: &Setting| matches!(factor, Factor::Setting(cause) if cause.same_variable(own));
    let unstated = session.suite.ambient.filter(|own| is_the_cause(own) && !trial.conditions.moves(own));
    let trial = trial.under(&unstated);
    if matches!(trial.collect, Collect::Also(_)) { trial } else { trial.importing(&[]) }
}

/// A plain command lacks what the trials took for granted: a quiet machine, pinned seeds and the other test files.
fn repair(session: &mut Session, case: &mut Case) -> Result<(), Stop> {
    let is_noisy = case.control.tally.failures > 0;
    for _ in 0..if is_noisy { 4 } else { 1 } {
        one_at_a_time(session, case)?;
    }
    for seed in [Setting::HashSeed(0), Setting::RandomSeed(0), Setting::ImportSeed(0)] {
        let can_matter = match seed {
            Setting::HashSeed(_) => !session.suite.ruled_out.contains(&Cause::HashSeed),
            Setting::RandomSeed(_) => case.trigger.trial.involved().any(|&test| session.habits[test].draws),
            _ => session.suite.draws_at_import && case.factor.culprits().is_empty(),
        };
        if can_matter && !is_proven(case) && !case.trigger.trial.conditions.moves(&seed) {
            let mut pinned = changed(case, |trial| trial.under(std::slice::from_ref(&seed)));
            one_at_a_time(session, &mut pinned)?;
            if is_proven(&pinned) {
                *case = pinned;
            }
        }
    }
    if !is_proven(case)
        && !session.suite.ruled_out.contains(&Cause::Import)
        && !matches!(case.factor, Factor::Importing(_))
    {
        add_imports(session, case)?;
    }
    Ok(())
}

fn one_at_a_time(session: &mut Session, case: &mut Case) -> Result<(), Stop> {
    let trigger = case.trigger.command.replace(String::new());
    run_commands(session, &mut [case])?;
    case.trigger.command = trigger;
    if case.control.command.is_some() { run_commands(session, &mut [case]) } else { Ok(()) }
}

fn changed(case: &Case, change: impl Fn(&Trial) -> Trial) -> Case {
    let arm = |arm: &Arm| Arm { trial: change(&arm.trial), tally: arm.tally, command: None };
    Case { trigger: arm(&case.trigger), control: arm(&case.control), ..case.clone() }
}

/// Finds the other test files that have to be imported for the trigger to fail and the control to pass.
fn add_imports(session: &mut Session, case: &mut Case) -> Result<(), Stop> {
    let suite = session.suite;
    let prober = &mut Prober::new(session, subject(&case.trigger.trial));
    let fails = Want::Failure(case.failure.signature.clone());
    let tries = case.trigger.tally.attempts_to_fail();
    let trigger_needs_them = prober
        .judge(&vec![case.trigger.trial.importing(&[]); tries as usize], &Want::Pass)?
        .iter()
        .all(|&passed| passed);
    let mut holds = |units: &[String]| {
        Ok(prober.shows(&case.control.trial.importing(units), &Want::Pass, 1)?
            && prober.shows(&case.trigger.trial.importing(units), &fails, tries)?)
    };
    let everything = suite.units(suite.ids());
    if holds(&[])? || !holds(&everything)? {
        return Ok(());
    }
    let units = shrink(&everything, 1, |lists| lists.iter().map(|list| holds(list)).collect::<Result<_, Stop>>())?;
    let unimported = case.trigger.trial.importing(&[]);
    *case = changed(case, |trial| trial.importing(&units));
    if trigger_needs_them {
        let tally = crate::stats::Tally { runs: tries, failures: 0 };
        case.companions
            .push(Companion { cause: Some(Cause::Import), control: Arm { trial: unimported, tally, command: None } });
    }
    one_at_a_time(session, case)
}
