use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::{Change, Observations, TestId, Uncollected};

/// What happened in one trial.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    /// In the order that the tests started, which a plugin may have changed. A test that never ran is absent.
    pub results: Vec<TestResult>,
    /// What did not collect under the trial's conditions.
    pub uncollected: Vec<Uncollected>,
    /// What failed after its tests had passed, and is no one test's doing.
    pub errors: Vec<Uncollected>,
    /// The answer to [`Probe::Explain`](crate::Probe::Explain), the most relevant to the last test first.
    pub changes: Vec<Change>,
    /// How many of the first of those are named in the code that ran, and so are worth showing without a proof.
    pub likely_changes: usize,
    /// The files that the trial created, changed or removed.
    pub files_left: Vec<Change>,
    /// The time of its job, preparing included.
    pub took: Duration,
    /// None if it was answered from a journal.
    #[serde(skip)]
    pub began: Option<SystemTime>,
}

impl Run {
    /// Runs that had processes of their own, as one.
    pub fn joined(parts: impl IntoIterator<Item = Self>) -> Self {
        let (mut whole, mut processes) = (Self::default(), 0);
        for mut part in parts {
            part.results.iter_mut().for_each(|result| result.process += processes);
            processes = part.results.iter().map(|result| result.process + 1).max().unwrap_or(processes);
            whole.results.extend(part.results);
            whole.uncollected.extend(part.uncollected);
            whole.errors.extend(part.errors);
            whole.changes.extend(part.changes);
            whole.files_left.extend(part.files_left);
            whole.took += part.took;
        }
        whole
    }

    /// The last result of `test`.
    pub fn result(&self, test: TestId) -> Option<&TestResult> {
        self.results.iter().rfind(|result| result.test == test)
    }

    pub fn outcome(&self, test: TestId) -> &Outcome {
        self.result(test).map_or(&Outcome::Skipped, |result| &result.outcome)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Row", into = "Row")]
pub struct TestResult {
    pub test: TestId,
    pub outcome: Outcome,
    /// Results share this number when they shared a process.
    pub process: u32,
    /// Since the trial began.
    pub started: Duration,
    pub duration: Duration,
    pub observations: Option<Box<Observations>>,
}

/// A result as it is stored, with its times in nanoseconds. There may be a million of them.
type Row = (TestId, Outcome, u32, u64, u64, Option<Box<Observations>>);

impl From<TestResult> for Row {
    fn from(it: TestResult) -> Self {
        (it.test, it.outcome, it.process, it.started.as_nanos() as u64, it.duration.as_nanos() as u64, it.observations)
    }
}

impl From<Row> for TestResult {
    fn from((test, outcome, process, started, duration, observations): Row) -> Self {
        let [started, duration] = [started, duration].map(Duration::from_nanos);
        Self { test, outcome, process, started, duration, observations }
    }
}

impl TestResult {
    pub fn ended(&self) -> Duration {
        self.started + self.duration
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Passed,
    /// Also an expected failure.
    Skipped,
    Failed(Box<Failure>),
}

impl Outcome {
    pub fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Failed(failure) => Some(failure),
            _ => None,
        }
    }

    pub fn hung(&self) -> bool {
        self.failure().is_some_and(|failure| failure.kind == FailureKind::Hang)
    }

    pub fn failed(&self) -> bool {
        self.failure().is_some()
    }

    pub fn passed(&self) -> bool {
        *self == Self::Passed
    }
}

impl From<Failure> for Outcome {
    fn from(failure: Failure) -> Self {
        Self::Failed(Box::new(failure))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Failure {
    pub kind: FailureKind,
    /// Equal for two failures that are the same failure, such as one exception from one line.
    pub signature: String,
    /// The project's line at which it failed.
    pub location: Option<Location>,
    /// One line.
    pub message: String,
    /// The last few of the project's frames, the innermost last.
    pub traceback: Vec<String>,
    /// Everything that the runner printed, if it was asked for.
    pub transcript: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Location {
    /// From the working directory.
    pub file: String,
    pub line: u32,
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    #[default]
    Error,
    Crash,
    Hang,
    Race,
}
