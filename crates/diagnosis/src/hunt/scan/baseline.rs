//! The first run: pinned, watched, and with nothing beside it.

use std::time::Duration;

use super::{orders, sweeps};
use crate::hunt::session::Session;
use crate::{Cause, Dimension, Stage, Stop, TestId, Trial, first_run};

/// Learns each test's duration and habits.
pub fn baseline(session: &mut Session) -> Result<(), Stop> {
    // A shard sees the tests after its own in the reversed sweep. Without that, one of them may still clash with it.
    let needs_all =
        !session.tries(Dimension::Order, Cause::Polluted) && session.tries(Dimension::Parallel, Cause::Parallel);
    let order = if needs_all { session.suite.ids().collect() } else { orders::up_to_own(session, session.suite.ids()) };
    let order = orders::wanted_last(session, order);
    let trial = Trial { fresh: session.avoids_forks, ..Trial::of(order) };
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
