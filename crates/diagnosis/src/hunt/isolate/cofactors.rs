//! Failures that need two causes at once.

use super::confirm::pair;
use super::settings::{fewest_settings, neutralised};
use crate::hunt::allowance::Allowance;
use crate::hunt::case::{Case, Cofactor, Factor, Want};
use crate::hunt::prober::Prober;
use crate::hunt::variables;
use crate::{Cause, Collect, Dimension, FailureKind, Setting, Trial};

/// Keeps only those of the trigger's other settings that the failure needs.
pub async fn among_moved(prober: &mut Prober<'_, '_>, case: &mut Case) {
    let mut needed = case.trigger.trial.conditions.to_vec();
    needed.retain(|setting| match &case.factor {
        Factor::Setting(own) => !own.same_variable(setting),
        // These only bring a clash about, or show it.
        Factor::Among(_) => setting.dimension() != Dimension::Parallel,
        _ => true,
    });
    let (want, tries) = (Want::like(&case.failure), case.trigger.tally.attempts_to_fail());
    for setting in &needed {
        let control = neutralised(prober, &case.trigger.trial, setting, &want).await;
        // A setting that sways a failure too little to be proven may still be what its message speaks of.
        let without = case.trigger.trial.without(setting);
        if !try_cofactor(prober, case, setting, control).await && prober.shows(&without, &want, tries).await {
            case.trigger.trial = case.trigger.trial.without(setting);
            case.control.trial = case.control.trial.without(setting);
        }
    }
}

/// A pinned value may be just the one that the failure needs, and a plain run would not have it.
pub async fn among_pinned(prober: &mut Prober<'_, '_>, case: &mut Case) {
    let trigger = case.trigger.trial.clone();
    if !trigger.conditions.is_empty() || case.trigger.tally.passes() > 0 || !matches!(case.factor, Factor::After(_)) {
        return;
    }
    let trials = elsewhere(prober, case);
    let Some(nth) = prober.judge(&trials, &Want::Pass).await.iter().position(|&passed| passed) else { return };
    let passing = fewest_settings(prober, &trigger, &trials[nth].conditions, &Want::Pass, 1).await;
    let [setting] = &passing.conditions[..] else { return };
    if let Some(pinned) = setting.pinned()
        && try_cofactor(prober, case, setting, passing.clone()).await
    {
        *case = case.changed(|trial| trial.under(std::slice::from_ref(&pinned)));
    }
}

/// The trigger under other conditions that are cheap to get.
fn elsewhere(prober: &Prober, case: &Case) -> Vec<Trial> {
    let (session, trigger, want) = (prober.session, &case.trigger.trial, Want::like(&case.failure));
    let mut backgrounds = session.backgrounds.borrow().clone();
    // The sweeps that are still to come will use these processes too.
    let affordable = (2.0 / session.suite.start_up.as_secs_f64().max(0.25)) as usize;
    let to_come = variables::for_sweeps(session).into_iter().take(affordable.max(session.effort.whole_sweeps));
    flakelab_common::add_new(&mut backgrounds, to_come);
    let failures =
        session.results.of(prober.test).filter(|it| want.is_met_by(it.outcome()) && it.follows(trigger.before()));
    failures.for_each(|result| backgrounds.retain(|background| result.trial().conditions != *background));
    // Each run of a hang costs a whole time-out.
    backgrounds.truncate(if case.failure.kind == FailureKind::Hang { 4 } else { 8 });
    let collect = if session.effort.ends_when_explained { Collect::Any } else { trigger.collect.clone() };
    let under = |conditions| Trial { conditions, collect: collect.clone(), ..trigger.clone() };
    let mut trials: Vec<_> = backgrounds.into_iter().filter(|it| !it.is_empty()).map(under).collect();
    if trigger.tests.iter().any(|&test| session.observed(test).draws) && session.tries(Dimension::Seed, Cause::Random) {
        let seeds =
            ((session.allowance(Allowance::OtherSeeds) / 2).div_duration_f64(session.cost(trigger)) as u32).min(24);
        trials.splice(0..0, (1..=seeds).map(|seed| trigger.under(&[Setting::RandomSeed(seed)])));
    }
    trials
}

async fn try_cofactor(prober: &mut Prober<'_, '_>, case: &mut Case, setting: &Setting, control: Trial) -> bool {
    let factor = Factor::Setting(setting.clone());
    let Some(confirmed) = pair(prober, factor, case.trigger.trial.clone(), control).await else { return false };
    let draws = |&test: &_| prober.session.observed(test).draws;
    let only_a_culprit_draws =
        matches!(setting, Setting::RandomSeed(_)) && !draws(&prober.test) && case.factor.culprits().iter().any(draws);
    case.cofactors
        .push(Cofactor { cause: (!only_a_culprit_draws).then(|| setting.cause()), control: confirmed.control });
    true
}
