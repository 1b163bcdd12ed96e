//! The suite after the tests that leave state changed. This finds the victims that reordering misses, because a
//! test that cleans up usually gets in between.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use super::{Scan, orders};
use crate::hunt::session::{Purpose, Session};
use crate::{Cause, Conditions, Dimension, Habits, Probe, Stop, TestId, Trial};

const AFTER_EACH: &str = "running straight after each leaker";

/// This run is watched too: a cleaner shows itself only when there is something to clean.
pub fn after_leakers(session: &Session) -> Option<Trial> {
    let first = batches(session).into_iter().next()?;
    Some(trial(session, &first, followers(session, 0.5)).probing(Probe::Watch))
}

/// That run goes with the sweeps, unless it takes one of them to meet every leaker.
pub fn after_late_leakers(session: &mut Session) -> Result<Scan, Stop> {
    Ok(Scan::of(after_leakers(session).filter(|_| !session.has_the_last_test())))
}

pub fn without_cleaners(session: &mut Session) -> Result<Scan, Stop> {
    let batches = batches(session);
    let mut rng = session.rng(Purpose::Leaks);
    let tests = followers(session, 0.2);
    // Sweeps left their processes prepared, so other hash seeds come free for a failure that needs one as well.
    let backgrounds = session.backgrounds.iter().map(|conditions| conditions.filter(|it| it.is_read_at_start()));
    let backgrounds: Vec<_> = std::iter::once(Conditions::default()).chain(backgrounds).collect();
    let rounds = if batches.is_empty() { 0 } else { batches.len().max(backgrounds.len()).min(64) };
    let trials = (0..rounds).map(|round| {
        let order = match round {
            0 => tests.iter().rev().copied().collect(),
            _ => orders::shuffled(session.suite, &tests, &mut rng),
        };
        trial(session, &batches[round % batches.len()], order).under(&backgrounds[round % backgrounds.len()])
    });

    let mut left = session.own_part(session.allowance(0.8));
    let mut chosen = Vec::new();
    for trial in trials {
        if left.is_zero() {
            break;
        }
        left = left.saturating_sub(session.cost(&trial));
        chosen.push(trial);
    }
    let untried = batches.iter().skip(chosen.len().max(1)).map(Vec::len).sum();
    session.leave_untried(Dimension::Order, "running the suite after them, though they leave state changed", untried);
    Ok(Scan::of(chosen))
}

/// Where one test cleans up, its neighbours often do too, as through a shared helper. Only the first of them to
/// follow the leaker is exposed, so each gets a turn at being the first.
pub fn straight_after(session: &mut Session) -> Result<Scan, Stop> {
    let leaks =
        session.suite.ids().rev().flat_map(|test| session.habits[test].leaks.iter().map(move |name| (name, test)));
    let first_leakers: HashMap<_, _> = leaks.collect();
    let (mut leakers, mut units) = (BTreeSet::new(), HashSet::new());
    for (cleaner, habits) in all_habits(session).filter(|_| session.tries(Dimension::Order, Cause::Polluted)) {
        for &leaker in habits.cleans.iter().filter_map(|name| first_leakers.get(name)) {
            units.insert(&session.suite.tests[cleaner].unit);
            leakers.insert(leaker);
        }
    }
    let mut tests = orders::sampled(session, session.wanted());
    tests.retain(|&test| {
        units.contains(&session.suite.tests[test].unit)
            && !session.sightings.of(test).any(|it| it.outcome().failed() && it.trial().parallel.is_none())
    });
    // Leaking anew before each test of one process costs a tenth of a trial for each, but is unfair to both. A test
    // that fails there is given a proper trial.
    let (mut left, mut chains) = (session.allowance(1.0) + Duration::from_secs(2), Vec::new());
    let mut left_out = HashSet::new();
    for &leaker in &leakers {
        let cost = |test: TestId| session.durations[leaker] + session.durations[test];
        let others: Vec<_> = tests.iter().copied().filter(|&test| test != leaker).collect();
        let mut chosen = orders::affordable_at(others.clone(), left / (leakers.len() - chains.len()) as u32, cost);
        chosen.sort_unstable();
        left_out.extend(others.into_iter().filter(|test| chosen.binary_search(test).is_err()));
        let chain = Trial::of(chosen.into_iter().flat_map(|test| [leaker, test]));
        left = left.saturating_sub(session.cost(&chain));
        chains.push(chain);
    }
    session.leave_untried(Dimension::Order, AFTER_EACH, left_out.len());
    chains.retain(|chain| !chain.tests.is_empty());
    let runs = session.run(&chains)?;
    let failures = chains.iter().zip(&runs).flat_map(|(chain, run)| {
        let failed = run.results.iter().filter(|result| result.outcome.failed() && result.test != chain.tests[0]);
        failed.map(|result| Trial::of([chain.tests[0], result.test]))
    });
    Ok(Scan::of(failures).rationed(session.allowance(1.0), Dimension::Order, AFTER_EACH))
}

fn all_habits<'s>(session: &'s Session) -> impl Iterator<Item = (TestId, &'s Habits)> {
    let later = session.sightings.runs().flat_map(|run| &run.results);
    let later = later.filter_map(|result| Some((result.test, result.habits.as_deref()?)));
    session.habits.iter().enumerate().chain(later)
}

/// Groups the leakers so that none in a group overwrites what another leaked.
fn batches(session: &Session) -> Vec<Vec<TestId>> {
    let mut batches: Vec<(Vec<TestId>, HashSet<&str>)> = Vec::new();
    if !session.tries(Dimension::Order, Cause::Polluted) {
        return Vec::new();
    }
    let mut crowded_out = Vec::new();
    for test in session.suite.ids().filter(|&test| !session.habits[test].leaks.is_empty()) {
        let leaks = || session.habits[test].leaks.iter().map(String::as_str);
        // A counter or cache that every test touches must not keep a test's own leak out of the first group.
        let with_previous = batches.iter().position(|(tests, _)| {
            session.habits[test].leaks_with_previous && tests.last().is_some_and(|&last| last + 1 == test)
        });
        match with_previous.or_else(|| batches.iter().position(|(_, taken)| leaks().any(|name| !taken.contains(name))))
        {
            Some(place) => {
                batches[place].0.push(test);
                batches[place].1.extend(leaks());
            }
            None if batches.len() < 64 => batches.push((vec![test], leaks().collect())),
            None => crowded_out.push(test),
        }
    }
    let mut batches: Vec<_> = batches.into_iter().map(|(tests, _)| tests).collect();
    batches.extend((!crowded_out.is_empty()).then_some(crowded_out));
    batches
}

fn followers(session: &Session, share: f64) -> Vec<TestId> {
    let tests = orders::sampled(session, session.wanted());
    let mut tests = orders::affordable(session, tests, session.own_part(session.allowance(share)));
    tests.sort_unstable();
    tests
}

/// The leakers, then the other tests, with those that were seen to change the same state at the end.
fn trial(session: &Session, leakers: &[TestId], mut others: Vec<TestId>) -> Trial {
    let leaked: HashSet<_> = leakers.iter().flat_map(|&test| &session.habits[test].leaks).collect();
    let cleaners: HashSet<TestId> = all_habits(session)
        .filter(|(_, habits)| habits.leaks.iter().chain(&habits.cleans).any(|name| leaked.contains(name)))
        .map(|(test, _)| test)
        .collect();
    let leakers_set: HashSet<_> = leakers.iter().collect();
    others.retain(|test| !leakers_set.contains(test));
    others.sort_by_key(|test| cleaners.contains(test));
    Trial::of(others).after(leakers)
}
