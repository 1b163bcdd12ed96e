//! Every scan that ran, kept so that a candidate's failures can be set beside its passes.

use std::rc::Rc;

use crate::stats::Tally;
use crate::{Outcome, Run, TestId, TestResult, Trial};

pub struct Sightings {
    scans: Vec<Rc<(Trial, Run)>>,
    /// By test: which scan, and where in its results.
    places: Vec<Vec<(u32, u32)>>,
}

/// One result of one test in one scan.
#[derive(Clone)]
pub struct Sighting {
    scan: Rc<(Trial, Run)>,
    place: usize,
    pub is_baseline: bool,
}

impl Sightings {
    pub fn new(tests: usize) -> Self {
        Self { scans: Vec::new(), places: vec![Vec::new(); tests] }
    }

    pub fn record(&mut self, trial: Trial, run: Run) {
        for (place, result) in run.results.iter().enumerate() {
            self.places[result.test].push((self.scans.len() as u32, place as u32));
        }
        self.scans.push(Rc::new((trial, run)));
    }

    pub fn of(&self, test: TestId) -> impl Iterator<Item = Sighting> {
        self.places[test].iter().map(|&(scan, place)| Sighting {
            scan: Rc::clone(&self.scans[scan as usize]),
            place: place as usize,
            is_baseline: scan == 0,
        })
    }

    pub fn has_run(&self, test: TestId) -> bool {
        !self.places[test].is_empty()
    }

    /// Skips count as neither.
    pub fn tally(&self, test: TestId) -> Tally {
        let mut tally = Tally::default();
        for sighting in self.of(test).filter(|sighting| *sighting.outcome() != Outcome::Skipped) {
            tally.record(sighting.outcome().failed());
        }
        tally
    }

    pub fn baseline(&self) -> Option<&Run> {
        self.scans.first().map(|scan| &scan.1)
    }

    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        self.scans.iter().map(|scan| &scan.1)
    }
}

impl Sighting {
    pub fn trial(&self) -> &Trial {
        &self.scan.0
    }

    fn result(&self) -> &TestResult {
        &self.scan.1.results[self.place]
    }

    pub fn outcome(&self) -> &Outcome {
        &self.result().outcome
    }

    /// What ran before it in its process.
    pub fn predecessors(&self) -> impl Iterator<Item = &TestResult> {
        let own = self.result();
        // Go's parallel tests start early but wait for the others, so "before" means before it ended.
        self.others().filter(move |other| other.process == own.process && other.started < own.ended())
    }

    pub fn follows(&self, tests: &[TestId]) -> bool {
        tests.iter().all(|&test| self.predecessors().any(|ran| ran.test == test))
    }

    /// What had run in other processes by the time it started.
    pub fn finished_elsewhere(&self) -> impl Iterator<Item = &TestResult> {
        let own = self.result();
        self.others().filter(move |other| other.process != own.process && other.ended() <= own.started)
    }

    /// What ran in other processes at about the same time, the longest first.
    pub fn overlapping(&self) -> Vec<TestId> {
        let (own, slack) = (self.result(), std::time::Duration::from_millis(20));
        let mut others: Vec<_> = (self.others())
            .filter(|other| other.process != own.process)
            .filter(|other| other.started < own.ended() + slack && own.started < other.ended() + slack)
            .collect();
        others.sort_by_key(|other| std::cmp::Reverse(other.duration));
        others.iter().map(|other| other.test).collect()
    }

    fn others(&self) -> impl Iterator<Item = &TestResult> {
        let results = self.scan.1.results.iter().enumerate();
        results.filter(|(place, _)| *place != self.place).map(|(_, result)| result)
    }
}
