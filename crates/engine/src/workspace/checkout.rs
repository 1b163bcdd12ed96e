//! Notices changes to the checkout, whoever makes them.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use flakelab_common::UserError;

use super::inventory::{Difference, Inventory};
use super::watcher::Watcher;

pub struct Checkout(Inventory);

pub struct Edit {
    /// From the root of the checkout.
    pub path: PathBuf,
    pub at: SystemTime,
    /// Otherwise something that was there has been changed or removed.
    pub is_new: bool,
}

/// The error for a test that has found its way from its copy to the checkout.
pub fn escape(what: String) -> UserError {
    let next_step = "Trials run in private copies, but something holds the checkout's own path, such as a \
        configuration file. Make that path relative, or give --in-place to let tests change the checkout.";
    UserError::new(what, next_step)
}

impl Checkout {
    pub(super) fn watch(root: &Path, folders: &[PathBuf]) -> Self {
        let mut inventory = Inventory::new(root, Watcher::new());
        folders.iter().filter_map(|folder| folder.strip_prefix(root).ok()).for_each(|it| drop(inventory.add(it)));
        Self(inventory)
    }

    /// Since the last call.
    pub(super) fn edits(&mut self) -> Vec<Edit> {
        let differences = self.0.differences();
        differences.iter().for_each(|(path, _)| self.0.update(path));
        self.0.settle();
        let edit = |(path, difference): (PathBuf, Difference)| {
            // A removal shows in the time of its folder.
            let status = self.0.root.join(&path).ancestors().find_map(|path| path.symlink_metadata().ok())?;
            let at = SystemTime::UNIX_EPOCH + Duration::new(status.ctime() as u64, status.ctime_nsec() as u32);
            Some(Edit { path, at, is_new: difference == Difference::Created })
        };
        differences.into_iter().filter_map(edit).collect()
    }
}
