use std::cmp::Reverse;

use jiff::Timestamp;
use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use crate::Context;

#[derive(Serialize, Deserialize)]
pub struct Origin {
    #[serde(flatten)]
    pub context: Context,
    pub errors: Vec<String>,
}

/// A test that failed at least once in a part.
#[derive(Clone, Copy, Debug)]
pub struct Failed {
    pub test: u32,
    pub failures: u32,
    pub passes: u32,
    /// Spent in the attempts that failed.
    pub millis: u32,
    pub passed_at_last: bool,
    pub signature: u32,
}

/// What one job said about one environment. The ledger works out the fields after `failed`.
#[derive(Default)]
pub struct Part {
    pub id: i64,
    pub run: i64,
    pub context: Context,
    pub errors: Vec<String>,
    pub passed: RoaringBitmap,
    pub skipped: RoaringBitmap,
    /// Sorted by test.
    pub failed: Vec<Failed>,
    /// The commit's place in the ledger's order. A run without a commit has a place of its own.
    pub position: usize,
    /// An index into the ledger's `environments`.
    pub environment: usize,
    /// The same for parts in which one job tested the same code in the same environment.
    pub setup: usize,
    /// Whether another part has its setup.
    pub has_twins: bool,
    /// The id of the part that this one is a retry of, or else its own.
    pub first_try: i64,
    /// Whether its run has other parts.
    pub has_siblings: bool,
    /// Whether it is a run of the main branch, at a commit which that branch still has.
    pub is_on_trunk: bool,
    pub is_outage: bool,
}

impl Part {
    pub fn failure_of(&self, test: u32) -> Option<&Failed> {
        self.failed.binary_search_by_key(&test, |failed| failed.test).ok().map(|place| &self.failed[place])
    }

    /// The tests that passed or failed.
    pub fn ran(&self) -> RoaringBitmap {
        &self.passed | self.failed.iter().map(|failed| failed.test).collect::<RoaringBitmap>()
    }

    pub fn size(&self) -> usize {
        self.passed.len() as usize + self.failed.len()
    }

    /// The tests that never passed in it.
    pub fn broken(&self) -> impl Iterator<Item = u32> {
        self.failed.iter().filter(|failed| failed.passes == 0).map(|failed| failed.test)
    }

    /// Someone's working tree says nothing about its commit. A CI job's own changes are the same every time.
    pub fn speaks_for_its_commit(&self) -> bool {
        self.context.edits.is_empty() || !self.context.service.is_empty()
    }

    /// Orders the parts of a run. Of reports that came together, a retry is the smaller.
    pub fn turn(&self) -> (Timestamp, Reverse<usize>, i64) {
        (self.context.at, Reverse(self.size()), self.id)
    }

    /// Whether the CI service ran the same job again.
    pub fn replaces(&self, earlier: &Self) -> bool {
        self.context.job == earlier.context.job
            && self.context.attempt != earlier.context.attempt
            && (earlier.size() == 0 || !self.ran().is_disjoint(&earlier.ran()))
    }

    /// Whether it is the same job again, or only the tests that had failed. Both parts are of one run.
    pub(super) fn retries(&self, earlier: &Self) -> bool {
        let is_few = (1..earlier.size()).contains(&self.size()) && self.size() <= earlier.failed.len();
        is_few && self.ran().iter().all(|test| earlier.failure_of(test).is_some()) || self.replaces(earlier)
    }
}
