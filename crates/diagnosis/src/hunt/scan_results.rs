//! Every scan that ran, kept so that a candidate's failures can be set beside its passes.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use crate::stats::Tally;
use crate::{Outcome, Run, TestId, TestResult, Trial};

pub struct ScanResults {
    scans: RefCell<Vec<Rc<Scan>>>,
    tests: RefCell<Vec<Record>>,
}

pub struct Scan {
    pub trial: Trial,
    pub run: Run,
    /// Where each test's results are.
    places: OnceCell<HashMap<TestId, Vec<usize>>>,
}

#[derive(Clone, Default)]
struct Record {
    /// Which scan, and where in its results.
    places: Vec<(u32, u32)>,
    tally: Tally,
}

/// One result of one test in one scan.
#[derive(Clone)]
pub struct ScanResult {
    scan: Rc<Scan>,
    /// Which scan, and where in its results.
    pub id: (u32, u32),
}

impl ScanResults {
    pub fn new(tests: usize) -> Self {
        Self { scans: RefCell::default(), tests: vec![Record::default(); tests].into() }
    }

    pub fn record(&self, trial: Trial, run: Run) {
        let (mut scans, mut tests) = (self.scans.borrow_mut(), self.tests.borrow_mut());
        for (place, result) in run.results.iter().enumerate() {
            tests[result.test].places.push((scans.len() as u32, place as u32));
            if result.outcome != Outcome::Skipped {
                tests[result.test].tally.record(result.outcome.failed());
            }
        }
        scans.push(Rc::new(Scan { trial, run, places: OnceCell::new() }));
    }

    pub fn of(&self, test: TestId) -> impl Iterator<Item = ScanResult> {
        let places = self.tests.borrow()[test].places.clone();
        places.into_iter().map(|id| ScanResult { scan: Rc::clone(&self.scans.borrow()[id.0 as usize]), id })
    }

    pub fn failures(&self, test: TestId) -> impl Iterator<Item = ScanResult> {
        self.of(test).filter(|result| result.outcome().failed())
    }

    pub fn has_run(&self, test: TestId) -> bool {
        !self.tests.borrow()[test].places.is_empty()
    }

    /// Skips count as neither.
    pub fn tally(&self, test: TestId) -> Tally {
        self.tests.borrow()[test].tally
    }

    /// The baseline comes first.
    pub fn scans(&self) -> Vec<Rc<Scan>> {
        self.scans.borrow().clone()
    }
}

impl ScanResult {
    pub fn trial(&self) -> &Trial {
        &self.scan.trial
    }

    pub fn is_baseline(&self) -> bool {
        self.id.0 == 0
    }

    fn own(&self) -> &TestResult {
        &self.scan.run.results[self.id.1 as usize]
    }

    pub fn outcome(&self) -> &Outcome {
        &self.own().outcome
    }

    /// A test may start early and wait for the others of its process, so "before" means before it ended.
    fn is_after(&self, other: &TestResult) -> bool {
        let own = self.own();
        !std::ptr::eq(own, other) && other.process == own.process && other.started < own.ended()
    }

    /// What ran before it in its process.
    pub fn predecessors(&self) -> impl Iterator<Item = &TestResult> {
        self.scan.run.results.iter().filter(|other| self.is_after(other))
    }

    pub fn follows(&self, tests: &[TestId]) -> bool {
        let results = &self.scan.run.results;
        let places = self.scan.places.get_or_init(|| {
            let mut places: HashMap<_, Vec<_>> = HashMap::new();
            results.iter().enumerate().for_each(|(place, result)| places.entry(result.test).or_default().push(place));
            places
        });
        tests
            .iter()
            .all(|test| places.get(test).is_some_and(|it| it.iter().any(|&place| self.is_after(&results[place]))))
    }

    /// Whether it met all that the last test of `trial` meets.
    pub fn has_all_of(&self, trial: &Trial) -> bool {
        let has = |setting: &crate::Setting| match self.trial().conditions.moves(setting) {
            true => self.trial().conditions.contains(setting),
            false => setting.pinned().as_ref() == Some(setting),
        };
        trial.conditions.iter().all(has) && self.follows(trial.before())
    }

    /// What had run in other processes by the time it started.
    pub fn finished_elsewhere(&self) -> impl Iterator<Item = &TestResult> {
        self.elsewhere().filter(|other| other.ended() <= self.own().started)
    }

    /// What ran in other processes at about the same time, the longest first.
    pub fn overlapping(&self) -> Vec<TestId> {
        let (own, slack) = (self.own(), std::time::Duration::from_millis(20));
        let overlaps = |other: &&TestResult| other.started < own.ended() + slack && own.started < other.ended() + slack;
        let mut others: Vec<_> = self.elsewhere().filter(overlaps).collect();
        others.sort_by_key(|other| std::cmp::Reverse(other.duration));
        others.iter().map(|other| other.test).collect()
    }

    fn elsewhere(&self) -> impl Iterator<Item = &TestResult> {
        self.scan.run.results.iter().filter(|other| other.process != self.own().process)
    }
}
