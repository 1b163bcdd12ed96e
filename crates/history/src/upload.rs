//! What is recorded about a run. `run --save` writes an [`Upload`] as JSON, and a server takes one as JSON.

use std::collections::BTreeMap;

use flakelab_reports::{Attempt, Report, Status};
use flakelab_secrets::{Kind, mask, mask_ids};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::views::Failure;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Upload {
    /// The version of this format. The key also tells a saved run from other JSON.
    pub flakelab: u32,
    pub context: Context,
    /// The run's commit and some of its ancestors.
    #[serde(default)]
    pub commits: Vec<Commit>,
    pub reports: Vec<Evidence>,
    /// Of each test that failed, if the checkout has a CODEOWNERS file.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub owners: BTreeMap<String, Vec<String>>,
}

/// Where a run came from. What is not known is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Context {
    pub commit: String,
    /// The git tree that was tested, which two commits can share.
    pub tree: String,
    /// A digest of the uncommitted changes, if there were any.
    pub edits: String,
    /// A digest of the other files that git does not track, less reports and what the tests wrote.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub data: String,
    pub branch: String,
    /// Commits at which the branch has stood, and that are not known to be ancestors of this one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub former_tips: Vec<String>,
    /// The repository's main branch.
    pub trunk: String,
    pub environment: String,
    /// The CI service that ran it.
    pub service: String,
    pub run_id: String,
    pub shard: String,
    /// The CI job's name, which is the same in every run and for all of its shards.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub job: String,
    /// Differs between the tries of one job within a run.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub attempt: String,
    #[serde(default = "Timestamp::now")]
    pub at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Commit {
    pub id: String,
    pub parents: Vec<String>,
    pub at: Timestamp,
}

/// One report.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Evidence {
    /// The same for two copies of the report.
    pub digest: String,
    /// The same for a file that has not been written again, whichever commit is checked out by then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// What went wrong outside any test.
    #[serde(default)]
    pub errors: Vec<String>,
    /// In running order.
    pub results: Vec<TestResult>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TestResult {
    pub test: String,
    /// Added to the run's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub environment: Option<String>,
    pub attempts: Vec<Attempt>,
    /// They are repeats, not retries, so a later pass does not make up for a failure.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub every_attempt_counts: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    pub reports: usize,
    /// Reports that had been recorded before.
    pub duplicates: usize,
    pub results: usize,
}

impl Context {
    /// Stands for the branch of a commit that is not known to be on any. Git refuses it as a branch's name.
    pub const DETACHED: &str = "(no branch)";
    pub const USUAL_TRUNKS: [&str; 3] = ["main", "master", "trunk"];

    pub(crate) fn environment_with(&self, own: Option<&str>) -> String {
        [self.environment.as_str(), own.unwrap_or_default()].join("/").trim_matches('/').into()
    }
}

impl Upload {
    pub const FORMAT: u32 = 1;

    pub fn new(context: Context, commits: Vec<Commit>, reports: Vec<Evidence>) -> Self {
        Self { flakelab: Self::FORMAT, context, commits, reports, owners: BTreeMap::new() }
    }

    /// Each test that failed at least once, in each environment.
    pub fn failures(&self) -> impl Iterator<Item = Failure> {
        self.reports.iter().flat_map(|report| &report.results).filter_map(|result| {
            let first = result.attempts.iter().find(|attempt| attempt.status == Status::Fail)?;
            let has_passed = result.attempts.last().is_some_and(|last| last.status == Status::Pass);
            Some(Failure {
                test: result.test.clone(),
                environment: self.context.environment_with(result.environment.as_deref()),
                message: first.message.lines().next().unwrap_or_default().into(),
                passed_on_retry: has_passed && !result.every_attempt_counts,
            })
        })
    }
}

impl Evidence {
    /// `ids` has the id of each of the report's cases.
    pub fn new(digest: String, report: Report, ids: Vec<String>) -> Self {
        let results = report.cases.into_iter().zip(ids);
        let results = results.map(|(case, test)| TestResult {
            test,
            environment: case.environment,
            attempts: case.attempts,
            every_attempt_counts: case.every_attempt_counts,
        });
        let mut evidence = Self { digest, file: None, errors: report.errors, results: results.collect() };
        evidence.mask_secrets();
        evidence
    }

    pub fn mask_secrets(&mut self) {
        mask_ids(self.results.iter_mut().map(|result| &mut result.test));
        let attempts = self.results.iter_mut().flat_map(|result| &mut result.attempts);
        let messages = attempts.map(|attempt| &mut attempt.message).chain(&mut self.errors);
        messages.filter(|message| !message.is_empty()).for_each(|message| mask(message, Kind::Message));
    }
}

impl std::ops::AddAssign for Receipt {
    fn add_assign(&mut self, other: Self) {
        *self = Self {
            reports: self.reports + other.reports,
            duplicates: self.duplicates + other.duplicates,
            results: self.results + other.results,
        };
    }
}
