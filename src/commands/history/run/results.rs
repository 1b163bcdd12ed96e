//! Makes one run of what the hooks saw and what the report files say.

use std::collections::HashMap;
use std::path::Path;

use flakelab_frameworks::recording::{Recording, ReportFile};
use flakelab_history::Evidence;
use flakelab_history::context::Repository;
use flakelab_reports::identity::{Checkout, key};
use flakelab_reports::{Case, Report, files};
use flakelab_secrets::{Kind, masked};

use crate::commands::history::{RunArgs, checkout};

#[derive(Default)]
pub struct Results {
    pub evidence: Vec<Evidence>,
    pub failures: Vec<Failure>,
    /// What went wrong outside any test.
    pub errors: Vec<String>,
}

/// A test that failed at least once.
pub struct Failure {
    /// With any secret masked.
    pub id: String,
    pub whole_id: String,
    pub case: Case,
    /// A hook inside the runner saw it. Otherwise it is from a report file.
    pub was_seen: bool,
}

struct Reader<'a> {
    about: &'a RunArgs,
    repository: &'a Repository,
    checkout: Checkout,
    /// For the key of each test that a hook saw, whether it ever failed.
    seen: HashMap<String, bool>,
    results: Results,
}

impl Results {
    pub fn of(recording: Recording, about: &RunArgs, repository: &Repository) -> Self {
        let results = Self { errors: recording.missing, ..Self::default() };
        let mut reader = Reader { about, repository, checkout: checkout(repository), seen: HashMap::new(), results };
        if let Some(report) = recording.seen {
            reader.add_seen(report, !recording.files.is_empty());
        }
        recording.files.into_iter().for_each(|file| reader.add_file(file));
        reader.results
    }
}

impl Reader<'_> {
    fn add_seen(&mut self, mut report: Report, has_files: bool) {
        let copies = std::mem::take(&mut report.copies);
        let Some(ids) = self.identify(None, &mut report) else { return };
        let mut seen = HashMap::new();
        for (id, case) in ids.iter().zip(&report.cases).filter(|_| has_files) {
            *seen.entry(key(id)).or_default() |= case.ever_failed();
        }
        // It is new every time, while a file is known by its content, as `ingest` would know it.
        let evidence = self.take(None, jiff::Timestamp::now().to_string().as_bytes(), report, ids);
        self.results.evidence.push(evidence);
        let copies: Vec<_> = copies.iter().filter_map(|path| self.copy(path)).collect();
        self.results.evidence.extend(copies);
        self.seen = seen;
    }

    /// Marks the runner's own report of the same tests as recorded, so that ingesting it counts nothing twice.
    fn copy(&self, path: &Path) -> Option<Evidence> {
        let bytes = files::read(path).ok()?;
        let mut report = files::parse(path, &bytes).ok()?;
        let ids = self.about.identify(self.repository, &self.checkout, Some(path), &mut report).ok()?;
        Some(self.about.evidence(Some(path), &bytes, Report::default(), ids))
    }

    fn add_file(&mut self, ReportFile { path, mut report, is_stale }: ReportFile) {
        // A build tool that skips a module leaves its report. That is no new evidence, but its failures stand.
        report.cases.retain(|case| !is_stale || case.is_failing());
        let Some(ids) = self.identify(Some(&path), &mut report) else { return };
        let evidence = self.take(Some(&path), &std::fs::read(&path).unwrap_or_default(), report, ids);
        self.results.evidence.extend((!is_stale).then_some(evidence));
    }

    fn identify(&mut self, path: Option<&Path>, report: &mut Report) -> Option<Vec<String>> {
        let ids = self.about.identify(self.repository, &self.checkout, path, report);
        ids.map_err(|error| self.results.errors.push(format!("{}. {}", error.cause, error.next_step))).ok()
    }

    /// Of a file, it leaves out what a hook has seen.
    fn take(&mut self, path: Option<&Path>, content: &[u8], report: Report, ids: Vec<String>) -> Evidence {
        self.results.errors.extend(report.errors.iter().map(|error| masked(error, Kind::Message)));
        let is_news = |(case, id): (&Case, &String)| {
            let has_failed = (!self.seen.is_empty()).then(|| self.seen.get(&key(id))).flatten();
            has_failed.is_none_or(|&has_failed| !has_failed && case.is_failing())
        };
        let news: Vec<_> = report.cases.iter().zip(&ids).map(is_news).collect();
        let failed = (0..ids.len()).filter(|&place| news[place] && report.cases[place].ever_failed());
        let failed: Vec<_> = failed.map(|place| (place, report.cases[place].clone(), ids[place].clone())).collect();
        let mut evidence = self.about.evidence(path, content, report, ids);
        self.results.failures.extend(failed.into_iter().map(|(place, case, whole_id)| Failure {
            id: evidence.results[place].test.clone(),
            whole_id,
            case,
            was_seen: path.is_none(),
        }));
        let mut news = news.into_iter();
        evidence.results.retain(|_| news.next() == Some(true));
        evidence
    }
}
