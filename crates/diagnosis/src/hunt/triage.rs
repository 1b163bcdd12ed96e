//! Decides, as failures turn up, which get an investigation of their own and which are screened for a known cause.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;

use futures::FutureExt;
use futures::future::{Either, LocalBoxFuture, select};
use futures::stream::{FuturesUnordered, StreamExt};

use super::case::{Case, Conclusion, Suspicion};
use super::isolate::Investigation;
use super::screen;
use super::session::Session;
use crate::TestId;

pub struct Triage<'s, 'a> {
    session: &'s Session<'a>,
    /// Of every candidate that no search has at the moment.
    resting: BTreeMap<TestId, Investigation<'s, 'a>>,
    /// The candidates that may have something to look into.
    waiting: BTreeSet<TestId>,
    busy: BTreeSet<TestId>,
    /// Those of them that are under investigation, each with the signature of its first failure.
    leading: BTreeMap<TestId, Option<String>>,
    root_causes: Vec<RootCause>,
    searches: FuturesUnordered<LocalBoxFuture<'s, Vec<Investigation<'s, 'a>>>>,
}

struct RootCause {
    first: Case,
    screened: BTreeSet<TestId>,
}

impl<'s, 'a> Triage<'s, 'a> {
    pub fn new(session: &'s Session<'a>) -> Self {
        let (resting, waiting, busy, leading, root_causes, searches) = Default::default();
        Self { session, resting, waiting, busy, leading, root_causes, searches }
    }

    /// Returns once the scans are done and every candidate has a conclusion, or as soon as the hunt has its answer.
    pub async fn run(&mut self) {
        let (session, mut has_scanned) = (self.session, false);
        loop {
            if has_scanned != session.progress.has_scanned.get() {
                has_scanned = true;
                self.waiting.extend(session.candidates());
            }
            self.waiting.extend(session.news.take());
            self.start_searches();
            session.progress.searches.set(self.searches.len());
            let is_open = |test: &&TestId| !session.conclusions.borrow().contains_key(test);
            session.progress.unexplained.set(self.waiting.union(&self.busy).filter(is_open).count());
            session.wake();
            if self.searches.is_empty() && (has_scanned || self.has_every_answer()) {
                return;
            }
            let news = session
                .until(|| !session.news.borrow().is_empty() || session.progress.has_scanned.get() != has_scanned);
            if self.searches.is_empty() {
                news.await;
            } else if let Either::Left((Some(done), _)) = select(self.searches.next(), pin!(news)).await {
                done.into_iter().for_each(|investigation| self.take_back(investigation));
            }
        }
    }

    fn has_every_answer(&self) -> bool {
        let conclusions = self.session.conclusions.borrow();
        let is_explained = |test| matches!(conclusions.get(test), Some(Conclusion::Explained(_)));
        self.session.effort.ends_when_explained && self.session.judged.iter().all(is_explained)
    }

    fn start_searches(&mut self) {
        let session = self.session;
        for &test in self.waiting.difference(&self.busy) {
            self.resting.entry(test).or_insert_with(|| Investigation::new(session, test));
        }
        for nth in 0..self.root_causes.len() {
            let RootCause { first, screened } = &mut self.root_causes[nth];
            let is_unexplained = |test: &&TestId| self.resting.get(test).is_some_and(|it| it.cases.is_empty());
            let open = self.waiting.iter().filter(is_unexplained).copied();
            let tests: Vec<_> =
                open.filter(|&test| screen::fits_case(session, test, first) && screened.insert(test)).collect();
            if !tests.is_empty() {
                let first = first.clone();
                self.start_screening(first, tests);
            }
        }
        // Two investigations may turn out to have one cause, so a job is better left to the scans while there are any.
        let most = (session.options.jobs - usize::from(!session.progress.has_scanned.get())).max(1);
        for test in self.waiting.difference(&self.busy).copied().collect::<Vec<_>>() {
            if self.leading.len() >= most {
                break;
            }
            if !self.resting[&test].has_leads() {
                self.waiting.remove(&test);
            } else if !self.may_share_a_cause(test) {
                self.start_investigation(test);
            }
        }
        // It takes one job to find out, and another to make use of that.
        if self.leading.len() + 2 <= most {
            self.start_sifting();
        }
    }

