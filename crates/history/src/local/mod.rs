//! A [`History`] that reads a [`Store`] itself.

mod ranking;
mod runs;
mod test;

use parking_lot::Mutex;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use flakelab_common::UserError;
use flakelab_reports::identity::key;

use crate::classify::Selection;
use crate::ledger::Ledger;
use crate::quarantine::{self, Entry};
use crate::views::{Diagnosis, FailedRun, Ranking, Standing, Status, TestHistory};
use crate::{Filter, History, Receipt, Store, Upload};

/// By project, with the revision that each was read at.
type Ledgers = HashMap<String, (i64, Arc<Ledger>)>;

#[derive(Clone)]
pub struct Local {
    pub store: Arc<Store>,
    pub project: String,
    /// Without one, the quarantine is kept in the store.
    quarantine_file: Option<PathBuf>,
    ledgers: Arc<Mutex<Ledgers>>,
    editing_file: Arc<Mutex<()>>,
}

impl Local {
    pub fn new(store: Store, project: &str, quarantine_file: Option<PathBuf>) -> Self {
        Self {
            store: store.into(),
            project: project.into(),
            quarantine_file,
            ledgers: Arc::default(),
            editing_file: Arc::default(),
        }
    }

    /// Another project in the same store.
    pub fn of(&self, project: &str) -> Self {
        Self { project: project.into(), ..self.clone() }
    }

    /// The same history for a team, whose quarantine is in the store.
    pub fn shared(self) -> Self {
        Self { quarantine_file: None, ..self }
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

    fn entries(&self) -> Result<Vec<Entry>> {
        match &self.quarantine_file {
            Some(path) => Ok(quarantine::File::read(path)?.entries()?),
            None => self.store.quarantine(&self.project),
        }
    }

    fn set_entry(&self, test: &str, replacement: Option<&Entry>) -> Result<()> {
        let _turn = self.editing_file.lock();
        match (&self.quarantine_file, replacement) {
            (Some(path), _) => {
                let file = quarantine::File::read(path)?;
                file.entries()?;
                Ok(file.set(test, replacement)?)
            }
            (None, Some(entry)) => self.store.add_to_quarantine(&self.project, entry),
            (None, None) => self.store.remove_from_quarantine(&self.project, test),
        }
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

    fn rank(&self, filter: &Filter) -> Result<Ranking> {
        Ok(ranking::rank(&Selection::new(&*self.ledger()?, filter), filter, &self.entries()?))
    }

    fn show(&self, test: &str, filter: &Filter) -> Result<TestHistory> {
        let ledger = self.ledger()?;
        self.test_history(&Selection::new(&ledger, filter), find(&ledger.tests, test)? as u32)
    }

    fn failed_runs(&self, count: usize) -> Result<Vec<FailedRun>> {
        let ledger = self.ledger()?;
        let selection = Selection::new(&ledger, &Filter::default());
        let noisiest = ranking::rank(&selection, &Filter::default(), &[])
            .tests
            .into_iter()
            .filter(|test| test.status == Status::Flaky)
            .take(count);
        let tests = noisiest.map(|ranked| Ok(find(&ledger.tests, &ranked.test)? as u32)).collect::<Result<Vec<_>>>()?;
        self.runs_that_failed(&selection, &tests)
    }

    fn quarantined(&self) -> Result<Vec<Standing>> {
        let entries = self.entries()?;
        if entries.is_empty() {
            return Ok(Vec::new());
        }
        let ledger = self.ledger()?;
        Ok(ranking::standings(&Selection::new(&ledger, &Filter::default()), entries))
    }

    fn quarantine(&self, mut entry: Entry) -> Result<Entry> {
        let ledger = self.ledger()?;
        let matches = matching(&ledger.tests, &entry.test);
        let function = |&test: &usize| ledger.tests[test].split('[').next().unwrap_or_default();
        entry.test = match &matches[..] {
            // The history may be in CI while the quarantine is edited here.
            [] if is_whole_id(&entry.test) => entry.test.trim().into(),
            [first, ..]
                if !entry.test.contains('[')
                    && matches.iter().all(|test| function(test) == function(first))
                    && function(first).contains(".py::") =>
            {
                function(first).into()
            }
            _ => ledger.tests[find(&ledger.tests, &entry.test)?].clone(),
        };
        entry.added = entry.added.or(Some(quarantine::today()));
        self.set_entry(&entry.test, Some(&entry))?;
        Ok(entry)
    }

    fn release(&self, test: &str) -> Result<Entry> {
        let mut entries = self.entries()?;
        let names: Vec<_> = entries.iter().map(|entry| entry.test.clone()).collect();
        if matching(&names, test).is_empty() {
            return Err(UserError::new(
                format!("{test} is not in quarantine"),
                "flakelab quarantine list shows what is.",
            )
            .into());
        }
        let entry = entries.remove(find(&names, test)?);
        self.set_entry(&entry.test, None)?;
        Ok(entry)
    }
}

fn is_whole_id(query: &str) -> bool {
    query.split_once("::").is_some_and(|(place, name)| !place.is_empty() && !name.is_empty())
}

/// The ids that fit `query` best: the same test, else those that end with it, else those that hold it.
fn matching(ids: &[String], query: &str) -> Vec<usize> {
    let query = query.trim().trim_start_matches("./");
    let wanted = key(query);
    let ends = |id: &str, end: &str| id.strip_suffix(end).is_some_and(|rest| rest.ends_with([':', '/', '.', ' ']));
    // A whole id may name a class, but never a test whose name merely starts like it.
    let part = if is_whole_id(query) { format!("{query}::") } else { query.into() };
    let ways: [&dyn Fn(&str) -> bool; 5] = [
        &|id| id == query,
        &|id| key(id) == wanted,
        &|id| ends(id, query) || ends(&key(id), &wanted),
        &|id| ends(id.split('[').next().unwrap_or(id), query),
        &|id| !query.is_empty() && id.contains(&part),
    ];
    let by = |fits: &dyn Fn(&str) -> bool| (0..ids.len()).filter(|&place| fits(&ids[place])).collect::<Vec<_>>();
    ways.into_iter().map(by).find(|found| !found.is_empty()).unwrap_or_default()
}

fn find(ids: &[String], query: &str) -> Result<usize, UserError> {
    match &matching(ids, query)[..] {
        [only] => Ok(*only),
        [] => Err(UserError::new(
            format!("no recorded test matches {query}"),
            "Give the whole id. flakelab rank --all lists the tests.",
        )),
        several => {
            let some: String = several.iter().take(5).map(|&place| format!("\n  {}", ids[place])).collect();
            Err(UserError::new(
                format!("{query} matches {} tests, among them:{some}", several.len()),
                "Give the whole id.",
            ))
        }
    }
}
