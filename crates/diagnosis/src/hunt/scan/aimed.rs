//! Extra trials for the few tests whose habits call for them.

use std::time::Duration;

use super::{Scan, orders};
use crate::hunt::session::Session;
use crate::{Cause, Dimension, Setting, Stop, Trial};

/// The most that a test's threads are held back. A busy CI machine stalls a thread this long.
const THREAD_DELAY: u32 = 250;

/// Runs the tests that write files again, on what they left.
pub fn second_runs(session: &mut Session) -> Result<Scan, Stop> {
    let left_files = session.sightings.baseline().is_some_and(|run| !run.files_left.is_empty());
    if !left_files || !session.tries(Dimension::Files, Cause::Leftover) {
        return Ok(Scan::default());
    }
    let watchable = session.suite.watchable;
    let writers = orders::by_worth(session, session.wanted_with(|habits| habits.writes_files || !watchable));
    let mut chosen = orders::affordable(session, writers.clone(), session.allowance(0.4));
    session.leave_untried(Dimension::Files, "a second run", writers.len() - chosen.len());
    chosen.sort_unstable();
    Ok(Scan::of((!chosen.is_empty()).then(|| Trial { earlier: chosen.clone(), ..Trial::of(chosen) })))
}

pub fn late_threads(session: &mut Session) -> Result<Scan, Stop> {
    if !session.tries(Dimension::Timing, Cause::Timing) {
        return Ok(Scan::default());
    }
    let tests = orders::by_worth(session, session.wanted_with(|habits| habits.uses_threads));
    let delays = [Setting::StartDelay(THREAD_DELAY), Setting::WakeDelay(THREAD_DELAY)];
    let trials = tests.into_iter().flat_map(|test| delays.clone().map(|delay| Trial::of([test]).under(&[delay])));
    Ok(Scan::of(trials).rationed(session.allowance(0.5) + Duration::from_secs(2), Dimension::Timing, "late threads"))
}

/// Finds a test that needs any one of many others before it, which few orders would show.
pub fn each_alone(session: &mut Session) -> Result<Scan, Stop> {
    if !session.tries(Dimension::Order, Cause::NeedsSetup) {
        return Ok(Scan::default());
    }
    let mut tests = session.wanted();
    tests.retain(|&test| session.sightings.tally(test).runs > 0 && session.sightings.tally(test).failures == 0);
    let trials = orders::sampled(session, tests).into_iter().map(|test| Trial::of([test]));
    Ok(Scan::of(trials).rationed(session.own_part(session.allowance(0.5)), Dimension::Order, "running alone"))
}
