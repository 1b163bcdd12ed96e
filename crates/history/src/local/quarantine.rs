//! Reads and edits the quarantine: the checkout's file and, once the store is shared, the list in the store too.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use flakelab_common::UserError;
use flakelab_reports::identity::key;

use super::{Local, names};
use crate::Rewrite;
use crate::quarantine::{Entry, File, today};

impl Local {
    /// The file that holds entries of this project, and whether the store does.
    fn places(&self) -> Result<(Option<&Path>, bool)> {
        let Some((path, own)) = &self.quarantine_file else { return Ok((None, true)) };
        let is_shared = self.store.has_had_tokens()?;
        // A token must not reach another project's file.
        let is_own = !is_shared || *own == self.project || self.store.projects()? == [self.project.as_str()];
        Ok((is_own.then_some(path), is_shared))
    }

    /// One for each test.
    pub(super) fn all_entries(&self) -> Result<Vec<Entry>> {
        let (path, is_shared) = self.places()?;
        let mut entries = path.map(File::read).transpose()?.map_or_else(Vec::new, |file| file.entries);
        entries.extend(if is_shared { self.store.quarantine(&self.project)? } else { Vec::new() });
        let (mut places, mut distinct) = (HashMap::new(), Vec::<Entry>::new());
        for entry in entries {
            let place = *places.entry(key(&entry.test)).or_insert(distinct.len());
            match distinct.get_mut(place) {
                Some(other) => *other = longest([other.clone(), entry]).unwrap_or_default(),
                None => distinct.push(entry),
            }
        }
        Ok(distinct)
    }

    /// An entry stays where it is. A new one goes into the file, unless the store is shared and there is none.
    fn edit(&self, test: &str, change: impl FnOnce(Option<Entry>) -> Result<Option<Entry>>) -> Result<()> {
        let _turn = self.editing_file.lock();
        let (path, is_shared) = self.places()?;
        let file = path.filter(|path| !is_shared || path.exists()).map(File::read).transpose()?;
        let listed = longest(file.iter().flat_map(|file| &file.entries).filter(|it| it.names(test)).cloned());
        let apply = |stored: Option<Entry>| {
            let mut new = change(longest(listed.iter().chain(&stored).cloned()))?;
            let for_the_file = new.take_if(|_| file.is_some() && stored.is_none());
            if let Some(file) = file.as_ref().filter(|_| listed.is_some() || for_the_file.is_some()) {
                file.set(test, for_the_file.as_ref())?;
            }
            Ok(new)
        };
        if is_shared { self.store.edit_quarantine(&self.project, test, apply) } else { apply(None).map(drop) }
    }

    pub(super) fn add_entry(&self, mut entry: Entry, rewrite: Rewrite) -> Result<Entry> {
        entry.test = self.id_for_quarantine(&entry.test)?;
        self.edit(&entry.test.clone(), |old| {
            entry.check_last_day(old.as_ref())?;
            if let Some(old) = old.filter(|_| rewrite == Rewrite::Amend) {
                entry.expires = entry.expires.or(old.expires.filter(|_| !old.has_expired()));
                entry.reason = if entry.reason.is_empty() { old.reason } else { entry.reason.clone() };
                (entry.link, entry.author) = (entry.link.take().or(old.link), entry.author.take().or(old.author));
                entry.added = old.added;
            }
            entry.added = entry.added.or(Some(today()));
            Ok(Some(entry.clone()))
        })?;
        Ok(entry)
    }

    pub fn id_for_quarantine(&self, query: &str) -> Result<String> {
        let listed = self.all_entries()?.into_iter().find(|entry| entry.names(query));
        listed.map_or_else(|| Ok(names::for_quarantine(&self.ledger()?.tests, query)?), |entry| Ok(entry.test))
    }

    /// An id is taken as it is, or as the history completes it. So repeating a removal cannot hit a namesake.
    pub(super) fn remove_entry(&self, query: &str) -> Result<Entry> {
        let (ledger, entries) = (self.ledger()?, self.all_entries()?);
        let listed: Vec<_> = entries.iter().map(|entry| entry.test.clone()).collect();
        let alike = names::matching(&listed, query);
        let test = match &alike[..] {
            _ if names::is_whole_id(query) => self.id_for_quarantine(query)?,
            [] => query.into(),
            _ if ledger.tests.iter().any(|test| test == query) => query.into(),
            _ => listed[names::find(&listed, query)?].clone(),
        };
        let mut removed = None;
        self.edit(&test, |old| {
            removed = old;
            Ok(None)
        })?;
        let near = alike.first().map(|&it| &entries[it]).or(entries.iter().find(|entry| entry.covers(&test)));
        let next_step =
            near.map_or("flakelab quarantine list shows what is.".into(), |it| format!("Did you mean {}?", it.test));
        Ok(removed.ok_or(UserError::new(format!("{test} has no entry in the quarantine"), next_step))?)
    }

    /// For a form that showed `seen`. If someone has changed the entry since, nothing is done. Sending the same form
    /// twice does no harm.
    pub fn swap_entry(&self, test: &str, seen: Option<&Entry>, new: Option<Entry>) -> Result<()> {
        self.edit(test, |current| match current {
            _ if current.as_ref() == seen || current == new => Ok(new),
            current => {
                let now = current.map_or("released it".into(), |it| {
                    format!(
                        "changed its entry. It now says: {} ({})",
                        it.reason,
                        it.author.unwrap_or("no author".into())
                    )
                });
                let cause = format!("nothing was changed for {test}, since someone else has just {now}");
                Err(UserError::new(cause, "Go back, reload the page, and try again.").into())
            }
        })
    }
}

/// Of several entries for one test, the one that decides whether it is muted.
fn longest(entries: impl IntoIterator<Item = Entry>) -> Option<Entry> {
    entries.into_iter().min_by_key(|entry| Reverse(entry.last_day()))
}
