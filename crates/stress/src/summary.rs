//! What a stress run found. `stress --json` prints a [`Summary`].

use flakelab_diagnosis::shard::Label;
use flakelab_diagnosis::stats::{Tally, rate_that_could_hide};
use flakelab_diagnosis::{Skipped, Uncollected};
use serde::{Deserialize, Serialize};

use crate::{Row, Status, Stressed};

#[derive(Default, Serialize, Deserialize)]
pub struct Summary {
    pub schema: u32,
    pub complete: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<Label>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing_shards: Vec<u32>,
    pub count: u32,
    pub race: bool,
    pub seed: u64,
    /// With 95% confidence, a test that passed fails less often than this.
    pub could_have_missed: f64,
    pub skipped: Vec<Skipped>,
    pub uncollected: Vec<Uncollected>,
    /// The packages that failed after their tests had passed together.
    #[serde(default)]
    pub errors: Vec<Uncollected>,
    pub tests: Vec<Entry>,
    pub runner: String,
    /// What the next command needs to run tests the same way.
    pub flags: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Entry {
    #[serde(flatten)]
    pub row: Row,
    /// Only for a test that failed in this run.
    #[serde(flatten)]
    pub failed: Option<Failed>,
}

#[derive(Serialize, Deserialize)]
pub struct Failed {
    pub runs: u32,
    pub failures: u32,
    pub failure_rate: f64,
    pub interval: (f64, f64),
    pub messages: Vec<String>,
}

impl Failed {
    /// None if nothing failed.
    pub fn new(tally: Tally, messages: Vec<String>) -> Option<Self> {
        let Tally { runs, failures } = tally;
        (!messages.is_empty()).then(|| Self {
            runs,
            failures,
            failure_rate: tally.rate(),
            interval: tally.interval(),
            messages,
        })
    }

    pub fn of(stressed: &Stressed) -> Option<Self> {
        Self::new(stressed.tally, stressed.failures.iter().map(|(failure, _)| failure.message.clone()).collect())
    }
}

pub fn could_have_missed(rows: &[Row], count: u32, modes: u32) -> f64 {
    let passed = rows.iter().filter(|row| row.status == Status::Pass && row.pass_count > 0);
    rate_that_could_hide(passed.map(|row| row.pass_count / modes).min().unwrap_or(count))
}
