use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::quarantine::Entry;
use crate::views::{Diagnosis, FailedRun, Failure, Ranking, Standing, TestHistory, Triaged};
use crate::{Receipt, Upload};

/// One project's history, in a database or behind a server. A `test` is an id, or a part of one id.
pub trait History {
    fn record(&self, upload: &Upload) -> Result<Receipt>;
    fn record_diagnoses(&self, diagnoses: &[Diagnosis]) -> Result<()>;
    /// Those that have not been cleared.
    fn diagnoses(&self) -> Result<Vec<Diagnosis>>;
    fn rank(&self, filter: &Filter) -> Result<Ranking>;
    fn show(&self, test: &str, filter: &Filter) -> Result<TestHistory>;
    /// What the main branch knows of each failure of a run that has not been recorded yet.
    fn triage(&self, failures: &[Failure]) -> Result<Vec<Triaged>>;
    /// The latest runs in which the noisiest `count` tests failed.
    fn failed_runs(&self, count: usize) -> Result<Vec<FailedRun>>;
    /// Quicker than `quarantined`, since it judges nothing.
    fn entries(&self) -> Result<Vec<Entry>>;
    fn quarantined(&self) -> Result<Vec<Standing>>;
    /// Returns the entry with the test's whole id.
    fn quarantine(&self, entry: Entry, rewrite: Rewrite) -> Result<Entry>;
    fn release(&self, test: &str) -> Result<Entry>;
}

/// What becomes of the entry that a test has already.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rewrite {
    #[default]
    Replace,
    /// What the new entry leaves empty stays as it is.
    Amend,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Filter {
    #[serde(rename = "env")]
    pub environment: Option<String>,
    pub branch: Option<String>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// Stable tests too.
    pub all: bool,
    /// Only tests whose id holds this text, stable ones included.
    pub search: Option<String>,
    /// Only the tests of this owner in CODEOWNERS.
    pub owner: Option<String>,
}
