//! What the engine has learnt about each test: what it costs, how long to wait for it, and what it must not run beside.

use std::time::Duration;

use flakelab_diagnosis::{Cost, Costs, Probe, Run, Setting, Suite, TestId, TimeoutPolicy, Trial};
use parking_lot::RwLock;

use super::Limits;

/// On top of a multiple of a test's usual time: before it has ever hung, once it has, and to accuse it.
const MARGIN: Duration = Duration::from_secs(2);
const MARGIN_ONCE_HUNG: Duration = Duration::from_millis(400);
const MARGIN_TO_ACCUSE: Duration = Duration::from_secs(5);

pub struct TestStats {
    pub start_up: Duration,
    learnt: RwLock<Learnt>,
}

struct Learnt {
    costs: Costs,
    tests: Vec<Known>,
    /// Alone, any test may have to build the fixtures that the slowest few built for everyone.
    shared_set_up: Duration,
}

#[derive(Clone, Copy, Default)]
struct Known {
    longest: Duration,
    has_hung: bool,
    uses_service: bool,
    reaches_outside: bool,
}

impl TestStats {
    pub(super) fn new(suite: &Suite) -> Self {
        let (costs, tests) = (Costs::new(suite, suite.capabilities.forks), vec![Known::default(); suite.tests.len()]);
        Self { start_up: suite.start_up, learnt: Learnt { costs, tests, shared_set_up: Duration::ZERO }.into() }
    }

    pub(super) fn learn(&self, trial: &Trial, run: &Run) {
        let meets_new_tests = self.meets_new_tests(trial);
        let learnt = &mut *self.learnt.write();
        learnt.costs.learn(trial, run);
        for result in &run.results {
            let known = &mut learnt.tests[result.test];
            known.has_hung |= result.outcome.hung();
            if !result.outcome.hung() {
                known.longest = known.longest.max(result.duration);
            }
            if let Some(seen) = &result.observations {
                known.uses_service |= seen.uses_service;
                known.reaches_outside |= seen.reaches_outside;
            }
        }
        if meets_new_tests && trial.tests.len() > 1
            || matches!(trial.timeout, TimeoutPolicy::First | TimeoutPolicy::Full)
        {
            let mut durations: Vec<_> = learnt.tests.iter().map(|known| known.longest).collect();
            durations.sort_unstable();
            learnt.shared_set_up = durations.iter().rev().take(3).sum();
        }
    }

    fn known(&self, test: TestId) -> Known {
        self.learnt.read().tests[test]
    }

    /// Whether the trial is the first to watch some test, which might do anything.
    pub(super) fn meets_new_tests(&self, trial: &Trial) -> bool {
        trial.probe == Probe::Watch && trial.involved().any(|&test| !self.learnt.read().costs.has_run(test))
    }

    /// The longest that the test has taken without hanging.
    pub fn duration(&self, test: TestId) -> Duration {
        self.known(test).longest
    }

    /// Of preparing a process for the trial, and of running it.
    pub(super) fn costs(&self, trial: &Trial) -> (Cost, Cost) {
        let costs = &self.learnt.read().costs;
        (costs.preparing(trial), costs.running(trial))
    }

    pub(super) fn early_fixtures(&self, trial: &Trial) -> Vec<String> {
        self.learnt.read().costs.early_fixtures(trial).to_vec()
    }

    pub fn uses_service(&self, trial: &Trial) -> bool {
        trial.involved().any(|&test| self.known(test).uses_service)
    }

    /// Whether the test would clash with itself in another trial.
    pub fn reaches_outside(&self, test: TestId) -> bool {
        self.known(test).reaches_outside
    }

    pub fn time_limit(&self, test: TestId, trial: &Trial, limits: &Limits) -> Duration {
        let (timeout, learnt) = (limits.timeout, self.learnt.read());
        let (known, has_run) = (learnt.tests[test], learnt.costs.has_run(test));
        let margin = match trial.timeout {
            TimeoutPolicy::Exactly(limit) => return limit,
            TimeoutPolicy::Full => return timeout,
            TimeoutPolicy::Long if has_run => MARGIN_TO_ACCUSE,
            TimeoutPolicy::Usual if known.has_hung => MARGIN_ONCE_HUNG,
            TimeoutPolicy::Usual if has_run => MARGIN,
            _ => return limits.first_timeout.min(timeout),
        };
        // The race detector slows code down up to twentyfold.
        let slowdown = if trial.conditions.contains(&Setting::Race) { 20 } else { 5 };
        let pause =
            trial.other().map_or(Duration::ZERO, |&other| learnt.tests[other].longest * 5 + Duration::from_secs(1));
        (margin + known.longest * slowdown + learnt.shared_set_up * 2 + pause).min(timeout.max(known.longest * 2))
    }
}
