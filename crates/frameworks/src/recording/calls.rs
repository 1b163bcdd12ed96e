//! The reports that the hooks leave, one for each call of a runner, and how they make one run.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use flakelab_reports::{Attempt, Case, Report};
use serde::{Deserialize, Serialize};

pub const FOLDER: &str = "calls";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Call {
    pub report: Report,
    /// It was told to run some tests only, as when a tool runs failed ones again.
    pub may_be_retry: bool,
    /// The tox environment or nox session.
    pub environment: Option<String>,
}

/// The file for a call's report. It is made as the call begins, so an empty one shows a runner that died.
pub struct Slot(File);

impl Slot {
    pub fn new(recording: &Path) -> Result<Self> {
        Ok(Self(tempfile::NamedTempFile::new_in(recording.join(FOLDER))?.keep()?.0))
    }

    pub fn fill(mut self, report: Report, may_be_retry: bool) -> Result<()> {
        Ok(self.0.write_all(&serde_json::to_vec(&Call { report, may_be_retry, environment: None })?)?)
    }
}

pub fn merge(recording: &Path) -> Result<Option<Report>> {
    let mut files: Vec<_> = fs::read_dir(recording.join(FOLDER)).into_iter().flatten().flatten().collect();
    files.sort_by_cached_key(|file| file.metadata().and_then(|metadata| metadata.modified()).ok());
    let mut run = Run::default();
    for file in &files {
        match serde_json::from_slice(&fs::read(file.path())?) {
            Ok(call) => run.add(call),
            Err(_) => run.report.errors.push("a test runner ended without giving its results".into()),
        }
    }
    Ok((!files.is_empty()).then_some(run.report))
}

#[derive(Default)]
struct Run {
    report: Report,
    /// Where each test's latest case is, and how many it has.
    known: HashMap<(flakelab_reports::Place, String, Option<String>), (usize, usize)>,
}

impl Run {
    fn add(&mut self, Call { mut report, may_be_retry, environment }: Call) {
        report.number_namesakes();
        for case in &mut report.cases {
            case.environment = joined(environment.clone(), case.environment.take());
            for attempt in case.attempts.iter_mut().filter(|attempt| !attempt.message.is_empty()) {
                *attempt = Attempt::new(attempt.status, attempt.millis.into(), &attempt.message);
            }
        }
        let has_failed =
            |case: &Case| self.known.get(&case.identity()).is_some_and(|it| self.report.cases[it.0].ever_failed());
        let is_retry = may_be_retry && report.cases.iter().all(has_failed);
        for mut case in report.cases {
            let (latest, count) = self.known.entry(case.identity()).or_default();
            if is_retry {
                self.report.cases[*latest].add_run(case, true);
                continue;
            }
            // A command runs a test twice to try it under other conditions, so two outcomes prove no flake.
            (*latest, *count) = (self.report.cases.len(), *count + 1);
            case.environment = joined(case.environment, (*count > 1).then(|| format!("#{count}")));
            self.report.cases.push(case);
        }
        self.report.errors.extend(report.errors);
        self.report.copies.extend(report.copies);
    }
}

fn joined(outer: Option<String>, inner: Option<String>) -> Option<String> {
    outer.into_iter().chain(inner).filter(|part| !part.is_empty()).reduce(|outer, inner| format!("{outer}/{inner}"))
}
