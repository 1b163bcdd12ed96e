//! Finds the smallest change to "alone and pinned" that gives the outcome seen in a scan.

use super::confirm;
use super::culprits::by_order;
use super::settings::fewest_settings;
use crate::hunt::allowance::Allowance;
use crate::hunt::case::{Case, Factor, Want};
use crate::hunt::prober::Prober;
use crate::hunt::scan_results::ScanResult;
use crate::hunt::variables;
use crate::shrink::shrink;
use crate::{Cause, Dimension, Failure, Parallel, Pause, Setting, TestId, Trial};

/// Returns None if the result does not repeat, or if one of the `known` cases accounts for it.
pub async fn variation(
    prober: &mut Prober<'_, '_>,
    result: &ScanResult,
    want: &Want,
    known: &[Case],
    tries: u32,
) -> Option<Trial> {
    let (base, scan) = (prober.base(), result.trial());
    let knows = |cause: Cause| known.iter().any(|case| case.causes().contains(&cause));
    let is_known_failure = known.iter().any(|case| *want == Want::Failure(case.failure.signature.clone()));

    let is_known_cause = |setting: &Setting| {
        let has_cause = |case: &Case| matches!(&case.factor, Factor::Setting(own) if own.cause() == setting.cause());
        is_known_failure && known.iter().any(has_cause)
    };
    if scan.tests.len() == 1 && scan.conditions.iter().any(is_known_cause) {
        return None;
    }
    if !scan.conditions.is_empty() && prober.repeats(&base.under(&scan.conditions), want, tries).await {
        return if scan.conditions.iter().any(is_known_cause) {
            None
        } else {
            Some(fewest_settings(prober, &base, &scan.conditions, want, tries).await)
        };
    }
    if scan.earlier.contains(&prober.test) && !knows(Cause::Leftover) {
        let second_run = Trial { earlier: vec![prober.test], ..base.clone() };
        if prober.repeats(&second_run, want, tries).await {
            return Some(second_run);
        }
    }
    if knows(Cause::Polluted) || knows(Cause::Repeat) || knows(Cause::Parallel) && scan.parallel.is_some() {
        return None;
    }
    // Workers change the order too, so order has to be ruled out before they are blamed.
    match by_order(prober, result, want, if scan.parallel.is_some() { 1 } else { tries }).await {
        None if *want != Want::Pass => by_overlap(prober, result, want).await,
        found => found,
    }
}

/// For a test that fails under the pinned seed.
pub async fn by_seed(prober: &mut Prober<'_, '_>) -> Option<Trial> {
    if !prober.session.observed(prober.test).draws || !prober.session.tries(Dimension::Seed, Cause::Random) {
        return None;
    }
    let base = prober.base();
    let seeds = (prober.session.allowance(Allowance::OtherSeeds).div_duration_f64(prober.session.cost(&base)) as u32)
        .clamp(4, 40);
    let trials: Vec<_> = (1..=seeds).map(|seed| base.under(&[Setting::RandomSeed(seed)])).collect();
    prober.first_showing(&trials, &Want::Pass).await
}

/// For a test that was seen to depend on an order which is left to chance: a seed that fails it, if another does not.
pub async fn by_order_seed(prober: &mut Prober<'_, '_>, want: &Want) -> Option<Trial> {
    let (session, base) = (prober.session, prober.base());
    let seeds = variables::tried(session, session.observed(prober.test).order_seeds());
    let trials: Vec<_> = seeds.into_iter().map(|seed| base.under(&[seed])).collect();
    let affordable = session.allowance(Allowance::OtherSeeds).div_duration_f64(session.cost(&base)) as usize;
    let scanned = session.results.failures(prober.test).map(|it| it.trial().clone()).filter(|it| trials.contains(it));
    let likeliest: Vec<_> = scanned.chain(trials.iter().take(affordable.max(8)).cloned()).collect();
    let failing = prober.first_showing(&likeliest, want).await?;
    let (trials, _) = trials.split_at(trials.len().min(affordable.max(8)));
    prober.first_showing(trials, &Want::Pass).await.map(|_| failing)
}

/// Whether the failure goes away under some seed of an order that is left to chance. Other tests sway such an order,
/// by what they allocate and free, and would then look guilty.
pub async fn is_swayed_by_order(prober: &mut Prober<'_, '_>, variation: &Trial, want: &Want) -> bool {
    let seeds = variables::tried(prober.session, prober.session.observed(prober.test).order_seeds());
    let is_open = |seed: &&Setting| variation.parallel.is_none() && !variation.conditions.moves(seed);
    let trials: Vec<_> =
        seeds.iter().filter(is_open).take(8).map(|seed| variation.under(std::slice::from_ref(seed))).collect();
    prober.judge(&trials, want).await.contains(&false)
}

/// For a test that fails when pinned. Where a setting alone makes it pass, no other test needs to be named.
pub async fn by_any_setting(prober: &mut Prober<'_, '_>, passes: &[ScanResult]) -> Option<Trial> {
    let base = prober.base();
    let mut trials: Vec<_> = passes.iter().map(|result| base.under(&result.trial().conditions)).collect();
    trials.retain(|trial| !trial.conditions.is_empty());
    trials.truncate(8);
    let passing = prober.first_showing(&trials, &Want::Pass).await?;
    Some(fewest_settings(prober, &base, &passing.conditions, &Want::Pass, 1).await)
}

/// For a test that fails once the whole suite has been collected.
pub async fn by_import(prober: &mut Prober<'_, '_>, failure: &Failure) -> Option<Case> {
    let (suite, base) = (prober.session.suite, prober.base());
    let mut others = suite.units(suite.ids());
    others.retain(|unit| *unit != suite.tests[prober.test].unit);
    if others.is_empty() || !prober.shows(&base.importing(&[]), &Want::Pass, 1).await {
        return None;
    }
    prober.passes_by_itself = true;
    let want = Want::Failure(failure.signature.clone());
    let units = shrink(&others, prober.session.options.jobs, 1, async |lists| {
        prober.judge(&lists.iter().map(|it| base.importing(it)).collect::<Vec<_>>(), &want).await
    })
    .await;
    confirm::pair(prober, Factor::Importing(units.clone()), base.importing(&units), base.importing(&[])).await
}

async fn by_overlap(prober: &mut Prober<'_, '_>, result: &ScanResult, want: &Want) -> Option<Trial> {
    let trials = match result.trial().parallel {
        None => return None,
        Some(Parallel::Beside { .. }) => vec![result.trial().clone()],
        Some(Parallel::Workers(_)) => {
            let observed = |test| prober.session.observed(test);
            let shares = |other: TestId| !observed(prober.test).shared_with(&observed(other)).is_empty();
            // Where many tests share a resource, one culprit for all of them makes a shorter report.
            let known = prober.session.known_culprits.borrow();
            let known = known.iter().filter_map(|culprits| culprits.first().copied());
            let mut others: Vec<_> = known.filter(|&other| other != prober.test && shares(other)).take(2).collect();
            others.extend(result.overlapping());
            others.sort_by_key(|&other| (!shares(other), observed(other).holds.is_empty()));
            others.truncate(6);
            let blind = [Pause::Other(1), Pause::Own(1), Pause::Neither];
            let schedules = |other| if shares(other) { &Pause::SCHEDULES[..] } else { &blind[..] };
            let pairs = others.iter().flat_map(|&other| schedules(other).iter().map(move |&pause| (other, pause)));
            pairs.map(|(other, pause)| prober.session.overlap(prober.test, other, pause)).collect()
        }
    };
    prober.first_showing(&trials, want).await
}
