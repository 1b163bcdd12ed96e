use std::collections::HashMap;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Of a failure message.
const LONGEST_MESSAGE: usize = 4000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub format: Format,
    /// In the order that they ran, as far as the format shows it.
    pub cases: Vec<Case>,
    /// What went wrong outside any test, such as a file that did not load.
    pub errors: Vec<String>,
    pub started: Option<Timestamp>,
    /// Results that were replayed from Go's cache. They are no new evidence, and are not among `cases`.
    pub cached: usize,
    /// Other reports that the runner wrote of the same run.
    pub copies: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    #[default]
    Junit,
    PytestJunit,
    VitestJunit,
    JestJunit,
    PlaywrightJunit,
    Pytest,
    Vitest,
    Jest,
    Playwright,
    Go,
}

impl Format {
    /// If a test that passed on a retry can look like a plain pass in this format: what shows it.
    pub fn how_to_see_retries(self) -> Option<&'static str> {
        match self {
            Self::PytestJunit => Some("`flakelab run -- pytest` records them with any version of pytest-rerunfailures"),
            Self::VitestJunit => Some("Vitest's JSON reporter (--reporter=json) shows them"),
            Self::JestJunit => Some("Jest's JSON output (--json) shows them"),
            Self::PlaywrightJunit => Some("Playwright's JSON reporter (--reporter=json) shows them"),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Case {
    pub place: Place,
    pub name: String,
    /// What sets it apart from the same test elsewhere in the run, such as a Playwright project.
    pub environment: Option<String>,
    pub attempts: Vec<Attempt>,
    /// The attempts may be repeats, or separate tests, so a later pass does not make up for a failure.
    #[serde(default)]
    pub every_attempt_counts: bool,
    /// A Go test that failed only because a subtest did.
    #[serde(default)]
    pub failed_through_subtests: bool,
    /// A Go test that called Tailscale's `flakytest.Mark`.
    #[serde(default)]
    pub is_marked_flaky: bool,
    /// The Go tests that it is a subtest of, innermost first. Its name cannot tell, as `t.Run` takes slashes.
    #[serde(default)]
    pub parents: Vec<String>,
    /// Its failure was kept from the runner's exit status.
    #[serde(default)]
    pub is_muted: bool,
}

/// Where a report says that a test is.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    /// A file: absolute on the machine that ran it, or relative to some folder of the project.
    File(String),
    /// A file below a folder, which is absolute on the machine that ran it.
    Below { folder: String, file: String },
    /// pytest's JUnit form of a file and its classes, joined with dots.
    Dotted(String),
    /// A class or the like, which two packages of a monorepo may both have.
    Named(String),
    /// A Go package, whose name is unique.
    Imported(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attempt {
    pub status: Status,
    pub millis: u32,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Skip,
    Pass,
    Fail,
}

impl Attempt {
    pub fn new(status: Status, millis: f64, message: &str) -> Self {
        let message = if status == Status::Fail {
            console::strip_ansi_codes(message).trim().replace("\r\n", "\n")
        } else {
            String::new()
        };
        Self {
            status,
            millis: millis.round() as u32,
            message: message[..message.floor_char_boundary(LONGEST_MESSAGE)].into(),
        }
    }
}

impl Case {
    pub fn new(place: Place, name: String, attempts: Vec<Attempt>) -> Self {
        Self {
            place,
            name,
            environment: None,
            attempts,
            every_attempt_counts: false,
            failed_through_subtests: false,
            is_marked_flaky: false,
            parents: Vec::new(),
            is_muted: false,
        }
    }

    pub fn identity(&self) -> (Place, String, Option<String>) {
        (self.place.clone(), self.name.clone(), self.environment.clone())
    }

    pub fn ever_failed(&self) -> bool {
        self.attempts.iter().any(|attempt| attempt.status == Status::Fail)
    }

    /// Whether it stands as a failure once its retries are counted.
    pub fn is_failing(&self) -> bool {
        let passed_at_last = self.attempts.last().is_some_and(|last| last.status == Status::Pass);
        self.ever_failed() && (self.every_attempt_counts || !passed_at_last)
    }

    /// Adds a later run of the same test. Only a retry can make up for a failure.
    pub fn add_run(&mut self, later: Self, is_retry: bool) {
        self.every_attempt_counts = later.is_failing() || !is_retry && self.is_failing();
        if later.ever_failed() {
            self.failed_through_subtests =
                later.failed_through_subtests && (self.failed_through_subtests || !self.ever_failed());
        }
        self.is_muted |= later.is_muted;
        self.attempts.extend(later.attempts);
    }
}

impl Report {
    /// For a runner whose names are unique: a test that is there twice was repeated.
    pub fn fold_repeats(&mut self) {
        let mut places = HashMap::new();
        for case in std::mem::take(&mut self.cases) {
            match *places.entry(case.identity()).or_insert(self.cases.len()) {
                first if first < self.cases.len() => self.cases[first].add_run(case, false),
                _ => self.cases.push(case),
            }
        }
    }

    /// Two tests with one name stay two tests: the second becomes `name#2`.
    pub fn number_namesakes(&mut self) {
        let mut seen = HashMap::new();
        for case in &mut self.cases {
            let nth = seen.entry(case.identity()).and_modify(|nth| *nth += 1).or_insert(1);
            if *nth > 1 {
                case.name = format!("{}#{nth}", case.name);
            }
        }
    }
}
