//! A job's files: what a trial did to them, and putting them back.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;
use flakelab_common::UserError;
use flakelab_diagnosis::{Change, StateKind};
use nix::sys::statvfs::statvfs;

use super::Job;
use crate::workspace::checkout::escape;
use crate::workspace::copy::{copy, remove, replace};
use crate::workspace::inventory::Difference;
use crate::workspace::stand_ins::Tripwire;
use crate::workspace::tree::Tree;
use crate::workspace::watcher::Watcher;
use crate::workspace::writes::Writes;

const FILE: &str = "file ";
/// With fewer bytes free, the disk counts as full: whatever the tests do, and once one of them has said so.
const FULL: u64 = 1 << 20;
const NEARLY_FULL: u64 = 1 << 30;

/// Changes that were saved so that they can be made again.
pub struct Overlay {
    folder: tempfile::TempDir,
    paths: Vec<(usize, PathBuf)>,
}

impl Job {
    /// On a full disk, a failure says nothing about the test.
    pub fn check_space(&self, is_suspected: bool) -> Result<()> {
        let disk = statvfs(&self.scratch)?;
        let (free, has_inodes) =
            (disk.blocks_available() as u64 * disk.fragment_size(), disk.files() == 0 || disk.files_available() > 0);
        if disk.blocks() == 0 || has_inodes && free >= if is_suspected { NEARLY_FULL } else { FULL } {
            return Ok(());
        }
        let cause = format!("the disk that holds {} is full", std::env::temp_dir().display());
        Err(UserError::new(cause, "Free some space, set TMPDIR to a larger disk, or lower --jobs.").into())
    }

    pub fn tripwire(&self) -> Option<Tripwire> {
        self.trees.last()?.tripwire()
    }

    /// Returns whether something has reached for a file that was too bulky to copy. The next reset brings it.
    pub fn fetch_what_it_lacked(&mut self) -> Result<bool> {
        let has_lacked = self.trees.last().map_or(Ok(false), Tree::fetch_what_it_lacked);
        Ok(has_lacked.map_err(|error| self.project.cannot_copy(&error))?)
    }

    pub fn is_open(&self) -> bool {
        !self.trees.is_empty()
    }

    /// Removes known pollution outside the copy. It is an error if a trial has tried to change the checkout.
    pub fn finish_trial(&self) -> Result<()> {
        let mut writes = Writes::lock(&self.writes);
        writes.remove_pollution(|_| true);
        let Some((path, test)) = &writes.refused else { return Ok(()) };
        let (who, path) = (if test.is_empty() { "the suite" } else { test }, path.strip_prefix(&self.project.root)?);
        let what = format!("{who} tried to change {} in the checkout, which was refused", path.display());
        Err(escape(what).into())
    }

    pub fn reset(&mut self) -> Result<()> {
        self.finish_trial()?;
        self.creations = Writes::lock(&self.writes).creations;
        let result = if self.is_open() { self.trees.iter_mut().try_for_each(Tree::reset) } else { self.open() };
        Ok(result.map_err(|error| self.project.cannot_copy(&error))?)
    }

    fn open(&mut self) -> io::Result<()> {
        let mut trees = vec![Tree::empty(&self.folder.join("tmp"))?];
        if let Some(snapshot) = self.snapshot.clone() {
            trees.push(Tree::copy_of(snapshot, &self.prefix, Watcher::new())?);
            let redirected = std::env::vars_os().filter_map(|(name, value)| {
                let (name, value) = (name.into_string().ok()?, value.into_string().ok()?);
                let moved = self.redirect(&value);
                (moved != value && !self.project.conventions.shared_variables.contains(&name.as_str()))
                    .then_some((name, moved))
            });
            self.redirected = redirected.collect();
        }
        self.trees = trees;
        Ok(())
    }

    /// Removes a path of the copy, given from the working directory.
    pub fn remove(&self, path: &str) -> Result<()> {
        let path = self.path(&self.project.directory()).join(path);
        let folder = path.parent().and_then(|folder| folder.canonicalize().ok());
        match (folder, path.file_name()) {
            (None, _) => Ok(()),
            (Some(folder), Some(name)) if folder.starts_with(&self.folder) => Ok(remove(&folder.join(name))?),
            _ => Err(UserError::new(
                "only a private copy can go without a file",
                "Name a path in the project, and leave out --in-place.",
            )
            .into()),
        }
    }

