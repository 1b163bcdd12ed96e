//! Finds the smallest change to "alone and pinned" that gives the outcome seen in a scan.

use super::confirm;
use super::culprits::by_order;
use super::probing::{Prober, Want};
use crate::hunt::case::{Case, Conclusion, Factor};
use crate::hunt::sightings::Sighting;
use crate::shrink::shrink;
use crate::{Cause, Dimension, Failure, Parallel, Pause, Setting, Stop, TestId, Trial};

/// Returns None if the sighting does not repeat, or if one of the `known` cases accounts for it.
pub fn variation(
    prober: &mut Prober,
    sighting: &Sighting,
    want: &Want,
    known: &[Case],
    tries: u32,
) -> Result<Option<Trial>, Stop> {
    let (base, scan) = (prober.base(), sighting.trial());
    let knows = |cause: Cause| known.iter().any(|case| case.causes().contains(&cause));
    let is_known_failure = known.iter().any(|case| *want == Want::Failure(case.failure.signature.clone()));

    if is_known_failure
        && known.iter().any(|case| matches!(&case.factor, Factor::After(culprits) if sighting.follows(culprits)))
    {
        return Ok(None);
    }
    let is_known_cause = |setting: &Setting| {
        let has_cause = |case: &Case| matches!(&case.factor, Factor::Setting(own) if own.cause() == setting.cause());
        is_known_failure && known.iter().any(has_cause)
    };
    if scan.tests.len() == 1 && scan.conditions.iter().any(is_known_cause) {
        return Ok(None);
    }
    if !scan.conditions.is_empty() && prober.repeats(&base.under(&scan.conditions), want, tries)? {
        return if scan.conditions.iter().any(is_known_cause) {
            Ok(None)
        } else {
            fewest_settings(prober, &base, &scan.conditions, want, tries).map(Some)
        };
    }
    if scan.earlier.contains(&prober.test) && !knows(Cause::Leftover) {
        let second_run = Trial { earlier: vec![prober.test], ..base.clone() };
        if prober.repeats(&second_run, want, tries)? {
            return Ok(Some(second_run));
        }
    }
    if knows(Cause::Polluted) || knows(Cause::Repeat) || knows(Cause::Parallel) && scan.parallel.is_some() {
        return Ok(None);
    }
    // Workers change the order too, so order has to be ruled out before they are blamed.
    match by_order(prober, sighting, want, if scan.parallel.is_some() { 1 } else { tries })? {
        None if *want != Want::Pass => by_overlap(prober, sighting, want),
        found => Ok(found),
    }
}

/// For a test that fails under the pinned seed.
pub fn by_seed(prober: &mut Prober) -> Result<Option<Trial>, Stop> {
    if !prober.session.habits[prober.test].draws || !prober.session.tries(Dimension::Seed, Cause::Random) {
        return Ok(None);
    }
    let base = prober.base();
    let seeds = (prober.session.allowance(0.5).div_duration_f64(prober.session.cost(&base)) as u32).clamp(4, 40);
    let trials: Vec<_> = (1..=seeds).map(|seed| base.under(&[Setting::RandomSeed(seed)])).collect();
    prober.first_showing(&trials, &Want::Pass)
}

/// For a test that fails when pinned. Where a setting alone makes it pass, no other test needs to be named.
pub fn by_any_setting(prober: &mut Prober, passes: &[Sighting]) -> Result<Option<Trial>, Stop> {
    let base = prober.base();
    let mut trials: Vec<_> = passes.iter().map(|sighting| base.under(&sighting.trial().conditions)).collect();
    trials.retain(|trial| !trial.conditions.is_empty());
    trials.truncate(8);
    let passing = prober.first_showing(&trials, &Want::Pass)?;
    passing.map(|trial| fewest_settings(prober, &base, &trial.conditions, &Want::Pass, 1)).transpose()
}

