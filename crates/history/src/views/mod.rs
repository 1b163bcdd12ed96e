//! What the history says, as commands print it, the API returns it and pages show it.

mod words;

use flakelab_diagnosis::report::Finding;
use flakelab_reports::Attempt;
use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use strum::Display;

pub use self::words::{LEGEND, Timeline, short};
use crate::quarantine::Entry;

/// How many of a test's latest runs are shown as marks.
pub const STRIP: usize = 30;
/// And how many have their duration read, which means reading a whole run's.
pub const TIMED_RUNS: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    Flaky,
    Regressed,
    Stable,
}

/// What one run of a test is taken to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Mark {
    Skip,
    /// It failed, but so did nearly everything else.
    Outage,
    Pass,
    /// A failure that is neither of the two below: a break that was fixed, one on a branch, or one too new to tell.
    Fail,
    Flake,
    Regression,
}

impl Mark {
    pub fn is_failure(self) -> bool {
        self > Self::Pass
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ranking {
    pub schema: u32,
    pub runs: usize,
    /// Runs in which nearly everything failed. Their failures are not counted.
    pub outages: usize,
    pub known_tests: usize,
    /// Stable tests whose last run failed.
    pub failing: usize,
    pub trunk: String,
    pub branches: Vec<String>,
    pub environments: Vec<String>,
    /// The last days that had runs.
    pub trend: Vec<Day>,
    /// Flaky tests by cost, then regressed ones, then the rest if they were asked for.
    pub tests: Vec<Ranked>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Day {
    pub date: Date,
    pub runs: usize,
    /// Those with at least one flaky failure.
    pub flaky_runs: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ranked {
    pub test: String,
    pub status: Status,
    /// The re-runs that it costs for each run, recent ones weighing more.
    pub score: f64,
    pub runs: usize,
    /// The runs in which it failed for no reason in the code, their share, and the time that those failures took.
    pub flaky_runs: usize,
    pub rate: f64,
    pub time_lost_ms: u64,
    /// The first commit at which a regressed test failed.
    pub since_commit: Option<String>,
    /// Set if commits between this one and `since_commit` went untested.
    pub last_good_commit: Option<String>,
    /// Where it has its status, and whether that is everywhere that it runs.
    pub environments: Vec<String>,
    pub everywhere: bool,
    pub quarantined: bool,
    pub last: flakelab_reports::Status,
    /// Its last runs, oldest first.
    pub strip: Vec<Mark>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TestHistory {
    pub schema: u32,
    #[serde(flatten)]
    pub ranked: Ranked,
    pub quarantine: Option<Standing>,
    /// Its latest runs, oldest commit first.
    pub timeline: Vec<TestRun>,
    /// Its latest failures, the most common message first.
    pub failures: Vec<FailureGroup>,
    pub diagnoses: Vec<Diagnosis>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TestRun {
    pub run: i64,
    pub commit: String,
    pub branch: String,
    pub environment: String,
    pub at: Timestamp,
    /// False on another branch, and with uncommitted changes.
    pub on_line: bool,
    pub mark: Mark,
    /// A lone pass or skip is listed for the very latest runs only.
    pub attempts: Vec<Attempt>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FailureGroup {
    /// The latest of the messages that differ only in their numbers.
    pub message: String,
    pub count: usize,
    pub last_seen: Timestamp,
    pub environments: Vec<String>,
}

/// What `hunt` or `stress` found. It is shown with the test, and never counts in a score.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Diagnosis {
    pub test: String,
    pub command: String,
    pub at: Timestamp,
    pub commit: String,
    pub finding: Finding,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Standing {
    #[serde(flatten)]
    pub entry: Entry,
    pub expired: bool,
    /// Whether it has passed often enough in a row to come out.
    pub ready: bool,
    pub streak: u32,
    pub streak_needed: u32,
    pub status: Status,
    pub since_commit: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunSummary {
    pub run: i64,
    pub at: Timestamp,
    pub commit: String,
    pub branch: String,
    pub environment: String,
    pub run_id: String,
    pub shards: usize,
    pub passed: u64,
    /// Failed and then passed.
    pub retried: u64,
    pub failed: u64,
    pub skipped: u64,
    pub errors: Vec<String>,
    pub is_outage: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunDetail {
    #[serde(flatten)]
    pub summary: RunSummary,
    /// The first of the tests that failed at least once.
    pub failures: Vec<RunFailure>,
    /// Each with its milliseconds.
    pub slowest: Vec<(String, u32)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunFailure {
    pub test: String,
    pub mark: Mark,
    pub attempts: Vec<Attempt>,
}

/// A run in which tests failed, for a hunt to start from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FailedRun {
    pub order: Vec<String>,
    /// Each with the first line of its failure.
    pub failures: Vec<(String, String)>,
    pub at: Option<Timestamp>,
}
