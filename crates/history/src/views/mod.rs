//! What the history says, as commands print it, the API returns it and pages show it.

mod timeline;
mod triage;
mod words;

use flakelab_diagnosis::report::words::headline;
use flakelab_diagnosis::report::{Finding, Verdict};
use flakelab_reports::Attempt;
use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray};

pub use self::timeline::Timeline;
pub use self::triage::{Failure, Kind, Triaged};
pub use self::words::{LEGEND, short};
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

/// A test's status as it is shown. It also tells apart the kinds of test that are neither flaky nor regressed.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display, VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Label {
    Flaky,
    Regressed,
    /// It fails now, but has never passed, or has only just begun to fail.
    Failing,
    /// `hunt` or `stress` found it to be flaky.
    Diagnosed,
    #[default]
    Stable,
    /// The main branch no longer runs it.
    Gone,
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
    /// The tests with that label.
    pub failing: usize,
    pub trunk: String,
    /// The main branch has no run, so nothing can be called regressed.
    #[serde(default)]
    pub lacks_trunk: bool,
    #[serde(flatten)]
    pub choices: Choices,
    /// Each day up to that of the last run.
    pub trend: Vec<Day>,
    /// Flaky tests by cost, then regressed ones, then the rest if they were asked for.
    pub tests: Vec<Ranked>,
    /// The tests that are labelled failing or diagnosed.
    #[serde(default)]
    pub others: Vec<Ranked>,
    /// Stable tests that a search found, and that only `all` lists.
    #[serde(default)]
    pub more_found: usize,
}

/// What the history can be filtered by.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Choices {
    pub branches: Vec<String>,
    pub environments: Vec<String>,
    /// Of the tests that have failed. Only a ranking has these.
    #[serde(default)]
    pub owners: Vec<String>,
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
    #[serde(default)]
    pub label: Label,
    /// The re-runs that it costs for each run, recent ones weighing more.
    pub score: f64,
    pub runs: usize,
    /// The runs in which it failed for no reason in the code, their share, and the time that those failures took.
    pub flaky_runs: usize,
    pub rate: f64,
    pub time_lost_ms: u64,
    /// Of the first of its `regressions`.
    #[serde(flatten)]
    pub since: Since,
    /// More than one if environments broke at different commits.
    #[serde(default)]
    pub regressions: Vec<Regression>,
    /// Where it has its label, and whether it is the same everywhere that it runs.
    pub environments: Vec<String>,
    pub everywhere: bool,
    /// If it has regressed in some environments: those in which it is flaky.
    #[serde(default)]
    pub also_flaky_in: Vec<String>,
    pub diagnosed: Option<Diagnosed>,
    #[serde(default)]
    pub owners: Vec<String>,
    pub quarantined: bool,
    pub last: flakelab_reports::Status,
    /// Its last runs, oldest first.
    pub strip: Vec<Mark>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Since {
    /// The first commit at which a regressed test failed.
    pub since_commit: Option<String>,
    /// Set if commits between this one and `since_commit` went untested. Any of those may have broken it.
    pub last_good_commit: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Regression {
    #[serde(flatten)]
    pub since: Since,
    pub environments: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TestHistory {
    pub schema: u32,
    #[serde(flatten)]
    pub ranked: Ranked,
    /// The entry that mutes it, or would but for its last day.
    pub quarantine: Option<Standing>,
    /// Further entries that cover it.
    #[serde(default)]
    pub overlapping: Vec<Standing>,
    /// Its latest runs, oldest commit first.
    pub timeline: Vec<TestRun>,
    /// The runs before those in which it failed.
    #[serde(default)]
    pub earlier_failures: Vec<TestRun>,
    /// The most common kind first.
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
    /// The latest of the messages that have one signature.
    pub message: String,
    pub count: usize,
    /// One for each first line, the most common first.
    #[serde(default)]
    pub variants: Vec<Variant>,
    pub last_seen: Timestamp,
    pub environments: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Variant {
    pub message: String,
    pub count: usize,
}

/// What `hunt` or `stress` found. It is shown with the test, and never counts in a score.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Diagnosis {
    pub test: String,
    #[serde(flatten)]
    pub by: Occasion,
    pub finding: Finding,
    /// The later command that no longer found it.
    pub cleared: Option<Occasion>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Occasion {
    pub command: String,
    pub at: Timestamp,
    pub commit: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Diagnosed {
    pub headline: String,
    #[serde(flatten)]
    pub by: Occasion,
}

impl Diagnosis {
    /// None unless it says that the test passes and fails on the same code.
    pub fn in_brief(&self) -> Option<Diagnosed> {
        let is_flaky = matches!(self.finding.verdict, Verdict::Flaky | Verdict::EnvironmentDependent);
        is_flaky.then(|| Diagnosed { headline: headline(std::slice::from_ref(&self.finding)), by: self.by.clone() })
    }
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
    #[serde(flatten)]
    pub since: Since,
    /// The recorded tests that it covers, less those that the main branch no longer runs.
    #[serde(default)]
    pub covers: Vec<String>,
    /// Of those tests.
    #[serde(default)]
    pub owners: Vec<String>,
    /// Whether the main branch runs none of them any more.
    #[serde(default)]
    pub gone: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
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
    /// One page of the tests that failed at least once. The new ones come first, and those that passed on a retry last.
    pub failures: Vec<RunFailure>,
    /// One page of the tests, each with its milliseconds.
    pub slowest: Vec<(String, u32)>,
    pub timed_tests: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunFailure {
    /// As it was when the run was recorded.
    #[serde(flatten)]
    pub triaged: Triaged,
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
