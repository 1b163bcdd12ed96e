//! Extra trials for the few tests that were seen to do what calls for them.

use super::orders;
use super::step::Step;
use crate::hunt::allowance::Allowance;
use crate::{Cause, Dimension, Setting, Trial};

/// The most that a test's threads are held back. A busy CI machine stalls a thread this long.
const THREAD_DELAY: u32 = 250;

/// Runs the tests that write files again, on what they left.
pub async fn second_runs(step: Step<'_, '_>) {
    let session = step.session;
    let left_files = session.results.scans().first().is_some_and(|baseline| !baseline.run.files_left.is_empty());
    if !left_files || !session.tries(Dimension::Files, Cause::Leftover) {
        return;
    }
    let may_write = session.judged_with(|seen| seen.writes_files || !session.suite.capabilities.observes);
    let writers = orders::by_worth(session, may_write);
    let mut chosen = orders::affordable(session, writers.clone(), session.allowance(Allowance::SecondRuns));
    session.leave_untried(Dimension::Files, "a second run", writers.len() - chosen.len());
    chosen.sort_unstable();
    if !chosen.is_empty() {
        step.record(Trial { earlier: chosen.clone(), ..Trial::of(chosen) }).await;
    }
}

pub async fn late_threads(step: Step<'_, '_>) {
    let session = step.session;
    if !session.tries(Dimension::Timing, Cause::Timing) {
        return;
    }
    let tests = orders::by_worth(session, session.judged_with(|seen| seen.uses_threads));
    let delays = [Setting::StartDelay(THREAD_DELAY), Setting::WakeDelay(THREAD_DELAY)];
    let trials = tests.into_iter().flat_map(|test| delays.clone().map(|delay| Trial::of([test]).under(&[delay])));
    // The other jobs keep the cores busy meanwhile.
    let (allowance, width) = (session.allowance(Allowance::LateThreads), session.options.jobs.div_ceil(2));
    step.record_within(allowance, width, trials, (Dimension::Timing, "late threads")).await
}

/// Finds a test that needs any one of many others before it, which few orders would show.
pub async fn each_alone(step: Step<'_, '_>) {
    let session = step.session;
    if !session.tries(Dimension::Order, Cause::NeedsSetup) {
        return;
    }
    let mut tests = session.judged.clone();
    tests.retain(|&test| session.results.tally(test).runs > 0 && session.results.tally(test).failures == 0);
    let trials = orders::sampled(session, tests).into_iter().map(|test| Trial::of([test]));
    let allowance = session.own_part(Allowance::Alone);
    step.record_within(allowance, session.options.jobs, trials, (Dimension::Order, "running alone")).await
}
