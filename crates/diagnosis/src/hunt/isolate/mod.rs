//! From a test that has failed to the one thing that makes it fail.

mod companions;
mod confirm;
mod culprits;
mod probing;
mod search;

use std::time::Duration;

use super::case::{Case, Conclusion, Doubt};
use super::session::Session;
use super::sightings::Sighting;
use crate::stats::Tally;
use crate::{Cause, Dimension, Failure, FailureKind, Outcome, Patience, Probe, Setting, Stop, TestId, Trial};

pub use self::probing::{Prober, Want};

/// Control runs before anything is changed, so that noise is not blamed on a variable.
const CONTROL_RUNS: u32 = 2;
/// How many sightings of one test are looked into.
const LEADS: usize = 8;

pub fn isolate(session: &mut Session, test: TestId) -> Result<Conclusion, Stop> {
    let mut sightings: Vec<_> = session.sightings.of(test).collect();
    sightings.sort_by_cached_key(|sighting| {
        (
            // If another test can do what its own first run does, that is the failure that users meet.
            sighting.predecessors().any(|ran| ran.test == test),
            sighting.trial().parallel.is_some(),
            sighting.trial().conditions.at_start().len(),
            sighting.predecessors().count(),
        )
    });
    let (passes, others): (Vec<_>, Vec<_>) = sightings.into_iter().partition(|sighting| sighting.outcome().passed());
    let failures: Vec<_> = others.into_iter().filter(|sighting| sighting.outcome().failed()).collect();

    let mut prober = Prober::new(session, test);
    prober.real_failure = failures.iter().find(|it| it.is_baseline).and_then(|it| it.outcome().failure().cloned());
    prober.run_controls(if passes.is_empty() { 1 } else { CONTROL_RUNS })?;
    match prober.noise.clone() {
        Some(failure) if prober.alone.passes() == 0 => fails_alone(&mut prober, failure, &passes),
        _ => passes_alone(&mut prober, &failures),
    }
}

/// Looks for what makes it fail.
fn passes_alone(prober: &mut Prober, failures: &[Sighting]) -> Result<Conclusion, Stop> {
    let mut cases: Vec<Case> = Vec::new();
    for tries in [1, 6] {
        for sighting in failures.iter().take(LEADS) {
            let Some(failure) = sighting.outcome().failure() else { continue };
            if prober.is_upset_by(sighting.trial()) {
                continue;
            }
            // Order leads, and workers add nothing to it.
            if sighting.trial().parallel.is_some() && cases.iter().any(|case| case.factor.cause() == Cause::Polluted) {
                continue;
            }
            let is_the_noise = prober.noise.as_ref().is_some_and(|noise| noise.signature == failure.signature);
            let sways_a_race =
                |setting: &Setting| matches!(setting.cause(), Cause::Timing | Cause::Parallel | Cause::Race);
            if is_the_noise && !sighting.trial().conditions.iter().any(sways_a_race) {
                continue;
            }
            let want = Want::Failure(failure.signature.clone());
            if let Some(variation) = search::variation(prober, sighting, &want, &cases, tries)? {
                let found = confirm::case(prober, variation, &want)?;
                cases
                    .extend(found.filter(|found| cases.iter().all(|case| case.factor.cause() != found.factor.cause())));
            }
        }
        if !cases.is_empty() {
            // If draws alone can fail it, tests that merely use some up before it are not to blame.
            if cases.iter().any(|case| case.causes() == [Cause::Random]) {
                cases.retain(|case| case.causes() == [Cause::Random] || !case.causes().contains(&Cause::Random));
            }
            cases.sort_by_key(Case::causes);
            return Ok(Conclusion::Explained(cases));
        }
        if let Some(noisy) = noise(prober, !failures.iter().all(|sighting| prober.is_upset_by(sighting.trial())))? {
            return Ok(noisy);
        }
    }
    let watched = prober.base().probing(Probe::Watch);
    Ok(match prober.real_failure.clone() {
        Some(failure)
            if prober.shows(&watched, &Want::Failure(failure.signature.clone()), 1)?
                && prober.session.suite.watchable =>
        {
            Conclusion::Cleared
        }
        Some(failure) => Conclusion::Unclear { failure, alone: prober.alone, why: Doubt::DidNotRepeat },
        None if !prober.failed_solo.is_empty() => Conclusion::Cleared,
        None => Conclusion::Unrepeated,
    })
}

/// Looks for what makes it pass.
fn fails_alone(prober: &mut Prober, failure: Failure, passes: &[Sighting]) -> Result<Conclusion, Stop> {
    if failure.kind == FailureKind::Hang && passes.is_empty() {
        return Ok(Conclusion::Unclear { failure, alone: prober.alone, why: Doubt::NeverFinished });
    }
    let mut variation = search::by_seed(prober)?;
    if variation.is_none()
        && prober.session.tries(Dimension::Order, Cause::Import)
        && let Some(conclusion) = search::by_import(prober, &failure)?
    {
        return Ok(conclusion);
    }
    if variation.is_none() {
        variation = search::by_any_setting(prober, passes)?;
    }
    let mut passes = passes.iter().take(LEADS);
    loop {
        if let Some(case) = variation.map(|it| confirm::case(prober, it, &Want::Pass)).transpose()?.flatten() {
            return Ok(Conclusion::Explained(vec![case]));
        }
        let Some(sighting) = passes.next() else { break };
        variation = search::variation(prober, sighting, &Want::Pass, &[], 1)?;
    }
    let has_passed = prober.session.sightings.tally(prober.test).passes() > 0;
    Ok(match noise(prober, has_passed || prober.passes_by_itself)? {
        Some(noisy) => noisy,
        None if prober.passes_by_itself => {
            Conclusion::Unclear { failure, alone: prober.alone, why: Doubt::PassesByItself }
        }
        None if has_passed => Conclusion::Unclear { failure, alone: prober.alone, why: Doubt::StoppedPassing },
        None => Conclusion::AlwaysFails { failure, alone: prober.alone, tried: Vec::new() },
    })
}

/// Runs the test alone and pinned, to see whether it flips with nothing changed.
fn noise(prober: &mut Prober, is_likely: bool) -> Result<Option<Conclusion>, Stop> {
    let is_mixed = |tally: Tally| tally.failures > 0 && tally.passes() > 0;
    if is_likely {
        let each = prober.session.cost(&Trial::of([prober.test])).max(Duration::from_millis(1));
        let affordable = (prober.session.allowance(1.0).div_duration_f64(each) as u32).clamp(5, 200);
        // Once it has flipped, a few more runs give a rate worth reporting.
        while prober.alone.runs < if is_mixed(prober.alone) { affordable.min(10) } else { affordable } {
            if prober.run_alone()? == Outcome::Skipped {
                break;
            }
        }
    }
    let Some(failure) = prober.noise.clone().filter(|_| is_mixed(prober.alone)) else { return Ok(None) };
    if failure.kind == FailureKind::Hang && prober.real_failure.is_none() {
        let waiting = Trial { patience: Patience::Long, ..prober.base() };
        if !prober.shows(
            &waiting,
            &Want::Failure(failure.signature.clone()),
            prober.alone.attempts_to_fail().min(20),
        )? {
            return Ok(Some(Conclusion::Cleared));
        }
    }
    Ok(Some(Conclusion::Noisy { failure, alone: prober.alone }))
}
