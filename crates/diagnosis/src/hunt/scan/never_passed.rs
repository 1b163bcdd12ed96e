//! A harder look at the tests that have failed every time, before they are called broken.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use super::orders;
use crate::hunt::allowance::Allowance;
use crate::hunt::session::Session;
use crate::report::Evidence;
use crate::{Cause, Dimension, Run, Setting, TestId, Trial};

/// For a test whose failure reads differently under other hash seeds, and for any other.
const MANY_HASH_SEEDS: u32 = 300;
const FEW_HASH_SEEDS: u32 = 8;
const TIME_FOR_MANY: Duration = Duration::from_secs(30);
const SEEDS_WITHOUT_LEFTOVERS: u32 = 4;

/// Records any pass as a scan's, and returns what each test that never passed was tried under.
pub async fn look_harder(session: &Session<'_>, tests: Vec<TestId>) -> BTreeMap<TestId, Vec<Evidence>> {
    let mut search = Search { session, open: tests.into_iter().map(|test| (test, Vec::new())).collect() };
    search.without_leftovers().await;
    search.under_hash_seeds().await;
    search.after_each_test().await;
    search.open
}

struct Search<'s, 'a> {
    session: &'s Session<'a>,
    open: BTreeMap<TestId, Vec<Evidence>>,
}

impl Search<'_, '_> {
    /// An earlier run in the checkout may have left what fails it, such as a saved failing example.
    async fn without_leftovers(&mut self) {
        if !self.session.tries(Dimension::Files, Cause::Leftover) {
            return;
        }
        let mut trials = Vec::new();
        let seeds = if self.session.tries(Dimension::Seed, Cause::Random) { SEEDS_WITHOUT_LEFTOVERS } else { 0 };
        for test in self.sample(self.session.allowance(Allowance::NeverPassed) / 2) {
            let leftovers = self.session.queue.lab().leftovers(&self.session.observed(test).holds);
            if !leftovers.is_empty() {
                let trial = Trial::of([test]).under(&[Setting::Without(leftovers)]);
                trials.push(trial.clone());
                trials.extend((1..=seeds).map(|seed| trial.under(&[Setting::RandomSeed(seed)])));
            }
        }
        self.try_in_turn(trials, self.session.allowance(Allowance::NeverPassed) * 2, "without what earlier runs left")
            .await
    }

    async fn under_hash_seeds(&mut self) {
        if self.open.is_empty() || !self.session.tries(Dimension::Seed, Cause::HashSeed) {
            return;
        }
        let start_up = self.session.suite.start_up;
        let sample = self.sample(start_up);
        let (tests, seeds, time) = match self.swayed_by_hash_seed(&sample).await {
            swayed if swayed.is_empty() => (sample, FEW_HASH_SEEDS, self.session.allowance(Allowance::NeverPassed)),
            swayed => (swayed, MANY_HASH_SEEDS, self.session.allowance(Allowance::NeverPassed) * 2 + TIME_FOR_MANY),
        };
        let trial = Trial::of(tests).importing(&[]).afresh();
        let trials = (1..=seeds).map(|seed| trial.under(&[Setting::HashSeed(seed)])).collect();
        self.try_in_turn(trials, time, "under further hash seeds").await
    }

    /// The tests whose output is the same twice when pinned, and another under the hash seed of some sweep.
    async fn swayed_by_hash_seed(&mut self, tests: &[TestId]) -> Vec<TestId> {
        let pinned = Trial { keeps_output: true, ..Trial::of(tests.to_vec()) };
        let backgrounds = self.session.backgrounds.borrow().clone();
        let swept = backgrounds.iter().filter(|it| it.moves(&Setting::HashSeed(0))).take(4);
        let swept = swept.map(|conditions| pinned.under(&conditions.at_start()));
        let runs =
            self.session.run_all(&[pinned.clone(), pinned.clone()].into_iter().chain(swept).collect::<Vec<_>>()).await;
        let is_swayed = |&test: &TestId| {
            // Addresses and temporary paths differ anyway.
            let words = |run: &Run| -> Vec<String> {
                let output = run.outcome(test).failure().map_or("", |failure| &failure.transcript);
                output.split_whitespace().filter(|it| !it.contains("0x") && !it.contains('/')).map(Into::into).collect()
            };
            let mut outputs = runs.iter().map(words);
            let first = outputs.next();
            outputs.next() == first && outputs.any(|output| Some(output) != first)
        };
        tests.iter().copied().filter(is_swayed).collect()
    }

