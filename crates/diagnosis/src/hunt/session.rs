//! What every phase of a hunt works with: the lab, and all that has been learnt so far.

use std::ops::Range;
use std::time::Duration;

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use super::Options;
use super::sightings::Sightings;
use crate::report::Untried;
use crate::report::merge::add_new;
use crate::{Cause, Conditions, Dimension, Habits, Lab, Parallel, Pause, Run, Skipped, Stop, Suite, TestId, Trial};

pub struct Session<'a> {
    pub lab: &'a mut dyn Lab,
    pub suite: &'a Suite,
    pub options: &'a Options,
    own: Range<TestId>,
    pub sightings: Sightings,
    /// By test, from its first run. The time that it spent on costly shared fixtures is left out.
    pub habits: Vec<Habits>,
    pub durations: Vec<Duration>,
    /// What the tests take in a plain run, with their fixtures.
    suite_time: Duration,
    /// The conditions of the scans that ran every test. Their processes are still prepared.
    pub backgrounds: Vec<Conditions>,
    /// One polluter often has many victims, so what explained one test is tried first on the next.
    pub known_culprits: Vec<Vec<TestId>>,
    pub known_state: Vec<Vec<String>>,
    /// What the last test that ran alone took beyond its time in the baseline, where others had built its fixtures.
    pub set_up: Duration,
    /// Set once a forked trial and a fresh process have disagreed.
    pub avoids_forks: bool,
    pub skipped: Vec<Skipped>,
    pub untried: Vec<Untried>,
}

impl<'a> Session<'a> {
    pub fn new(lab: &'a mut dyn Lab, suite: &'a Suite, options: &'a Options) -> Self {
        Self {
            lab,
            suite,
            options,
            own: options.stretch(suite),
            sightings: Sightings::new(suite.tests.len()),
            habits: vec![Habits::default(); suite.tests.len()],
            durations: vec![Duration::ZERO; suite.tests.len()],
            suite_time: Duration::ZERO,
            backgrounds: Vec::new(),
            known_culprits: Vec::new(),
            known_state: Vec::new(),
            set_up: Duration::ZERO,
            avoids_forks: false,
            skipped: skipped_from_the_start(suite, options),
            untried: Vec::new(),
        }
    }

    pub fn start_again_without_forks(&mut self) {
        self.avoids_forks = true;
        self.sightings = Sightings::new(self.suite.tests.len());
        self.skipped = skipped_from_the_start(self.suite, self.options);
        (self.backgrounds, self.untried) = Default::default();
    }

    pub fn forks(&self) -> bool {
        self.suite.forks && !self.avoids_forks
    }

    /// Keeps a scan's run, and learns about the tests that it is the first to reach.
    pub fn record(&mut self, trial: Trial, mut run: Run) {
        let mut has_learnt = false;
        // Backwards, so that a test which ran several times is known by its first run.
        for result in run.results.iter_mut().rev().filter(|result| !self.sightings.has_run(result.test)) {
            let habits = result.habits.take().map_or_else(Habits::default, |habits| *habits);
            self.durations[result.test] = result.duration.saturating_sub(habits.building());
            self.habits[result.test] = habits;
            has_learnt = true;
        }
        self.sightings.record(trial, run);
        if has_learnt {
            // A shard may not have seen them all.
            let seen = self.suite.ids().filter(|&test| self.sightings.has_run(test)).count();
            let tests = self.durations.iter().sum::<Duration>().mul_f64(self.suite.tests.len() as f64 / seen as f64);
            self.suite_time = tests + self.habits.iter().map(Habits::building).sum::<Duration>();
        }
    }

    /// Returns what there is even if the lab stops.
    pub fn try_run(&mut self, trials: &[Trial]) -> Vec<Run> {
        if self.avoids_forks {
            return self.lab.run(&trials.iter().map(Trial::afresh).collect::<Vec<_>>());
        }
        self.lab.run(trials)
    }

    pub fn run(&mut self, trials: &[Trial]) -> Result<Vec<Run>, Stop> {
        let runs = self.try_run(trials);
        self.lab.stopped().map_or(Ok(runs), Err)
    }

    /// Runs one trial with no other beside it.
    pub fn run_solo(&mut self, trial: &Trial) -> Result<Run, Stop> {
        Ok(self.run(std::slice::from_ref(trial))?.remove(0))
    }

