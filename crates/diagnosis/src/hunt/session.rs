//! What every part of a hunt works with: the lab, and all that has been learnt so far.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;
use std::task::{Poll, Waker};
use std::time::Duration;

use futures::future::join_all;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use super::allowance::Allowance;
use super::case::{Conclusion, Suspicion};
use super::options::{Effort, Options};
use super::scan_results::ScanResults;
use crate::lab::Queue;
use crate::report::Untried;
use crate::{
    Cause, Claim, Conditions, Costs, Dimension, Lab, Observations, Parallel, Pause, Priority, Run, SOON, Skipped,
    Suite, TestId, Trial, Work,
};
use flakelab_common::add_new;

pub struct Session<'a> {
    pub queue: Queue<'a>,
    pub suite: &'a Suite,
    pub options: &'a Options,
    /// In the order of the suite.
    pub judged: Vec<TestId>,
    /// Those that get a verdict: the judged ones, or all around a change.
    pub answerable: Vec<TestId>,
    pub suspects: Range<TestId>,
    pub effort: Effort,
    /// False also once a forked trial and a fresh process have disagreed.
    pub forks: bool,
    pub results: ScanResults,
    /// By test, from its first run.
    observations: RefCell<Vec<Rc<Observations>>>,
    costs: RefCell<Costs>,
    /// The conditions of the scans that ran every test. Their processes are still prepared.
    pub backgrounds: RefCell<Vec<Conditions>>,
    /// One polluter often has many victims, so what explained one test is tried first on the next.
    pub known_culprits: RefCell<Vec<Vec<TestId>>>,
    pub known_state: RefCell<Vec<Vec<String>>>,
    /// By test under investigation.
    pub suspicions: RefCell<BTreeMap<TestId, Suspicion>>,
    /// The judged tests that have failed, and have results that triage has not seen.
    pub news: RefCell<BTreeSet<TestId>>,
    pub conclusions: RefCell<BTreeMap<TestId, Conclusion>>,
    pub skipped: RefCell<Vec<Skipped>>,
    pub untried: RefCell<Vec<Untried>>,
    pub progress: Progress,
    sleepers: RefCell<Vec<Waker>>,
}

#[derive(Default)]
pub struct Progress {
    /// The jobs' time since the baseline, and what each unfinished scan should still take.
    pub spent: Cell<Duration>,
    pub scans_left: RefCell<BTreeMap<Priority, Duration>>,
    /// Whether the reversed sweep and the run after the leakers are done.
    pub has_reordered: Cell<bool>,
    pub has_scanned: Cell<bool>,
    /// The investigations and screenings that are under way, and the tests that are in them or wait for them.
    pub searches: Cell<usize>,
    pub unexplained: Cell<usize>,
}

impl<'a> Session<'a> {
    pub fn new(lab: &'a mut dyn Lab, suite: &'a Suite, options: &'a Options, forks: bool) -> Self {
        let skipped = suite.skipped.iter().filter(|skipped| options.dimensions.contains(&skipped.dimension));
        let mut judged = options.judged(suite);
        judged.sort_unstable();
        Self {
            queue: Queue::new(lab),
            suite,
            options,
            answerable: if options.is_change { suite.ids().collect() } else { judged.clone() },
            judged,
            suspects: options.suspects(suite),
            effort: options.effort(),
            forks,
            results: ScanResults::new(suite.tests.len()),
            observations: std::iter::repeat_n(Rc::default(), suite.tests.len()).collect::<Vec<_>>().into(),
            costs: Costs::new(suite, forks).into(),
            backgrounds: RefCell::default(),
            known_culprits: RefCell::default(),
            known_state: RefCell::default(),
            suspicions: RefCell::default(),
            news: RefCell::default(),
            conclusions: RefCell::default(),
            skipped: skipped.cloned().collect::<Vec<_>>().into(),
            untried: RefCell::default(),
            progress: Progress::default(),
            sleepers: RefCell::default(),
        }
    }

    /// Keeps a scan's run, and learns about the tests that it is the first to reach.
    pub fn record(&self, trial: Trial, mut run: Run) {
        self.costs.borrow_mut().learn(&trial, &run);
        // Backwards, so that a test which ran several times is known by its first run.
        for result in run.results.iter_mut().rev().filter(|result| !self.results.has_run(result.test)) {
            self.observations.borrow_mut()[result.test] = result.observations.take().unwrap_or_default().into();
        }
        let tests: Vec<_> = run.results.iter().map(|result| result.test).collect();
        self.results.record(trial, run);
        self.news.borrow_mut().extend(tests.into_iter().filter(|&test| self.is_candidate(test)));
        self.wake();
    }

    /// Once the lab has stopped, the run may be cut short or empty.
    pub async fn try_run(&self, trial: &Trial, priority: Priority) -> Run {
        let fresh = trial.fresh || self.forks != self.suite.capabilities.forks;
        let run = self.queue.ask(Work::Trial(Trial { fresh, ..trial.clone() }), priority).await.run;
        self.progress.spent.update(|spent| spent + run.took);
        run
    }

    pub async fn run(&self, trial: &Trial) -> Run {
        self.run_at(SOON, trial).await
    }