    /// Whether the test should wait for what an investigation of another finds.
    fn may_share_a_cause(&self, test: TestId) -> bool {
        let fits = |it: &Suspicion| {
            it.others.get(&test).copied().unwrap_or_else(|| screen::fits(self.session, test, &it.variation, &it.want))
        };
        self.resembles_a_leader(test) || self.session.suspicions.borrow().values().any(fits)
    }

    fn resembles_a_leader(&self, test: TestId) -> bool {
        let (tests, signature) = (&self.session.suite.tests, self.signature(test));
        self.leading.iter().any(|(&other, its)| *its == signature || tests[other].function() == tests[test].function())
    }

    /// Releases the tests that wait for a suspicion which does nothing to them.
    fn start_sifting(&mut self) {
        let session = self.session;
        for (&leader, Suspicion { variation, want, others }) in session.suspicions.borrow_mut().iter_mut() {
            let is_held_up = |&test: &TestId| {
                !others.contains_key(&test)
                    && !self.resembles_a_leader(test)
                    && screen::fits(session, test, variation, want)
            };
            let tests: Vec<_> = self.waiting.difference(&self.busy).copied().filter(is_held_up).collect();
            if tests.is_empty() || variation.parallel.is_some() {
                continue;
            }
            others.extend(tests.iter().map(|&test| (test, true)));
            let (variation, want) = (variation.clone(), want.clone());
            let sifting = async move {
                let found = screen::sift(session, &variation, &want, &tests).await;
                session.suspicions.borrow_mut().entry(leader).and_modify(|it| it.others.extend(found));
                Vec::new()
            };
            self.searches.push(sifting.boxed_local());
        }
    }

    fn signature(&self, test: TestId) -> Option<String> {
        self.session.results.of(test).find_map(|result| Some(result.outcome().failure()?.signature.clone()))
    }

    fn start_investigation(&mut self, test: TestId) {
        let Some(mut investigation) = self.take(test) else { return };
        self.leading.insert(test, self.signature(test));
        self.searches.push(
            async move {
                investigation.go_on().await;
                vec![investigation]
            }
            .boxed_local(),
        );
    }

    fn start_screening(&mut self, first: Case, tests: Vec<TestId>) {
        let session = self.session;
        let mut taken: BTreeMap<_, _> = tests.iter().filter_map(|&test| Some((test, self.take(test)?))).collect();
        let screening = async move {
            for case in screen::screen(session, &first, &tests).await {
                let test = case.trigger.trial.subject();
                session.conclusions.borrow_mut().insert(test, Conclusion::Explained(vec![case.clone()]));
                taken.entry(test).and_modify(|investigation| investigation.cases.push(case));
            }
            taken.into_values().collect()
        };
        self.searches.push(screening.boxed_local());
    }

    fn take(&mut self, test: TestId) -> Option<Investigation<'s, 'a>> {
        self.busy.insert(test);
        self.resting.remove(&test)
    }

    fn take_back(&mut self, investigation: Investigation<'s, 'a>) {
        let test = investigation.test();
        for case in investigation.cases.iter().filter(|case| !case.is_screened && screen::can_share(case)) {
            if self.root_causes.iter().all(|known| known.first.factor != case.factor) {
                self.root_causes.push(RootCause { first: case.clone(), screened: BTreeSet::new() });
            }
        }
        self.session.suspicions.borrow_mut().remove(&test);
        self.leading.remove(&test);
        self.busy.remove(&test);
        self.waiting.insert(test);
        self.resting.insert(test, investigation);
    }
}
