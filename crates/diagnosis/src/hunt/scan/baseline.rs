//! The first run: pinned, watched, and with nothing beside it.

use std::time::Duration;

use super::{Scan, orders, sweeps};
use crate::hunt::session::Session;
use crate::{Cause, Dimension, Habits, Probe, Stage, Stop, TestId, TestResult, Trial, first_run};

const CHECKPOINTS: usize = 32;
/// For a test to be worth running at each of them.
const QUICK: Duration = Duration::from_millis(100);

/// Learns each test's duration and habits.
pub fn baseline(session: &mut Session) -> Result<(), Stop> {
    // A shard sees the tests after its own in the reversed sweep. Without that, one of them may still clash with it.
    let needs_all =
        !session.tries(Dimension::Order, Cause::Polluted) && session.tries(Dimension::Parallel, Cause::Parallel);
    let order = if needs_all { session.suite.ids().collect() } else { orders::up_to_own(session, session.suite.ids()) };
    let order = orders::wanted_last(session, order);
    let trial = Trial { fresh: session.avoids_forks, ..with_checkpoints(session, order)? };
    session.lab.announce(Stage::Baseline { tests: trial.tests.len() });
    let mut expected = sweeps::conditions(session);
    if session.wants_few() {
        expected.truncate(session.options.jobs);
    } else {
        // The last sweeps are the shortest, so starting up is most of what they cost.
        expected.reverse();
    }
    session.lab.expect(expected);
    let run = first_run(session.lab, &trial);
    let took = session.suite.start_up + run.results.iter().map(|result| result.duration).sum::<Duration>();
    session.record(trial, run);
    session.lab.stopped().map_or(Ok(()), Err)?;

    let sweeps: Duration = sweeps::plan(session).iter().map(|trial| session.suite.start_up + session.cost(trial)).sum();
    let expected = (sweeps + session.allowance(1.5)) / session.options.jobs.clamp(1, 8) as u32;
    session.lab.announce(Stage::Planned { failed: session.candidates().len(), took, expected });
    Ok(())
}

/// When one test is wanted, runs it again and again along the way. Its first failure then points at a short stretch
/// of the suite, and the rest may never have to run.
fn with_checkpoints(session: &mut Session, order: Vec<TestId>) -> Result<Trial, Stop> {
    let (&[test], true) = (&session.wanted()[..], session.wants_few() && session.suite.watchable) else {
        return Ok(Trial::of(order));
    };
    if order.len() < 10 * CHECKPOINTS {
        return Ok(Trial::of(order));
    }
    let is_harmless = |result: &TestResult| {
        let keeps_to_itself = |it: &Habits| it.leaks.is_empty() && !it.writes_files && !it.uses_service;
        result.outcome.passed() && result.duration < QUICK && result.habits.as_deref().is_none_or(keeps_to_itself)
    };
    let twice = Trial { probe: Probe::Watch, ends_at_failure: true, ..Trial::of([test, test]) };
    if !session.run_solo(&twice)?.results.iter().all(is_harmless) {
        return Ok(Trial::of(order));
    }
    let others = &order[..order.len() - 1];
    let stretches: Vec<_> = std::iter::once(&[][..]).chain(others.chunks(others.len().div_ceil(CHECKPOINTS))).collect();
    Ok(Trial { ends_at_failure: true, ..Trial::of([test]).checking_after(&stretches) })
}

/// The whole suite after all, if the baseline ended at a failure that could not be explained.
pub fn rest(session: &mut Session) -> Result<Scan, Stop> {
    let ended_early = session.wants_few() && session.own().any(|test| !session.sightings.has_run(test));
    let whole = || Trial::of(orders::wanted_last(session, session.own().collect())).probing(Probe::Watch);
    Ok(Scan::of((ended_early && session.suite.watchable).then(whole)))
}

/// Whether one of the suspects keeps failing in a fork and passing in a fresh process.
pub fn forks_disagree(session: &mut Session, mut suspects: Vec<TestId>) -> Result<bool, Stop> {
    suspects.retain(|&test| session.sightings.of(test).all(|sighting| !sighting.outcome().hung()));
    for _ in 0..4 {
        let trial = Trial::of(suspects.clone());
        for (trial, should_fail) in [(trial.clone(), true), (trial.afresh(), false)] {
            if suspects.is_empty() {
                return Ok(false);
            }
            let run = session.run_solo(&trial)?;
            suspects.retain(|&test| run.outcome(test).failed() == should_fail);
        }
    }
    Ok(!suspects.is_empty())
}
