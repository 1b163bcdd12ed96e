//! Many seeds for the tests that draw random values.

use std::time::Duration;

use rand::RngExt;

use super::{Scan, orders};
use crate::hunt::session::{Purpose, Session};
use crate::{Cause, Dimension, Probe, Setting, Stop, TestId, Trial};

/// Misses a draw of 1 in 25 about three times in 10,000, and one of 1 in 100 about one time in seven.
const SEEDS: u32 = 200;
const THOROUGH_SEEDS: u32 = 2_000;
const STRETCH: Duration = Duration::from_millis(500);
/// A test that got fewer is reported as untried.
const ENOUGH: u32 = 100;

/// When the user names the tests, seeds are the cheapest thing to try, so they come first.
pub fn for_named_tests(session: &mut Session) -> Result<Scan, Stop> {
    if session.wants_few() { search(session) } else { Ok(Scan::default()) }
}

pub fn for_the_suite(session: &mut Session) -> Result<Scan, Stop> {
    if session.wants_few() { Ok(Scan::default()) } else { search(session) }
}

/// Repeats each test within one process, which is quick but unfair to it. A seed that turns its outcome around
/// is then given a proper trial of its own.
fn search(session: &mut Session) -> Result<Scan, Stop> {
    if !session.tries(Dimension::Seed, Cause::Random) {
        return Ok(Scan::default());
    }
    let first = session.rng(Purpose::Draws).random_range(10_000..90_000);
    let shares = share_out(session);
    let mut stretches = Vec::new();
    for (test, seeds) in shares {
        // Short stretches spread a slow test's seeds over the jobs.
        let stretch = STRETCH.max(session.cost(&Trial::of([test])) * 4);
        let step = (stretch.div_duration_f64(session.durations[test]) as u32).clamp(10, THOROUGH_SEEDS);
        stretches.extend((0..seeds).step_by(step as usize).map(|done| (test, first + done, step.min(seeds - done))));
    }
    let repeated = |&(test, first, seeds): &(TestId, u32, u32)| {
        let trial = Trial::of(vec![test; seeds as usize]).under(&[Setting::RandomSeed(first)]);
        Trial { probe: Probe::Reseed, ends_at_failure: true, ..trial }
    };
    let runs = session.run(&stretches.iter().map(repeated).collect::<Vec<_>>())?;

    let mut trials = Vec::new();
    let mut unrepeatable = Vec::new();
    for ((test, first, seeds), run) in stretches.into_iter().zip(runs) {
        if session.sightings.of(test).any(|seen| seen.outcome().failed() && seen.trial().tests == [test]) {
            continue;
        }
        let with_seed = move |nth: u32| Trial::of([test]).under(&[Setting::RandomSeed(first + nth)]);
        let Some(nth) = run.results.iter().position(|result| result.outcome.failed()) else {
            // The repeats end early if a cache or a wide fixture keeps the first draw.
            unrepeatable.push((run.results.len() as u32..seeds).map(with_seed));
            continue;
        };
        let trial = with_seed(nth as u32);
        let run = session.run_solo(&trial)?;
        if !run.outcome(test).failed() {
            unrepeatable.push((nth as u32 + 1..seeds).map(with_seed));
        }
        session.record(trial, run);
    }
    // A test that cannot draw twice in one process needs a process for each seed. They take turns.
    while !unrepeatable.is_empty() {
        unrepeatable.retain_mut(|seeds| seeds.next().map(|trial| trials.push(trial)).is_some());
    }
    Ok(Scan::of(trials).rationed(session.allowance(1.0), Dimension::Seed, "all of its random seeds"))
}

/// Shares the allowance equally, passing what the quick tests do not need on to the slower ones.
fn share_out(session: &mut Session) -> Vec<(TestId, u32)> {
    let most = if session.options.thorough || session.wants_few() { THOROUGH_SEEDS } else { SEEDS };
    let mut left = session.allowance(if session.wants_few() { 2.0 } else { 1.0 });
    let drawing = orders::by_worth(session, session.wanted_with(|habits| habits.draws));
    // Setting a trial up must not take more than the seeds do.
    let mut tests =
        orders::affordable_at(drawing.clone(), left, |test| session.cost(&Trial::of([test])) + session.overhead() * 3);
    tests.sort_by_key(|&test| session.durations[test]);

    let mut shares = Vec::new();
    for (done, &test) in tests.iter().enumerate() {
        let share = (left / (tests.len() - done) as u32).saturating_sub(session.overhead());
        let seeds = (share.div_duration_f64(session.durations[test]) as u32).clamp(1, most);
        left = left.saturating_sub(session.overhead() + session.durations[test] * seeds);
        shares.push((test, seeds));
    }
    let served = shares.iter().filter(|(_, seeds)| *seeds >= ENOUGH).count();
    session.leave_untried(Dimension::Seed, "100 random seeds", drawing.len() - served);
    shares
}
