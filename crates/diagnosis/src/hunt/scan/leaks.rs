//! The suite after the tests that leave state changed. This finds the victims that reordering misses, because a
//! test that cleans up usually gets in between.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use super::orders;
use super::step::Step;
use crate::hunt::allowance::Allowance;
use crate::hunt::session::{Purpose, Session};
use crate::hunt::variables;
use crate::{Cause, Conditions, Dimension, Observations, Probe, TestId, Trial};

const AFTER_EACH: &str = "running straight after each leaker";
const MOST_BATCHES: usize = 64;

/// This run is watched too: a cleaner shows itself only when there is something to clean.
pub async fn after_leakers(step: Step<'_, '_>) {
    let session = step.session;
    if let Some(first) = batches(session).first() {
        step.record(trial(session, first, followers(session, Allowance::AfterLeakers)).probing(Probe::Watch)).await;
    }
}

pub async fn without_cleaners(step: Step<'_, '_>) {
    let session = step.session;
    let (batches, tests) = (batches(session), followers(session, Allowance::LeakerRoundSample));
    let mut rng = session.rng(Purpose::Leaks);
    // Sweeps leave their processes prepared, so other hash seeds come free for a failure that needs one as well.
    let swept = variables::for_sweeps(session).into_iter().map(|it| it.at_start()).filter(|it| !it.is_empty());
    let whole = match orders::is_quick(session) {
        _ if session.options.is_change => 0,
        true => usize::MAX,
        false => session.effort.whole_sweeps,
    };
    let backgrounds: Vec<_> = std::iter::once(Conditions::default()).chain(swept.take(whole)).collect();
    let rounds = if batches.is_empty() { 0 } else { batches.len().max(backgrounds.len()) };
    let allowance = session.own_part(Allowance::LeakerRounds);
    let mut planned = Duration::ZERO;
    // The few tests of a change have met the first batch, and their order matters little.
    let trials = (usize::from(session.options.is_change)..rounds).map_while(|round| {
        let order = match round {
            0 => tests.iter().rev().copied().collect(),
            _ => orders::shuffled(session.suite, &tests, &mut rng),
        };
        let trial =
            trial(session, &batches[round % batches.len()], order).under(&backgrounds[round % backgrounds.len()]);
        let fits = planned < allowance;
        planned += session.cost(&trial);
        fits.then_some(trial)
    });
    let trials: Vec<_> = trials.collect();
    let count = trials.len();
    let left = step.ration(allowance, session.options.jobs, trials, async |trial| step.record(trial).await).await;
    let untried =
        batches.iter().skip((count - left.len() + usize::from(session.options.is_change)).max(1)).map(Vec::len).sum();
    session.leave_untried(Dimension::Order, "running the suite after them, though they leave state changed", untried);
}

/// Where one test cleans up, its neighbours often do too, as through a shared helper. Only the first of them to
/// follow the leaker is exposed, so each gets a turn at being the first.
pub async fn straight_after(step: Step<'_, '_>) {
    let session = step.session;
    if !session.tries(Dimension::Order, Cause::Polluted) {
        return;
    }
    let (leakers, units) = cleaned_leakers(session);
    let mut tests = orders::sampled(session, session.judged.clone());
    tests.retain(|&test| {
        units.contains(&session.suite.tests[test].unit)
            && !session.results.failures(test).any(|result| result.trial().parallel.is_none())
    });
    // Leaking anew before each test of one process costs a tenth of a trial for each, but is unfair to both. A test
    // that fails there is given a proper trial.
    let allowance = session.allowance(Allowance::StraightAfter);
    let (mut left, mut chains, mut left_out) = (allowance, Vec::new(), HashSet::new());
    for &leaker in &leakers {
        let cost = |test: TestId| session.duration(leaker) + session.duration(test);
        let others: Vec<_> = tests.iter().copied().filter(|&test| test != leaker).collect();
        let mut chosen = orders::affordable_at(others.clone(), left / (leakers.len() - chains.len()) as u32, cost);
        chosen.sort_unstable();
        left_out.extend(others.into_iter().filter(|test| chosen.binary_search(test).is_err()));
        let chain = Trial::of(chosen.into_iter().flat_map(|test| [leaker, test]));
        left = left.saturating_sub(cost_of_tests(session, &chain));
        chains.push(chain);
    }
    chains.retain(|chain| !chain.tests.is_empty());
    let pairs = RefCell::new(Vec::new());
    let run_chain = async |chain: Trial| {
        let (run, leaker) = (step.run(&chain).await, chain.tests[0]);
        let failed = run.results.iter().filter(|result| result.outcome.failed() && result.test != leaker);
        pairs.borrow_mut().extend(failed.map(|result| Trial::of([leaker, result.test])));
        step.charge(&run)
    };
    let not_run = step.ration(allowance, session.options.jobs, chains, run_chain).await;
    left_out.extend(not_run.iter().flat_map(|chain| chain.tests.iter().skip(1).step_by(2)));
    session.leave_untried(Dimension::Order, AFTER_EACH, left_out.len());
    step.record_within(allowance, session.options.jobs, pairs.take(), (Dimension::Order, "a trial after their leaker"))
        .await
}