    /// It may need a test whose work the very next one undoes.
    async fn after_each_test(&mut self) {
        const CONDITION: &str = "straight after another test";
        let session = self.session;
        if self.open.is_empty() || !session.tries(Dimension::Order, Cause::NeedsSetup) {
            return;
        }
        let followers = Trial::of(self.sample(session.overhead()));
        let units = session.suite.units(followers.tests.iter().copied());
        let mut others =
            orders::by_worth(session, session.suite.ids().filter(|it| !self.open.contains_key(it)).collect());
        others.sort_by_key(|&test| !units.contains(&session.suite.tests[test].unit));
        let (likely, rest): (Vec<_>, Vec<_>) = others.into_iter().partition(|&test| {
            let observations = session.observed(test);
            !session.suite.capabilities.observes || !observations.leaks.is_empty() || observations.writes_files
        });
        // The rest share one process, which is unfair to them but costs a tenth as much.
        let each = session.cost(&followers).saturating_sub(session.overhead());
        let rest = orders::affordable_at(rest, session.allowance(Allowance::NeverPassed), |test| {
            session.duration(test) + each
        });
        let time = session.allowance(Allowance::NeverPassed);
        let pairs = likely.iter().map(|&test| followers.after(&[test])).collect();
        self.try_in_turn(pairs, time, CONDITION).await;
        if !rest.is_empty() && !self.open.is_empty() {
            let chain = followers.checking_after(&rest.chunks(1).collect::<Vec<_>>());
            let run = session.run(&chain).await;
            let mut passes = run
                .results
                .iter()
                .enumerate()
                .filter(|(_, it)| it.outcome.passed() && self.open.contains_key(&it.test));
            let setter =
                passes.next().and_then(|(place, _)| run.results[..place].iter().rfind(|it| rest.contains(&it.test)));
            self.try_in_turn(Vec::from_iter(setter.map(|it| followers.after(&[it.test]))), time, CONDITION).await;
            self.note(chain, run, CONDITION);
        }
    }

    /// As many of the open tests as take this long together, one of each failure first, and at least one.
    fn sample(&self, time: Duration) -> Vec<TestId> {
        let (session, mut signatures) = (&self.session, HashSet::new());
        let tests = orders::by_worth(session, self.open.keys().copied().collect());
        let signature = |test| session.results.of(test).find_map(|it| Some(it.outcome().failure()?.signature.clone()));
        let (distinct, alike): (Vec<_>, Vec<_>) =
            tests.into_iter().partition(|&test| signatures.insert(signature(test)));
        let first = distinct.first().copied();
        let mut sample = orders::affordable(session, [distinct, alike].concat(), time.max(Duration::from_millis(100)));
        sample.extend(first.filter(|_| sample.is_empty()));
        sample
    }

    /// Runs the trials that still have an open test, until the time is spent.
    async fn try_in_turn(&mut self, trials: Vec<Trial>, mut time: Duration, condition: &str) {
        for batch in trials.chunks(self.session.options.jobs) {
            let mut batch = batch.to_vec();
            batch.retain(|trial| trial.tests.iter().any(|test| self.open.contains_key(test)));
            if time.is_zero() {
                break;
            }
            for (run, trial) in self.session.run_all(&batch).await.into_iter().zip(batch) {
                time = time.saturating_sub(run.took);
                self.note(trial, run, condition);
            }
        }
    }

    fn note(&mut self, trial: Trial, run: Run, condition: &str) {
        let mut has_a_pass = false;
        for result in &run.results {
            if result.outcome.passed() {
                has_a_pass |= self.open.remove(&result.test).is_some();
            } else if let Some(tried) = self.open.get_mut(&result.test).filter(|_| result.outcome.failed()) {
                match tried.last_mut().filter(|last| last.condition == condition) {
                    Some(last) => (last.runs, last.failures) = (last.runs + 1, last.failures + 1),
                    None => tried.push(Evidence { condition: condition.into(), runs: 1, failures: 1 }),
                }
            }
        }
        if has_a_pass {
            self.session.record(trial, run);
        }
    }
}
