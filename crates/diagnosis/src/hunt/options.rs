//! What the user asks of a hunt: which tests are judged, which are suspects, and how much effort it is worth.

use std::ops::Range;

use jiff::{Timestamp, ZonedDateTime};

use crate::shard::Shard;
use crate::{Dimension, Suite, TestId};

#[derive(Clone, Debug)]
pub struct Options {
    pub seed: u64,
    pub thorough: bool,
    pub dimensions: Vec<Dimension>,
    /// Diagnose only these tests. The others still run, as possible culprits.
    pub only: Option<Vec<TestId>>,
    /// `only` has the tests that a change touches. The others run once, after those, and are looked into if they fail.
    pub is_change: bool,
    /// Diagnose only this share of the tests.
    pub shard: Option<Shard>,
    pub reported: Vec<ReportedRun>,
    pub workers: u32,
    /// How many trials the lab runs at once.
    pub jobs: usize,
    pub now: ZonedDateTime,
}

/// A run that failed elsewhere. It is replayed before anything else is tried.
#[derive(Clone, Debug, Default)]
pub struct ReportedRun {
    pub order: Vec<TestId>,
    /// Each with the first line of its failure.
    pub failures: Vec<(TestId, String)>,
    pub at: Option<Timestamp>,
}

#[derive(Clone, Copy)]
pub struct Effort {
    /// Scans go from the cheapest to the dearest, wait while a failure is looked into, and end once all is explained.
    pub ends_when_explained: bool,
    /// Allowances are multiplied by this.
    pub scale: u32,
    pub sweeps: usize,
    /// The others take a sample of the suite.
    pub whole_sweeps: usize,
    /// For each test that draws random values.
    pub random_seeds: u32,
    /// How many cases of one function a sample takes.
    pub cases: usize,
    /// It also tries each variable by itself, real workers, every overlap, and each test twice.
    pub is_exhaustive: bool,
}

impl Options {
    /// The tests that scans are aimed at.
    pub fn judged(&self, suite: &Suite) -> Vec<TestId> {
        match &self.only {
            Some(only) => self.shard.unwrap_or(Shard::WHOLE).deal_by(only.clone(), |&test| test),
            None => self.suspects(suite).collect(),
        }
    }

    /// The tests that sweeps put before them: the whole suite, unless this is a shard of a hunt on all of it.
    pub(super) fn suspects(&self, suite: &Suite) -> Range<TestId> {
        self.shard.filter(|_| self.only.is_none()).map_or(suite.ids(), |shard| shard.stretch(suite))
    }

    pub(super) fn effort(&self) -> Effort {
        let usual = Effort {
            ends_when_explained: false,
            scale: 1,
            sweeps: 8,
            whole_sweeps: 3,
            // Misses a draw of 1 in 25 about three times in 10,000, and one of 1 in 100 about one time in seven.
            random_seeds: 200,
            cases: 4,
            is_exhaustive: false,
        };
        let deep = Effort {
            ends_when_explained: self.only.is_some() && !self.is_change,
            random_seeds: 2_000,
            cases: usize::MAX,
            ..usual
        };
        match (self.thorough, self.only.as_ref().filter(|_| !self.is_change)) {
            (true, _) => Effort { scale: 20, sweeps: 16, whole_sweeps: 16, is_exhaustive: true, ..deep },
            (false, Some(_)) => Effort { scale: 4, whole_sweeps: 4, ..deep },
            (false, None) => usual,
        }
    }
}
