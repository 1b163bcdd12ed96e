//! What trials take. The hunt plans with this, and the lab schedules with it.

use std::ops::Add;
use std::time::Duration;

use crate::{Fixtures, Probe, Run, Setting, Suite, TestId, Trial};

/// Time on a core, and time spent waiting.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub busy: Duration,
    pub idle: Duration,
}

impl Cost {
    pub fn of(total: Duration, idle_milliseconds: u32) -> Self {
        let idle = total.min(Duration::from_millis(idle_milliseconds.into()));
        Self { busy: total - idle, idle }
    }

    pub fn total(self) -> Duration {
        self.busy + self.idle
    }
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { busy: self.busy + other.busy, idle: self.idle + other.idle }
    }
}

impl std::iter::Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), Add::add)
    }
}

pub struct Costs {
    tests: Vec<Option<TestCost>>,
    start_up: Duration,
    /// Of a trial, on top of its tests.
    overhead: Duration,
    forks: bool,
    /// What the first test of a trial takes beyond its usual time, since no other has set things up for it.
    set_up: Duration,
    /// What the first runs of the tests took, fixtures included, and how many tests those were.
    first_runs: (Duration, u32),
}

#[derive(Clone)]
struct TestCost {
    /// Its quickest run, less the costly fixtures that it built for others too.
    own: Cost,
    fixtures: Fixtures,
}

impl Costs {
    pub fn new(suite: &Suite, forks: bool) -> Self {
        let (start_up, tests) = (suite.start_up, vec![None; suite.tests.len()]);
        let overhead = if forks { suite.trial_overhead } else { start_up };
        Self { tests, start_up, overhead, forks, set_up: Duration::ZERO, first_runs: Default::default() }
    }

    pub fn learn(&mut self, trial: &Trial, run: &Run) {
        let is_typical = trial.probe == Probe::None
            && trial.other().is_none()
            && trial.each.is_empty()
            && delay(trial).total().is_zero();
        for (place, result) in run.results.iter().enumerate() {
            let Some(known) = &mut self.tests[result.test] else {
                let seen = result.observations.as_deref().cloned().unwrap_or_default();
                let took = if result.outcome.hung() && trial.timeout == crate::TimeoutPolicy::First {
                    Duration::ZERO
                } else {
                    result.duration
                };
                let own = Cost::of(took.saturating_sub(seen.building()), seen.idle_milliseconds);
                self.tests[result.test] = Some(TestCost { own, fixtures: seen.fixtures });
                self.first_runs = (self.first_runs.0 + result.duration, self.first_runs.1 + 1);
                continue;
            };
            if !is_typical || !result.outcome.passed() {
                continue;
            }
            if place == 0 && known.fixtures.milliseconds == 0 {
                self.set_up = (self.set_up * 3 + result.duration.saturating_sub(known.own.total())) / 4;
            }
            if result.duration < known.own.total() {
                known.own = Cost::of(result.duration, known.own.idle.as_millis() as u32);
            }
        }
    }

    pub fn has_run(&self, test: TestId) -> bool {
        self.tests[test].is_some()
    }

    pub fn duration(&self, test: TestId) -> Duration {
        self.tests[test].as_ref().map_or(Duration::ZERO, |it| it.own.total())
    }

    pub fn overhead(&self) -> Duration {
        self.overhead
    }

    /// One plain run of the suite. A shard may not have seen every test.
    pub fn plain_run(&self) -> Duration {
        self.start_up + (self.first_runs.0 / self.first_runs.1.max(1)) * self.tests.len() as u32
    }

    /// Building the first test's fixtures before the fork is the same as building them after it, unless the trial is
    /// about what they leave or share.
    pub fn early_fixtures(&self, trial: &Trial) -> &[String] {
        let is_plain = self.forks && !trial.fresh && trial.earlier.is_empty() && trial.parallel.is_none();
        let first = trial.tests.first().filter(|_| is_plain).and_then(|&test| self.tests[test].as_ref());
        // The other processes serve few trials, so a second one of each pays only for fixtures that outweigh its start.
        let pays = |it: &&TestCost| trial.conditions.at_start().is_empty() || it.fixtures.duration() > self.start_up;
        first.filter(pays).map_or(&[], |it| &it.fixtures.early)
    }

    /// Getting a process ready that later trials can use too.
    pub fn preparing(&self, trial: &Trial) -> Cost {
        let early = (!self.early_fixtures(trial).is_empty()).then(|| self.fixtures(trial));
        if self.forks { Cost::of(self.start_up, 0) + early.unwrap_or_default() } else { Cost::default() }
    }

    /// The trial, once its process is ready.
    pub fn running(&self, trial: &Trial) -> Cost {
        let fixtures = self.early_fixtures(trial).is_empty().then(|| self.fixtures(trial));
        let tests = self.involved(trial).map(|it| it.own).sum::<Cost>();
        tests + fixtures.unwrap_or_default() + delay(trial) + Cost::of(self.overhead + self.set_up, 0)
    }

    /// The least that building the trial's costly fixtures takes.
    fn fixtures(&self, trial: &Trial) -> Cost {
        let costliest = self.involved(trial).map(|it| &it.fixtures).max_by_key(|it| it.milliseconds);
        costliest.map_or_else(Cost::default, |it| Cost::of(it.duration(), it.idle_milliseconds))
    }

    fn involved(&self, trial: &Trial) -> impl Iterator<Item = &TestCost> {
        trial.involved().filter_map(|&test| self.tests[test].as_ref())
    }
}

fn delay(trial: &Trial) -> Cost {
    trial.conditions.iter().filter_map(Setting::delay).map(|it| Cost::of(Duration::from_millis(it.into()), it)).sum()
}
