//! What the engine has learnt about each test: how long to wait for it, and what it must not run beside.

use std::time::Duration;

use flakelab_diagnosis::{Patience, Run, Setting, Suite, TestId, Trial};

use super::Limits;

/// On top of a multiple of a test's usual time: before it has ever hung, once it has, and to accuse it.
const MARGIN: Duration = Duration::from_secs(2);
const MARGIN_ONCE_HUNG: Duration = Duration::from_millis(400);
const MARGIN_TO_ACCUSE: Duration = Duration::from_secs(5);

pub struct Knowledge {
    pub start_up: Duration,
    tests: Vec<Known>,
    /// Alone, any test may have to build the fixtures that the slowest few built for everyone.
    shared_set_up: Duration,
}

#[derive(Clone, Default)]
struct Known {
    longest: Duration,
    has_hung: bool,
    uses_service: bool,
    reaches_outside: bool,
}

impl Knowledge {
    pub(super) fn new(suite: &Suite) -> Self {
        Self {
            start_up: suite.start_up,
            tests: vec![Known::default(); suite.tests.len()],
            shared_set_up: Duration::ZERO,
        }
    }

    pub(super) fn learn(&mut self, trial: &Trial, run: &Run) {
        for result in &run.results {
            let known = &mut self.tests[result.test];
            known.has_hung |= result.outcome.hung();
            if !result.outcome.hung() {
                known.longest = known.longest.max(result.duration);
            }
            if let Some(habits) = &result.habits {
                known.uses_service |=
                    habits.uses_service && (trial.patience == Patience::First || trial.tests.len() == 1);
                known.reaches_outside |= habits.reaches_outside;
            }
        }
        if matches!(trial.patience, Patience::First | Patience::Full) {
            let mut durations: Vec<_> = self.tests.iter().map(|known| known.longest).collect();
            durations.sort_unstable();
            self.shared_set_up = durations.iter().rev().take(3).sum();
        }
    }

    /// The longest that the test has taken without hanging.
    pub fn duration(&self, test: TestId) -> Duration {
        self.tests[test].longest
    }

    pub fn uses_service(&self, trial: &Trial) -> bool {
        trial.involved().any(|&test| self.tests[test].uses_service)
    }

    /// Whether the test would clash with itself in another trial.
    pub fn reaches_outside(&self, test: TestId) -> bool {
        self.tests[test].reaches_outside
    }

    pub fn time_limit(&self, test: TestId, trial: &Trial, limits: &Limits) -> Duration {
        let timeout = limits.timeout;
        let known = &self.tests[test];
        let margin = match trial.patience {
            Patience::Exactly(limit) => return limit,
            Patience::First => return limits.first_timeout.min(timeout),
            Patience::Full => return timeout,
            Patience::Long => MARGIN_TO_ACCUSE,
            Patience::Usual if known.has_hung => MARGIN_ONCE_HUNG,
            Patience::Usual => MARGIN,
        };
        // The race detector slows code down up to twentyfold.
        let slowdown = if trial.conditions.contains(&Setting::Race) { 20 } else { 5 };
        let pause = trial.other().map_or(Duration::ZERO, |&other| self.duration(other) * 5 + Duration::from_secs(1));
        (margin + known.longest * slowdown + self.shared_set_up * 2 + pause).min(timeout.max(known.longest * 2))
    }
}
