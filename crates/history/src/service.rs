use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::quarantine::Entry;
use crate::views::{Diagnosis, FailedRun, Ranking, Standing, TestHistory};
use crate::{Receipt, Upload};

/// One project's history, in a database or behind a server. A `test` is an id, or a part of one id.
pub trait History {
    fn record(&self, upload: &Upload) -> Result<Receipt>;
    fn record_diagnoses(&self, diagnoses: &[Diagnosis]) -> Result<()>;
    fn rank(&self, filter: &Filter) -> Result<Ranking>;
    fn show(&self, test: &str, filter: &Filter) -> Result<TestHistory>;
    /// The latest runs in which the noisiest `count` tests failed.
    fn failed_runs(&self, count: usize) -> Result<Vec<FailedRun>>;
    fn quarantined(&self) -> Result<Vec<Standing>>;
    /// Returns the entry with the test's whole id.
    fn quarantine(&self, entry: Entry) -> Result<Entry>;
    fn release(&self, test: &str) -> Result<Entry>;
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
}