/// For a test that fails once the whole suite has been collected.
pub fn by_import(prober: &mut Prober, failure: &Failure) -> Result<Option<Conclusion>, Stop> {
    let (suite, base) = (prober.session.suite, prober.base());
    let mut others = suite.units(suite.ids());
    others.retain(|unit| *unit != suite.tests[prober.test].unit);
    if others.is_empty() || !prober.shows(&base.importing(&[]), &Want::Pass, 1)? {
        return Ok(None);
    }
    prober.passes_by_itself = true;
    let want = Want::Failure(failure.signature.clone());
    let units = shrink(&others, 1, |lists| {
        prober.judge(&lists.iter().map(|it| base.importing(it)).collect::<Vec<_>>(), &want)
    })?;
    let case = confirm::pair(prober, Factor::Importing(units.clone()), base.importing(&units), base.importing(&[]))?;
    Ok(case.map(|case| Conclusion::Explained(vec![case])))
}

fn by_overlap(prober: &mut Prober, sighting: &Sighting, want: &Want) -> Result<Option<Trial>, Stop> {
    let trials = match sighting.trial().parallel {
        None => return Ok(None),
        Some(Parallel::Beside { .. }) => vec![sighting.trial().clone()],
        Some(Parallel::Workers(_)) => {
            let habits = &prober.session.habits;
            let shares = |other: TestId| !habits[prober.test].shared_with(&habits[other]).is_empty();
            // Where many tests share a resource, one culprit for all of them makes a shorter report.
            let known = prober.session.known_culprits.iter().filter_map(|culprits| culprits.first().copied());
            let mut others: Vec<_> = known.filter(|&other| other != prober.test && shares(other)).take(2).collect();
            others.extend(sighting.overlapping());
            others.sort_by_key(|&other| (!shares(other), habits[other].holds.is_empty()));
            others.truncate(6);
            let blind = [Pause::Other(1), Pause::Own(1), Pause::Neither];
            let schedules = |other| if shares(other) { &Pause::SCHEDULES[..] } else { &blind[..] };
            let pairs = others.iter().flat_map(|&other| schedules(other).iter().map(move |&pause| (other, pause)));
            pairs.map(|(other, pause)| prober.session.overlap(prober.test, other, pause)).collect()
        }
    };
    prober.first_showing(&trials, want)
}

/// `context` under as few of `settings` as give what is wanted. All of them together are known to.
pub fn fewest_settings(
    prober: &mut Prober,
    context: &Trial,
    settings: &[Setting],
    want: &Want,
    tries: u32,
) -> Result<Trial, Stop> {
    if settings.len() == 1 {
        return Ok(context.under(settings));
    }
    let mut likeliest = settings.to_vec();
    likeliest.sort_by_cached_key(|setting| doubt(prober, setting, want));
    // Most settings take a new process, so they are tried singly, not by halves.
    for alike in likeliest.chunk_by(|one, other| one.is_read_at_start() == other.is_read_at_start()) {
        let singles: Vec<_> = alike.chunks(1).map(|setting| context.under(setting)).collect();
        for _ in 0..tries {
            if let Some(single) = prober.first_showing(&singles, want)? {
                return Ok(single);
            }
        }
    }
    let under = |lists: Vec<Vec<Setting>>| lists.iter().map(|list| context.under(list)).collect::<Vec<_>>();
    Ok(context.under(&shrink(settings, tries, |lists| prober.judge(&under(lists), want))?))
}

/// Lower for a setting that is cheaper to try, or that fits the scans and the test's habits better.
fn doubt(prober: &Prober, setting: &Setting, want: &Want) -> u8 {
    let habits = &prober.session.habits[prober.test];
    let mut alike = prober.session.sightings.of(prober.test).filter(|sighting| want.is_met_by(sighting.outcome()));
    let is_about_text = matches!(want, Want::Failure(signature) if signature.contains("Unicode"));
    match setting {
        _ if !setting.is_read_at_start() => 0,
        Setting::HashSeed(_) => 4,
        _ if !alike.all(|sighting| sighting.trial().conditions.moves(setting)) => 5,
        Setting::Locale(_) if is_about_text => 1,
        Setting::Clock(_) if habits.reads_clock => 1,
        Setting::Listing(_) if habits.lists_directories => 1,
        Setting::Timezone(_) | Setting::Race | Setting::Procs(_) => 2,
        Setting::Locale(_) => 3,
        _ => 5,
    }
}
