//! The first run of a suite, when nothing is known about how long its tests take.

use std::time::Duration;

use crate::{Lab, Patience, Probe, Run, TestResult, Trial};

/// Runs a test alone this often with little patience, in case it hangs only sometimes or after other tests.
const QUICK_TRIES: usize = 4;

/// Runs the tests once and watches them. A test that runs out of time is tried alone with more: if it is merely
/// slow, its result is replaced. A hang that remains has the duration of a run that did end, or none.
pub fn first_run(lab: &mut dyn Lab, trial: &Trial) -> Run {
    let watched = Trial { probe: Probe::Watch, patience: Patience::First, ..trial.clone() };
    let mut run = lab.run(&[watched]).remove(0);
    for result in run.results.iter_mut().filter(|result| result.outcome.hung()) {
        match finish_alone(lab, &Trial { tests: vec![result.test], ..trial.clone() }) {
            Some(alone) if alone.duration * 5 > result.duration => {
                (result.outcome, result.duration) = (alone.outcome, alone.duration)
            }
            Some(alone) => result.duration = alone.duration,
            None => result.duration = Duration::ZERO,
        }
    }
    run
}

fn finish_alone(lab: &mut dyn Lab, trial: &Trial) -> Option<TestResult> {
    let mut patience = [Patience::Usual; QUICK_TRIES].into_iter().chain([Patience::Full]);
    patience.find_map(|patience| {
        lab.run(&[Trial { patience, ..trial.clone() }]).remove(0).results.pop().filter(|it| !it.outcome.hung())
    })
}
