//! A [`History`] that reads a [`Store`] itself.

mod names;
mod quarantine;
mod ranking;
mod runs;
mod standings;
mod test;
mod triage;

use parking_lot::Mutex;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use flakelab_common::UserError;

use self::names::find;
pub use self::runs::Pages;
use crate::classify::Selection;
use crate::context::Owners;
use crate::ledger::Ledger;
use crate::quarantine::Entry;
use crate::views::{Choices, Diagnosis, FailedRun, Failure, Ranking, Standing, Status, TestHistory, Triaged};
use crate::{Filter, History, Receipt, Rewrite, Store, Upload};

/// By project, with the revision that each was read at.
type Ledgers = HashMap<String, (i64, Arc<Ledger>)>;

#[derive(Clone)]
pub struct Local {
    pub store: Arc<Store>,
    pub project: String,
    /// The checkout's, with the project that the history was opened for.
    quarantine_file: Option<(PathBuf, String)>,
    /// The checkout's, which are newer than the stored ones.
    owners: Option<Arc<Owners>>,
    ledgers: Arc<Mutex<Ledgers>>,
    editing_file: Arc<Mutex<()>>,
}

impl Local {
    pub fn new(store: Store, project: &str, quarantine_file: Option<PathBuf>) -> Self {
        Self {
            store: store.into(),
            project: project.into(),
            quarantine_file: quarantine_file.map(|path| (path, project.into())),
            owners: None,
            ledgers: Arc::default(),
            editing_file: Arc::default(),
        }
    }

    pub fn with_owners(self, owners: Option<Owners>) -> Self {
        Self { owners: owners.map(Arc::new), ..self }
    }

    /// Another project in the same store.
    pub fn of(&self, project: &str) -> Self {
        Self {
            project: project.into(),
            owners: self.owners.clone().filter(|_| project == self.project),
            ..self.clone()
        }
    }

    fn owners_of(&self, ledger: &Ledger, id: &str, test: Option<u32>) -> Vec<String> {
        let stored = || ledger.owners.get(&test?).cloned();
        self.owners.as_ref().map(|owners| owners.of_test(id)).or_else(stored).unwrap_or_default()
    }

    pub fn choices(&self) -> Result<Choices> {
        Ok(self.ledger()?.choices())
    }

    fn ledger(&self) -> Result<Arc<Ledger>> {
        let revision = self.store.revision(&self.project)?;
        let cache = || self.ledgers.lock();
        if let Some((_, ledger)) = cache().get(&self.project).filter(|(read_at, _)| *read_at == revision) {
            return Ok(Arc::clone(ledger));
        }
        let ledger = Arc::new(self.store.ledger(&self.project)?);
        cache().extend((revision > 0).then(|| (self.project.clone(), (revision, Arc::clone(&ledger)))));
        Ok(ledger)
    }
}

impl History for Local {
    fn record(&self, upload: &Upload) -> Result<Receipt> {
        if upload.flakelab > Upload::FORMAT {
            return Err(UserError::new("this run was saved by a newer flakelab", "Upgrade flakelab.").into());
        }
        self.store.record(&self.project, upload)
    }

    fn record_diagnoses(&self, diagnoses: &[Diagnosis]) -> Result<()> {
        self.store.record_diagnoses(&self.project, diagnoses)
    }

    fn diagnoses(&self) -> Result<Vec<Diagnosis>> {
        self.store.open_diagnoses(&self.project)
    }

    fn rank(&self, filter: &Filter) -> Result<Ranking> {
        let ledger = self.ledger()?;
        let owners = |test: u32| self.owners_of(&ledger, &ledger.tests[test as usize], Some(test));
        Ok(ranking::rank(&Selection::new(&ledger, filter), filter, &self.entries()?, &owners))
    }

    fn triage(&self, failures: &[Failure]) -> Result<Vec<Triaged>> {
        self.triage_against(&Selection::of_trunk(&*self.ledger()?, i64::MAX), failures)
    }

    fn show(&self, test: &str, filter: &Filter) -> Result<TestHistory> {
        let ledger = self.ledger()?;
        self.test_history(&Selection::new(&ledger, filter), find(&ledger.tests, test)? as u32)
    }

    fn failed_runs(&self, count: usize) -> Result<Vec<FailedRun>> {
        let ledger = self.ledger()?;
        let selection = Selection::new(&ledger, &Filter::default());
        let noisiest = ranking::rank(&selection, &Filter::default(), &[], &|_| Vec::new())
            .tests
            .into_iter()
            .filter(|test| test.status == Status::Flaky)
            .take(count);
        let tests = noisiest.map(|ranked| Ok(find(&ledger.tests, &ranked.test)? as u32)).collect::<Result<Vec<_>>>()?;
        self.runs_that_failed(&selection, &tests)
    }

    fn entries(&self) -> Result<Vec<Entry>> {
        self.all_entries()
    }

    fn quarantined(&self) -> Result<Vec<Standing>> {
        let entries = self.all_entries()?;
        if entries.is_empty() {
            return Ok(Vec::new());
        }
        let ledger = self.ledger()?;
        Ok(standings::of(self, &Selection::new(&ledger, &Filter::default()), entries))
    }

    fn quarantine(&self, entry: Entry, rewrite: Rewrite) -> Result<Entry> {
        self.add_entry(entry, rewrite)
    }

    fn release(&self, test: &str) -> Result<Entry> {
        self.remove_entry(test)
    }
}