    pub async fn run_at(&self, priority: Priority, trial: &Trial) -> Run {
        let run = self.try_run(trial, priority).await;
        self.queue.go_on().await;
        self.costs.borrow_mut().learn(trial, &run);
        run
    }

    /// Side by side, where that is safe.
    pub async fn run_all(&self, trials: &[Trial]) -> Vec<Run> {
        join_all(trials.iter().map(|trial| self.run(trial))).await
    }

    pub async fn commands(&self, claim: Claim) -> Vec<Option<String>> {
        let answer = self.queue.ask(Work::Commands(claim), SOON).await;
        self.queue.go_on().await;
        self.progress.spent.update(|spent| spent + answer.run.took);
        answer.commands
    }

    /// Whoever changes what another part may be waiting for calls [`Self::wake`].
    pub async fn until(&self, holds: impl Fn() -> bool) {
        let poll = |context: &mut std::task::Context| {
            self.sleepers.borrow_mut().push(context.waker().clone());
            if holds() { Poll::Ready(()) } else { Poll::Pending }
        };
        std::future::poll_fn(poll).await
    }

    pub fn wake(&self) {
        self.sleepers.take().into_iter().for_each(Waker::wake);
    }

    pub fn tries(&self, dimension: Dimension, cause: Cause) -> bool {
        self.options.dimensions.contains(&dimension) && !self.suite.ruled_out.contains(&cause)
    }

    pub fn is_judged(&self, test: TestId) -> bool {
        self.judged.binary_search(&test).is_ok()
    }

    /// The tests that sweeps put in new orders.
    pub fn swept(&self) -> Vec<TestId> {
        if self.options.is_change { self.judged.clone() } else { self.suspects.clone().collect() }
    }

    pub fn judged_with(&self, is_seen: impl Fn(&Observations) -> bool) -> Vec<TestId> {
        self.judged.iter().copied().filter(|&test| is_seen(&self.observed(test))).collect()
    }

    fn is_candidate(&self, test: TestId) -> bool {
        self.results.tally(test).failures > 0 && self.answerable.binary_search(&test).is_ok()
    }

    pub fn candidates(&self) -> Vec<TestId> {
        self.answerable.iter().copied().filter(|&test| self.is_candidate(test)).collect()
    }

    pub fn observed(&self, test: TestId) -> Rc<Observations> {
        Rc::clone(&self.observations.borrow()[test])
    }

    /// The trial, kept apart from all others unless its tests were seen to use nothing that another trial affects.
    pub fn undisturbed(&self, trial: &Trial) -> Trial {
        let is_exposed = |&test: &TestId| self.observed(test).may_share() || self.observed(test).depends_on_time();
        let exclusive =
            !self.suite.capabilities.observes || trial.parallel.is_some() || trial.involved().any(is_exposed);
        Trial { exclusive, ..trial.clone() }
    }

    /// `test` while `other` runs in a second worker, paused at what the two were seen to share.
    pub fn overlap(&self, test: TestId, other: TestId, pause: Pause) -> Trial {
        let over = self.observed(test).shared_with(&self.observed(other));
        Trial { parallel: Some(Parallel::Beside { other, pause, over }), ..Trial::of([test]) }
    }

    /// Whether the test may run in a second worker while others run.
    pub fn may_overlap(&self, test: TestId) -> bool {
        self.suite.capabilities.services_may_overlap || !self.observed(test).uses_service
    }

    pub fn duration(&self, test: TestId) -> Duration {
        self.costs.borrow().duration(test)
    }

    /// What a trial costs on top of its tests.
    pub fn overhead(&self) -> Duration {
        self.costs.borrow().overhead()
    }

    /// What a trial should cost, if its process is prepared.
    pub fn cost(&self, trial: &Trial) -> Duration {
        self.costs.borrow().running(trial).total()
    }

    pub fn plain_run(&self) -> Duration {
        self.costs.borrow().plain_run()
    }

    pub fn allowance(&self, allowance: Allowance) -> Duration {
        allowance.of(self.plain_run()) * self.effort.scale
    }

    /// A shard's part of time that is spread evenly over the tests. What is aimed at a few, it may need all of.
    pub fn own_part(&self, allowance: Allowance) -> Duration {
        self.allowance(allowance).mul_f64(self.suspects.len() as f64 / self.suite.tests.len() as f64)
    }

    /// Each purpose has a stream of its own, so that one part of the plan does not shift another.
    pub fn rng(&self, purpose: Purpose) -> ChaCha8Rng {
        let mut rng = ChaCha8Rng::seed_from_u64(self.options.seed);
        rng.set_stream(purpose as u64);
        rng
    }

    pub fn skip(&self, dimension: Dimension, why: String) {
        add_new(&mut self.skipped.borrow_mut(), [Skipped { dimension, why }]);
    }

    pub fn leave_untried(&self, dimension: Dimension, what: &str, tests: usize) {
        let untried = (tests > 0).then(|| Untried { dimension, what: what.into(), tests });
        let mut all = self.untried.borrow_mut();
        match all.iter_mut().find(|known| known.what == what) {
            Some(known) => known.tests = known.tests.max(tests),
            None => all.extend(untried),
        }
    }
}

pub enum Purpose {
    Conditions,
    Shuffles,
    Draws,
    Leaks,
    Sampling,
    Screening,
    HashSeeds,
}