fn cost_of_tests(session: &Session, trial: &Trial) -> Duration {
    trial.tests.iter().map(|&test| session.duration(test)).sum()
}

/// The first leaker of each thing that a test was seen to clean up, and the units of those cleaners.
fn cleaned_leakers<'a>(session: &Session<'a>) -> (BTreeSet<TestId>, HashSet<&'a String>) {
    let mut first_leakers = HashMap::new();
    for test in session.suite.ids().rev() {
        first_leakers.extend(session.observed(test).leaks.iter().map(|name| (name.clone(), test)));
    }
    let (mut leakers, mut units) = (BTreeSet::new(), HashSet::new());
    each_observation(session, |cleaner, seen| {
        for &leaker in seen.cleans.iter().filter_map(|name| first_leakers.get(name)) {
            units.insert(&session.suite.tests[cleaner].unit);
            leakers.insert(leaker);
        }
    });
    (leakers, units)
}

/// The tests that were seen to change any of this state.
pub fn changers(session: &Session, names: &HashSet<String>) -> HashSet<TestId> {
    let mut changers = HashSet::new();
    each_observation(session, |test, seen| {
        changers.extend(seen.leaks.iter().chain(&seen.cleans).any(|name| names.contains(name)).then_some(test))
    });
    changers
}

pub fn each_observation(session: &Session, mut visit: impl FnMut(TestId, &Observations)) {
    session.suite.ids().for_each(|test| visit(test, &session.observed(test)));
    for scan in session.results.scans().iter().filter(|scan| scan.trial.probe == Probe::Watch) {
        let later = scan.run.results.iter().filter_map(|result| Some((result.test, result.observations.as_deref()?)));
        later.for_each(|(test, seen)| visit(test, seen));
    }
}

/// Groups the leakers so that none in a group overwrites what another leaked.
fn batches(session: &Session) -> Vec<Vec<TestId>> {
    let (mut batches, mut crowded_out) = (Vec::<(Vec<TestId>, HashSet<String>)>::new(), Vec::new());
    for test in session.suite.ids().filter(|_| session.tries(Dimension::Order, Cause::Polluted)) {
        let seen = session.observed(test);
        let follows = |tests: &[TestId]| seen.leaks_with_previous && tests.last().is_some_and(|&last| last + 1 == test);
        // A counter or cache that every test touches must not keep a test's own leak out of the first group.
        let with_room = || batches.iter().position(|(_, taken)| seen.leaks.iter().any(|name| !taken.contains(name)));
        match batches.iter().position(|(tests, _)| follows(tests)).or_else(with_room) {
            _ if seen.leaks.is_empty() => {}
            Some(place) => {
                batches[place].0.push(test);
                batches[place].1.extend(seen.leaks.iter().cloned());
            }
            None if batches.len() < MOST_BATCHES => batches.push((vec![test], seen.leaks.iter().cloned().collect())),
            None => crowded_out.push(test),
        }
    }
    batches.into_iter().map(|(tests, _)| tests).chain((!crowded_out.is_empty()).then_some(crowded_out)).collect()
}

pub fn followers(session: &Session, allowance: Allowance) -> Vec<TestId> {
    let tests = orders::sampled(session, session.judged.clone());
    let mut tests = orders::affordable(session, tests, session.own_part(allowance));
    tests.sort_unstable();
    tests
}

/// The leakers, then the other tests, with those that were seen to change the same state at the end.
pub fn trial(session: &Session, leakers: &[TestId], mut others: Vec<TestId>) -> Trial {
    let leaked: HashSet<_> = leakers.iter().flat_map(|&test| session.observed(test).leaks.clone()).collect();
    let cleaners = changers(session, &leaked);
    let leakers_set: HashSet<_> = leakers.iter().collect();
    others.retain(|test| !leakers_set.contains(test));
    others.sort_by_key(|test| cleaners.contains(test));
    Trial::of(others).after(leakers)
}
