//! Extra trials for the few tests that were seen to do what calls for them.

use std::time::Duration;

use super::orders;
use super::step::Step;
use crate::hunt::allowance::Allowance;
use crate::hunt::variables::{self, tried};
use crate::{Cause, Dimension, Setting, Trial};

const TURNS: Duration = Duration::from_millis(10);
const RACE_RUNS: u32 = 20;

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

/// A thread that a test leaves asleep wakes in whichever later test is running then.
pub async fn left_threads(step: Step<'_, '_>) {
    let session = step.session;
    let leavers: Vec<_> = session.suite.ids().filter(|&test| session.observed(test).leaves_thread).collect();
    if leavers.is_empty() || !session.tries(Dimension::Timing, Cause::Timing) {
        return;
    }
    let allowance = session.own_part(Allowance::LeftThreads);
    let mut leavers = orders::affordable(session, orders::sampled(session, leavers), allowance / 2);
    let mut others = orders::sampled(session, session.judged.clone());
    others.retain(|test| !leavers.contains(test));
    // The threads get a turn before each line of a test.
    let mut tests = orders::affordable_at(others.clone(), allowance, |test| session.duration(test) + TURNS);
    session.leave_untried(Dimension::Timing, "left-over threads", others.len() - tests.len());
    tests.sort_unstable();
    leavers.sort_unstable();
    // They may also trip over each other's threads.
    let among_themselves = (leavers.len() > 1).then(|| leavers.iter().copied().rev().collect());
    for order in [[leavers.clone(), tests].concat()].into_iter().chain(among_themselves).filter(|it| it.len() > 1) {
        step.record(Trial::of(order).under(&[Setting::LeftThreads(true)])).await;
    }
}

/// Quick tests that may run at the same time seldom do, and then the race detector sees no race between them either.
pub async fn lockstep(step: Step<'_, '_>) {
    let session = step.session;
    let tests: Vec<_> = session.suite.ids().filter(|&test| session.observed(test).is_parallel).collect();
    let settings = variables::lockstep(session);
    let Some(first) = settings.first().filter(|_| tests.len() > 1) else { return };
    // A culprit is looked for among the tests before its victim, whichever of them has to lead.
    let orders = [Trial::of(tests.clone()), Trial::of(tests.into_iter().rev())];
    let mut trials: Vec<_> = orders.iter().flat_map(|order| settings.chunks(1).map(|it| order.under(it))).collect();
    for race in tried(session, [Setting::Race]) {
        trials.extend(orders.iter().map(|order| order.under(&[first.clone(), race.clone()])));
    }
    step.ration(session.allowance(Allowance::Lockstep), 1, trials, async |trial| step.record(trial).await).await;
}

/// The race detector sees only the races that one schedule brings about.
pub async fn more_race_runs(step: Step<'_, '_>) {
    let session = step.session;
    if !session.tries(Dimension::Parallel, Cause::Race) {
        return;
    }
    let is_watched = !session.suite.ruled_out.contains(&Cause::Timing);
    let tests = orders::by_worth(session, session.judged_with(|seen| seen.uses_threads || !is_watched));
    let allowance = session.allowance(Allowance::RaceRuns);
    let mut tests = orders::affordable(session, tests, allowance / RACE_RUNS / 2);
    tests.sort_unstable();
    let runs = (0..RACE_RUNS).filter(|_| !tests.is_empty()).map(|_| Trial::of(tests.clone()).under(&[Setting::Race]));
    step.ration(allowance, 1, runs, async |trial| step.record(trial).await).await;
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
