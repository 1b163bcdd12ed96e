//! What the engine has learnt about each test: what it costs, how long to wait for it, and what it must not run beside.

use std::time::Duration;

use flakelab_diagnosis::{Fixtures, Patience, Probe, Run, Setting, Suite, TestId, Trial};

use super::Limits;
use super::schedule::Cost;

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
    has_run: bool,
    longest: Duration,
    /// In its first run, less its costly fixtures.
    cost: Cost,
    fixtures: Fixtures,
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
        let meets_new_tests = self.meets_new_tests(trial);
        for result in &run.results {
            let known = &mut self.tests[result.test];
            let is_new = !std::mem::replace(&mut known.has_run, true);
            known.has_hung |= result.outcome.hung();
            if !result.outcome.hung() {
                known.longest = known.longest.max(result.duration);
            }
            let habits = result.habits.as_deref();
            if is_new {
                let own = known.longest.saturating_sub(habits.map_or(Duration::ZERO, |it| it.building()));
                known.cost = Cost::of(own, habits.map_or(0, |it| it.idle_milliseconds));
                known.fixtures = habits.map(|it| it.fixtures.clone()).unwrap_or_default();
            }
            if let Some(habits) = habits {
                known.uses_service |= habits.uses_service && (is_new || trial.tests.len() == 1);
                known.reaches_outside |= habits.reaches_outside;
            }
        }
        if meets_new_tests && trial.tests.len() > 1 || matches!(trial.patience, Patience::First | Patience::Full) {
            let mut durations: Vec<_> = self.tests.iter().map(|known| known.longest).collect();
            durations.sort_unstable();
            self.shared_set_up = durations.iter().rev().take(3).sum();
        }
    }

    /// Whether the trial is the first to watch some test, which might do anything.
    pub(super) fn meets_new_tests(&self, trial: &Trial) -> bool {
        trial.probe == Probe::Watch && trial.involved().any(|&test| !self.tests[test].has_run)
    }

    /// The longest that the test has taken without hanging.
    pub fn duration(&self, test: TestId) -> Duration {
        self.tests[test].longest
    }

    /// Of the trial's tests, less their costly fixtures.
    pub(super) fn cost(&self, trial: &Trial) -> Cost {
        // Tests that take turns gain nothing from waiting side by side.
        let cost = |known: &Known| if known.reaches_outside { Cost::of(known.cost.busy, 0) } else { known.cost };
        let delay = |setting: &Setting| match *setting {
            Setting::StartDelay(millis) | Setting::WakeDelay(millis) => {
                Cost::of(Duration::from_millis(millis.into()), millis)
            }
            _ => Cost::default(),
        };
        trial.involved().map(|&test| cost(&self.tests[test])).chain(trial.conditions.iter().map(delay)).sum()
    }

    pub(super) fn cost_of_fixtures(&self, trial: &Trial) -> Cost {
        let costliest = trial.involved().map(|&test| &self.tests[test].fixtures).max_by_key(|it| it.milliseconds);
        costliest.map_or_else(Cost::default, |it| Cost::of(it.duration(), it.idle_milliseconds))
    }

    /// Building the first test's fixtures before the fork is the same as building them after it, unless the trial is
    /// about what they leave or share.
    pub(super) fn early_fixtures(&self, trial: &Trial) -> Vec<String> {
        let is_plain = !trial.fresh && trial.earlier.is_empty() && trial.parallel.is_none();
        let first = trial.tests.first().filter(|_| is_plain && !self.meets_new_tests(trial));
        first.map_or_else(Vec::new, |&test| self.tests[test].fixtures.early.clone())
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
            Patience::Full => return timeout,
            Patience::Long if known.has_run => MARGIN_TO_ACCUSE,
            Patience::Usual if known.has_hung => MARGIN_ONCE_HUNG,
            Patience::Usual if known.has_run => MARGIN,
            _ => return limits.first_timeout.min(timeout),
        };
        // The race detector slows code down up to twentyfold.
        let slowdown = if trial.conditions.contains(&Setting::Race) { 20 } else { 5 };
        let pause = trial.other().map_or(Duration::ZERO, |&other| self.duration(other) * 5 + Duration::from_secs(1));
        (margin + known.longest * slowdown + self.shared_set_up * 2 + pause).min(timeout.max(known.longest * 2))
    }
}
