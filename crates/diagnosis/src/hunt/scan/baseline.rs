//! The first run: pinned, watched, and with nothing beside it.

use std::time::Duration;

use super::orders;
use super::step::Step;
use crate::hunt::session::Session;
use crate::hunt::variables;
use crate::lab::watch;
use crate::{Cause, Dimension, Event, Observations, Probe, TestId, TestResult, Trial};

const CHECKPOINTS: usize = 32;
/// For a test to be worth running at each of them.
const QUICK: Duration = Duration::from_millis(100);

/// Learns how long each test takes and what it does.
pub async fn baseline(session: &Session<'_>) {
    // A shard sees the tests after its own in the reversed sweep. Without that, one of them may still clash with it.
    let needs_all =
        !session.tries(Dimension::Order, Cause::Polluted) && session.tries(Dimension::Parallel, Cause::Parallel);
    let order = if needs_all { session.suite.ids().collect() } else { orders::up_to_own(session, session.suite.ids()) };
    let mut order = orders::judged_last(session, order);
    if session.options.is_change {
        order.sort_by_key(|&test| !session.is_judged(test));
    }
    let trial = with_checkpoints(session, order).await;
    let trial = Trial { fresh: session.forks != session.suite.capabilities.forks, ..trial };
    let mut expected = variables::for_sweeps(session);
    if session.effort.ends_when_explained {
        expected.truncate(session.options.jobs);
    } else {
        // The first sweep finds the most. The last are the shortest, so starting up is most of what they cost.
        expected[1..].reverse();
    }
    session.queue.lab().announce(Event::BaselineBegan { tests: trial.tests.len() });
    session.queue.lab().expect(expected);
    let run = watch(&session.queue, session.suite, &trial).await;
    let took = session.suite.start_up + run.results.iter().map(|result| result.duration).sum::<Duration>();
    session.record(trial, run);
    session.queue.go_on().await;
    session.queue.lab().announce(Event::BaselineEnded { failed: session.candidates().len(), took });
}

/// When one test is judged, runs it again and again along the way. Its first failure then points at a short stretch
/// of the suite, and the rest may never have to run.
async fn with_checkpoints(session: &Session<'_>, order: Vec<TestId>) -> Trial {
    let is_worth_it = session.effort.ends_when_explained && order.len() >= 10 * CHECKPOINTS;
    let (&[test], true) = (&session.judged[..], is_worth_it && session.suite.capabilities.repeats) else {
        return Trial::of(order);
    };
    let is_harmless = |result: &TestResult| {
        let keeps_to_itself = |it: &Observations| it.leaks.is_empty() && !it.writes_files && !it.uses_service;
        result.outcome.passed() && result.duration < QUICK && result.observations.as_deref().is_none_or(keeps_to_itself)
    };
    let twice = Trial { probe: Probe::Watch, ends_at_failure: true, ..Trial::of([test, test]) };
    if !session.run(&twice).await.results.iter().all(is_harmless) {
        return Trial::of(order);
    }
    let others = &order[..order.len() - 1];
    let stretches: Vec<_> = std::iter::once(&[][..]).chain(others.chunks(others.len().div_ceil(CHECKPOINTS))).collect();
    Trial { ends_at_failure: true, ..Trial::of([test]).checking_after(&stretches) }
}

/// The whole suite after all, if the baseline ended at a failure that could not be explained.
pub async fn rest(step: Step<'_, '_>) {
    let session = step.session;
    if session.suite.capabilities.repeats && session.suspects.clone().any(|test| !session.results.has_run(test)) {
        step.record(Trial::of(orders::judged_last(session, session.suspects.clone().collect())).probing(Probe::Watch))
            .await;
    }
}

/// Whether one of the suspects keeps failing in a fork and passing in a fresh process.
pub async fn forks_disagree(session: &Session<'_>, mut suspects: Vec<TestId>) -> bool {
    suspects.retain(|&test| session.results.of(test).all(|result| !result.outcome().hung()));
    for _ in 0..4 {
        let trial = Trial::of(suspects.clone());
        for (trial, should_fail) in [(trial.clone(), true), (trial.afresh(), false)] {
            if suspects.is_empty() {
                return false;
            }
            let run = session.run(&trial).await;
            suspects.retain(|&test| run.outcome(test).failed() == should_fail);
        }
    }
    !suspects.is_empty()
}