    fn differences(&mut self) -> Vec<(usize, PathBuf, Difference)> {
        let trees = self.trees.iter_mut().enumerate();
        trees.flat_map(|(tree, it)| it.differences().into_iter().map(move |(path, how)| (tree, path, how))).collect()
    }

    fn name(&self, tree: usize, path: &Path) -> String {
        let in_the_copy = || pathdiff::diff_paths(Path::new("/").join(path), self.project.directory());
        file_name(&if tree == 0 { Path::new("$TMPDIR").join(path) } else { in_the_copy().unwrap_or(path.into()) })
    }

    /// What has changed since the last reset, less what test frameworks keep for themselves.
    pub fn files_left(&mut self) -> Vec<Change> {
        let own_files = self.project.conventions.own_files.clone();
        let is_own =
            |path: &Path| path.iter().any(|name| own_files.iter().any(|own| name.to_string_lossy().starts_with(own)));
        let inside = self.differences().into_iter().filter(|(_, path, _)| !is_own(path));
        let inside = inside.map(|(tree, path, difference)| (self.name(tree, &path), difference));
        let mut outside = Writes::lock(&self.writes).own(|_, own| own.serial >= self.creations);
        // A new folder is known by what is in it.
        outside.reverse();
        outside.dedup_by(|(folder, _), (inner, _)| inner.starts_with(folder));
        let outside = outside.iter().map(|(path, _)| (file_name(path), Difference::Created));
        let describe = |(name, difference): (String, _)| {
            let (before, after) = match difference {
                Difference::Created => ("<absent>", "<created>"),
                Difference::Changed => ("<original>", "<changed>"),
                Difference::Removed => ("<present>", "<removed>"),
            };
            let (before, after, target) = (before.into(), after.into(), name[FILE.len()..].into());
            Change { name, kind: StateKind::File, target, before, after, ..Change::default() }
        };
        inside.chain(outside).map(describe).collect()
    }

    /// Puts back the files that [`Self::files_left`] gave these names.
    pub fn revert(&mut self, names: &[String]) -> Result<()> {
        let mut writes = Writes::lock(&self.writes);
        let named = writes.own(|path, _| names.contains(&file_name(path)));
        writes.remove_pollution(|path| named.iter().any(|(file, _)| file.starts_with(path)));
        drop(writes);
        for (tree, path, _) in self.differences() {
            if names.contains(&self.name(tree, &path)) {
                self.trees[tree].revert(&path)?;
            }
        }
        Ok(())
    }

    /// Saves what has changed since the last reset.
    pub fn save(&mut self) -> Result<Overlay> {
        let paths = self.differences().into_iter().map(|(tree, path, _)| (tree, path)).collect();
        let overlay = Overlay { folder: tempfile::tempdir_in(&self.folder)?, paths };
        for (tree, path) in &overlay.paths {
            let saved = overlay.path(*tree, path);
            fs::create_dir_all(saved.parent().unwrap_or(&saved))?;
            copy(&self.trees[*tree].root().join(path), &saved, &mut |_, _, _| Ok(false))?;
        }
        Ok(overlay)
    }

    /// Makes the saved changes again, except where a test has since left a change of its own.
    pub fn apply(&mut self, overlay: &Overlay) -> Result<()> {
        let changed = if overlay.paths.is_empty() { Vec::new() } else { self.differences() };
        for (tree, path) in &overlay.paths {
            if !changed.iter().any(|(other_tree, other, _)| other_tree == tree && other == path) {
                replace(&overlay.path(*tree, path), &self.trees[*tree].root().join(path), &mut |_, _, _| Ok(false))?;
            }
        }
        Ok(())
    }
}

impl Overlay {
    fn path(&self, tree: usize, path: &Path) -> PathBuf {
        self.folder.path().join(tree.to_string()).join(path)
    }
}

fn file_name(path: &Path) -> String {
    format!("{FILE}{}", path.display())
}