    pub fn tries(&self, dimension: Dimension, cause: Cause) -> bool {
        self.options.dimensions.contains(&dimension) && !self.suite.ruled_out.contains(&cause)
    }

    /// The stretch of the suite that sweeps cover.
    pub fn own(&self) -> Range<TestId> {
        self.own.clone()
    }

    /// Otherwise this is a shard whose baseline ends early.
    pub fn has_the_last_test(&self) -> bool {
        self.own().end == self.suite.tests.len()
    }

    pub fn wanted(&self) -> Vec<TestId> {
        self.options.wanted(self.suite)
    }

    pub fn wants_few(&self) -> bool {
        self.options.only.is_some()
    }

    pub fn wanted_with(&self, habit: impl Fn(&Habits) -> bool) -> Vec<TestId> {
        self.wanted().into_iter().filter(|&test| habit(&self.habits[test])).collect()
    }

    pub fn candidates(&self) -> Vec<TestId> {
        self.wanted().into_iter().filter(|&test| self.sightings.tally(test).failures > 0).collect()
    }

    /// `test` while `other` runs in a second worker, paused at what the two were seen to share.
    pub fn overlap(&self, test: TestId, other: TestId, pause: Pause) -> Trial {
        let over = self.habits[test].shared_with(&self.habits[other]);
        Trial { parallel: Some(Parallel::Beside { other, pause, over }), ..Trial::of([test]) }
    }

    /// What a trial costs on top of its tests.
    pub fn overhead(&self) -> Duration {
        if self.avoids_forks { self.suite.start_up } else { self.suite.trial_overhead }
    }

    /// Whether the test may run in a second worker while others run.
    pub fn may_overlap(&self, test: TestId) -> bool {
        self.suite.services_may_overlap || !self.habits[test].uses_service
    }

    /// What a trial should cost, if its process is prepared.
    pub fn cost(&self, trial: &Trial) -> Duration {
        let tests = || trial.involved().copied();
        let are_built =
            self.forks() && tests().next().is_some_and(|first| !self.habits[first].fixtures.early.is_empty());
        let set_up = if are_built { self.set_up } else { self.set_up.max(self.fixtures(tests())) };
        self.overhead() + set_up + tests().map(|test| self.durations[test]).sum::<Duration>()
    }

    /// The least that building the fixtures of these tests takes.
    fn fixtures(&self, tests: impl Iterator<Item = TestId>) -> Duration {
        tests.map(|test| self.habits[test].fixtures.duration()).max().unwrap_or_default()
    }

    /// What one plain run of the suite takes.
    pub fn plain_run(&self) -> Duration {
        self.suite.start_up + self.suite_time
    }

    /// Time for one kind of extra trial: a share of a plain run, and a little more so that small suites get them all.
    pub fn allowance(&self, share: f64) -> Duration {
        let allowance = (self.plain_run() + Duration::from_millis(700)).mul_f64(share);
        if self.options.thorough { allowance * 8 } else { allowance }
    }

    /// A shard's part of time that is spread evenly over the tests. What is aimed at a few, it may need all of.
    pub fn own_part(&self, time: Duration) -> Duration {
        time.mul_f64(self.own().len() as f64 / self.suite.tests.len() as f64)
    }

    /// Each purpose has a stream of its own, so that one part of the plan does not shift another.
    pub fn rng(&self, purpose: Purpose) -> ChaCha8Rng {
        let mut rng = ChaCha8Rng::seed_from_u64(self.options.seed);
        rng.set_stream(purpose as u64);
        rng
    }

    pub fn skip(&mut self, dimension: Dimension, why: String) {
        add_new(&mut self.skipped, [Skipped { dimension, why }]);
    }

    pub fn leave_untried(&mut self, dimension: Dimension, what: &str, tests: usize) {
        if tests > 0 {
            self.untried.push(Untried { dimension, what: what.into(), tests });
        }
    }
}

fn skipped_from_the_start(suite: &Suite, options: &Options) -> Vec<Skipped> {
    suite.skipped.iter().filter(|skipped| options.dimensions.contains(&skipped.dimension)).cloned().collect()
}

pub enum Purpose {
    Conditions,
    Shuffles,
    Draws,
    Leaks,
    Sampling,
}
