//! The first run of a suite, when nothing is known about how long its tests take.

use std::time::Duration;

use futures::future::join_all;

use super::{Lab, Queue, Work};
use crate::{Probe, Run, Suite, TestResult, TimeoutPolicy, Trial};

/// Runs a test alone this often with a short time-out, in case it hangs only sometimes or after other tests.
const QUICK_TRIES: usize = 4;

/// Runs the tests once and watches them. A test that runs out of time is tried alone with more: if it is merely
/// slow, its result is replaced. A hang that remains has the duration of a run that did end, or none.
pub fn first_run(lab: &mut dyn Lab, suite: &Suite, trial: &Trial) -> Run {
    let queue = Queue::new(lab);
    queue.drive(watch(&queue, suite, trial), || {}).unwrap_or_default()
}

pub async fn watch(queue: &Queue<'_>, suite: &Suite, trial: &Trial) -> Run {
    let watched = Trial { probe: Probe::Watch, timeout: TimeoutPolicy::First, ..trial.clone() };
    let parts = suite.split(&watched).into_iter().map(|part| queue.ask(Work::Trial(part), 0));
    let mut run = Run::joined(join_all(parts).await.into_iter().map(|answer| answer.run));
    for result in run.results.iter_mut().filter(|result| result.outcome.hung()) {
        match finish_alone(queue, &Trial { tests: vec![result.test], exclusive: true, ..trial.clone() }).await {
            Some(alone) if alone.duration * 5 > result.duration => {
                (result.outcome, result.duration) = (alone.outcome, alone.duration)
            }
            Some(alone) => result.duration = alone.duration,
            None => result.duration = Duration::ZERO,
        }
    }
    run
}

async fn finish_alone(queue: &Queue<'_>, trial: &Trial) -> Option<TestResult> {
    for timeout in [TimeoutPolicy::Usual; QUICK_TRIES].into_iter().chain([TimeoutPolicy::Full]) {
        let mut run = queue.ask(Work::Trial(Trial { timeout, ..trial.clone() }), 0).await.run;
        if let Some(result) = run.results.pop().filter(|result| !result.outcome.hung()) {
            return Some(result);
        }
    }
    None
}
