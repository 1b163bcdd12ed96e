//! Runs the user's own test command as it is, in the foreground, and gets a report out of it.

mod files;
mod go;
mod go_text;
mod kind;
mod launch;
mod node;
mod pytest;

use std::path::{Path, PathBuf};

use anyhow::Result;
use flakelab_diagnosis::UserError;
use flakelab_reports::{Attempt, Case, Report, Status};

use self::kind::Kind;
use self::launch::Launcher;

pub struct Recording {
    /// The command's exit status, as a shell would give it.
    pub status: i32,
    /// Each with the file that it came from, if the command wrote it itself.
    pub reports: Vec<(Option<PathBuf>, Report)>,
    /// Why the reports may not be the whole story.
    pub doubts: Vec<String>,
    /// Whether flakelab ran failed tests again. A runner's own retries are in its exit status already.
    pub was_retried: bool,
}

pub fn record(command: &[String], retries: u32, report_patterns: &[String]) -> Result<Recording> {
    let launcher = Launcher::new()?;
    let mut recording = match Kind::of(command) {
        Some(Kind::Pytest) => pytest::record(&launcher, command, retries)?,
        Some(Kind::Go) => go::record(&launcher, command, retries)?,
        _ if retries > 0 => {
            return Err(UserError::new(
                "--retries works for pytest and go test only",
                "Turn on the runner's own retries, which flakelab records.",
            )
            .into());
        }
        Some(Kind::Vitest) => node::vitest(&launcher, command)?,
        Some(Kind::Playwright) => node::playwright(&launcher, command)?,
        _ if !report_patterns.is_empty() => files::record(&launcher, command, report_patterns)?,
        _ => {
            let cause =
                "flakelab adds a reporter to pytest, go test, vitest and playwright test, and this is none of them";
            return Err(UserError::new(
                cause,
                "Name the reports that the command writes, as in --report 'build/**/*.xml'.",
            )
            .into());
        }
    };
    if launcher.was_signalled() || recording.status >= 126 {
        recording.doubts.push("the command was interrupted, killed or could not be run".into());
    }
    Ok(recording)
}

impl Recording {
    /// For a runner that exits 1 when tests fail, and with another status for anything else.
    fn of(status: i32, report: Result<Report, String>) -> Self {
        let (reports, mut doubts) = match report {
            Ok(report) => (vec![(None, report)], Vec::new()),
            Err(doubt) => (Vec::new(), vec![doubt]),
        };
        doubts.extend(
            (status > 1).then(|| format!("it exited with status {status}, which does not mean that tests failed")),
        );
        Self { status, reports, doubts, was_retried: false }
    }

    fn cases(&self) -> impl Iterator<Item = &Case> {
        self.reports.iter().flat_map(|(_, report)| &report.cases)
    }

    pub fn errors(&self) -> impl Iterator<Item = &String> {
        self.doubts.iter().chain(self.reports.iter().flat_map(|(_, report)| &report.errors))
    }

    /// The failures that a retry could make up for. None, if the run is red whatever they do.
    fn worth_retrying(&self) -> Vec<&Case> {
        self.cases().filter(|case| case.is_failing() && self.status == 1 && self.errors().next().is_none()).collect()
    }

    fn add_retry(&mut self, retry: Self) {
        self.was_retried = true;
        self.doubts.extend(retry.errors().map(|error| format!("in a retry, {error}")));
        if retry.status != 0 && !retry.cases().any(Case::is_failing) {
            self.doubts.push("a retry failed with no failed test".into());
        }
        let Some((_, report)) = self.reports.first_mut() else { return };
        for again in retry.reports.into_iter().flat_map(|(_, report)| report.cases) {
            match report.cases.iter_mut().find(|case| case.place == again.place && case.name == again.name) {
                Some(case) => {
                    case.every_attempt_counts = again.is_failing();
                    case.failed_through_subtests =
                        again.failed_through_subtests || !again.ever_failed() && case.failed_through_subtests;
                    case.attempts.extend(again.attempts.into_iter().filter(|attempt| attempt.status != Status::Skip));
                }
                None => report.cases.push(again),
            }
        }
    }
}

/// A report that one of flakelab's own reporters wrote.
fn read_own(path: &Path, runner: &str) -> Result<Report, String> {
    let bytes = std::fs::read(path).map_err(|_| format!("{runner} ended without writing its report"))?;
    let mut report: Report =
        serde_json::from_slice(&bytes).map_err(|error| format!("{runner}'s report cannot be read: {error}"))?;
    for attempt in report.cases.iter_mut().flat_map(|case| &mut case.attempts) {
        *attempt = Attempt::new(attempt.status, attempt.millis.into(), &attempt.message);
    }
    report.number_namesakes();
    Ok(report)
}
