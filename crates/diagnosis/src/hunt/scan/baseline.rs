//! The first run: pinned, watched, and with nothing beside it.

use std::time::Duration;

use super::{orders, sweeps};
use crate::hunt::session::Session;
use crate::hunt::sightings::Sightings;
use crate::{Stage, Stop, Trial, first_run};

/// Learns each test's duration and habits.
pub fn baseline(session: &mut Session) -> Result<(), Stop> {
    run(session)?;
    if session.suite.forks && forks_disagree(session)? {
        session.avoids_forks = true;
        session.sightings = Sightings::new(session.suite.tests.len());
        run(session)?;
    }
    let sweeps: Duration = sweeps::plan(session).iter().map(|trial| session.suite.start_up + session.cost(trial)).sum();
    let expected = (sweeps + session.allowance(1.5)) / session.options.jobs.clamp(1, 8) as u32;
    session.lab.announce(Stage::Planned { failed: session.candidates().len(), took: session.plain_run(), expected });
    Ok(())
}

fn run(session: &mut Session) -> Result<(), Stop> {
    let order = orders::wanted_last(session, session.suite.ids().collect());
    let trial = Trial { fresh: session.avoids_forks, ..Trial::of(order) };
    session.lab.announce(Stage::Baseline { tests: trial.tests.len() });
    let mut run = first_run(session.lab, &trial);
    for result in &mut run.results {
        session.durations[result.test] = result.duration;
        session.habits[result.test] = result.habits.take().map_or_else(Default::default, |habits| *habits);
    }
    session.sightings.record(trial, run);
    session.lab.stopped().map_or(Ok(()), Err)
}

/// Whether some test keeps failing in a fork and passing in a fresh process.
fn forks_disagree(session: &mut Session) -> Result<bool, Stop> {
    let mut suspects = session.candidates();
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
