//! Failures that need two causes at once.

use super::confirm::{confirm, neutralised};
use super::probing::{Prober, Want};
use super::search::fewest_settings;
use crate::hunt::case::{Case, Companion, Factor};
use crate::hunt::scan;
use crate::hunt::sightings::Sighting;
use crate::{Cause, Dimension, FailureKind, Setting, Stop, Trial};

pub fn add(prober: &mut Prober, case: &mut Case) -> Result<(), Stop> {
    let want = Want::Failure(case.failure.signature.clone());
    let mut needed = case.trigger.trial.conditions.to_vec();
    needed.retain(|setting| !matches!(&case.factor, Factor::Setting(own) if own.same_variable(setting)));
    for setting in &needed {
        let control = neutralised(prober, &case.trigger.trial, setting, &want)?;
        if !try_companion(prober, case, setting, control)? {
            case.trigger.trial = case.trigger.trial.without(setting);
            case.control.trial = case.control.trial.without(setting);
        }
    }
    if needed.is_empty() && case.trigger.tally.passes() == 0 && matches!(case.factor, Factor::After(_)) {
        among_pinned(prober, case)?;
    }
    Ok(())
}

/// A pinned value may be just the one that the failure needs, and a plain run would not have it.
fn among_pinned(prober: &mut Prober, case: &mut Case) -> Result<(), Stop> {
    let trigger = case.trigger.trial.clone();
    let trials = elsewhere(prober, case);
    let Some(passing) = prober.judge(&trials, &Want::Pass)?.iter().position(|&passed| passed).map(|nth| &trials[nth])
    else {
        return Ok(());
    };
    let passing = fewest_settings(prober, &trigger, &passing.conditions, &Want::Pass, 1)?;
    let [setting] = &passing.conditions[..] else { return Ok(()) };
    if let Some(pinned) = setting.pinned() {
        if try_companion(prober, case, setting, passing.clone())? {
            case.trigger.trial = trigger.under(std::slice::from_ref(&pinned));
            case.control.trial = case.control.trial.under(&[pinned]);
        }
    } else if *setting == Setting::Procs(1) && try_companion(prober, case, setting, passing.clone())? {
        // The tests do not leave anything behind: they only clash while they run at the same time.
        case.factor = Factor::Among(trigger.before().to_vec());
    }
    Ok(())
}

/// The trigger under other conditions that are cheap to get.
fn elsewhere(prober: &Prober, case: &Case) -> Vec<Trial> {
    let (session, trigger) = (&prober.session, &case.trigger.trial);
    let mut backgrounds = session.backgrounds.clone();
    if backgrounds.len() < 4 {
        let affordable = (2.0 / session.suite.start_up.as_secs_f64().max(0.25)) as usize;
        backgrounds.extend(scan::conditions(session).into_iter().take(affordable).skip(backgrounds.len()));
    }
    let fails_there = |sighting: &Sighting| {
        Want::Failure(case.failure.signature.clone()).is_met_by(sighting.outcome())
            && sighting.follows(trigger.before())
    };
    let known: Vec<_> = session.sightings.of(prober.test).filter(fails_there).collect();
    backgrounds.retain(|background| known.iter().all(|sighting| sighting.trial().conditions != *background));
    if !session.suite.watchable && session.tries(Dimension::Parallel, Cause::Parallel) {
        backgrounds.insert(0, [Setting::Procs(1)].into_iter().collect());
    }
    // Each run of a hang costs a whole time-out.
    backgrounds.truncate(if case.failure.kind == FailureKind::Hang { 4 } else { 8 });
    let mut trials: Vec<_> = backgrounds.iter().filter(|it| !it.is_empty()).map(|it| trigger.under(it)).collect();
    if trigger.tests.iter().any(|&test| session.habits[test].draws) && session.tries(Dimension::Seed, Cause::Random) {
        let seeds = (session.allowance(0.2).div_duration_f64(session.cost(trigger)) as u32).min(24);
        trials.splice(0..0, (1..=seeds).map(|seed| trigger.under(&[Setting::RandomSeed(seed)])));
    }
    trials
}

fn try_companion(prober: &mut Prober, case: &mut Case, setting: &Setting, control: Trial) -> Result<bool, Stop> {
    let Some(confirmed) = confirm(prober, case.trigger.trial.clone(), control)? else { return Ok(false) };
    let only_the_culprit_draws = matches!(setting, Setting::RandomSeed(_))
        && !case.factor.culprits().is_empty()
        && !prober.session.habits[prober.test].draws
        && case.factor.culprits().iter().any(|&culprit| prober.session.habits[culprit].draws);
    let cause = (!only_the_culprit_draws).then(|| setting.cause());
    case.companions.push(Companion { cause, control: confirmed.control });
    Ok(true)
}
