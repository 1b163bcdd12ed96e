//! What some folders held, so that changes to them can be told.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::stand_ins::unnoticed;
use super::watcher::Watcher;

/// Paths are from the root.
pub struct Inventory {
    pub root: PathBuf,
    folders: BTreeMap<PathBuf, Listing>,
    watcher: Option<Watcher>,
    /// The folders that may differ from their listings.
    touched: BTreeSet<PathBuf>,
}

type Listing = BTreeMap<OsString, Stamp>;

#[derive(Clone, Copy, PartialEq, Eq)]
struct Stamp {
    mode: u32,
    /// Size and modification time. None for a folder.
    content: Option<(u64, i64, i64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Difference {
    Created,
    Changed,
    Removed,
}

impl Inventory {
    /// Without a watcher, every folder is compared every time.
    pub fn new(root: &Path, watcher: Option<Watcher>) -> Self {
        Self { root: root.into(), folders: BTreeMap::new(), watcher, touched: BTreeSet::new() }
    }

    /// Notes what the folder holds now, and returns the folders in it.
    pub fn add(&mut self, folder: &Path) -> Vec<PathBuf> {
        self.watch(folder);
        let listing = list(&self.root.join(folder));
        let inner = listing.iter().filter(|(_, stamp)| stamp.content.is_none()).map(|(name, _)| folder.join(name));
        let inner = inner.collect();
        self.folders.insert(folder.into(), listing);
        inner
    }

    /// Takes the path as it is now, but not what is below it.
    pub fn update(&mut self, path: &Path) {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return };
        let listing = self.folders.entry(parent.into()).or_default();
        listing.remove(name);
        listing.extend(self.root.join(path).symlink_metadata().map(|metadata| (name.into(), Stamp::of(&metadata))));
        // Whatever it is now, it is not the folder that was listed.
        let below: Vec<_> = self
            .folders
            .range(path.to_path_buf()..)
            .map(|(folder, _)| folder)
            .take_while(|it| it.starts_with(path))
            .cloned()
            .collect();
        below.iter().for_each(|folder| drop(self.folders.remove(folder)));
    }

    /// Every path that differs from its listing, but none below one that does.
    pub fn differences(&mut self) -> Vec<(PathBuf, Difference)> {
        match self.watcher.as_mut().and_then(Watcher::touched) {
            Some(touched) => self.touched.extend(touched),
            None => self.touched.extend(self.folders.keys().cloned()),
        }
        let mut differences: Vec<(PathBuf, Difference)> = Vec::new();
        // Parents sort before their children.
        for folder in &self.touched {
            let Some(before) = self.folders.get(folder) else { continue };
            if differences.iter().any(|(path, _)| folder.starts_with(path)) {
                continue;
            }
            let now = list(&self.root.join(folder));
            for name in before.keys().chain(now.keys().filter(|name| !before.contains_key(*name))) {
                let difference = match (before.get(name), now.get(name)) {
                    (before, now) if before == now => continue,
                    (None, _) => Difference::Created,
                    (_, None) => Difference::Removed,
                    _ => Difference::Changed,
                };
                differences.push((folder.join(name), difference));
            }
        }
        differences
    }

    /// Once every difference has been updated, stops comparing the folders that were touched.
    pub fn settle(&mut self) {
        // A folder that was removed and made again looks the same, but has lost its watch.
        for folder in std::mem::take(&mut self.touched) {
            if self.folders.contains_key(&folder) {
                self.watch(&folder);
            }
        }
    }

    fn watch(&mut self, folder: &Path) {
        self.watcher.take_if(|watcher| watcher.watch(&self.root, folder).is_none());
    }
}

impl Stamp {
    fn of(metadata: &fs::Metadata) -> Self {
        let content = (!metadata.is_dir()).then(|| (metadata.len(), metadata.mtime(), metadata.mtime_nsec()));
        Self { mode: metadata.mode(), content }
    }
}

/// Bytecode is left out: it checks itself against its source, and keeping it makes the next start faster.
fn list(folder: &Path) -> Listing {
    let entries =
        || fs::read_dir(folder).into_iter().flatten().flatten().filter(|entry| entry.file_name() != "__pycache__");
    unnoticed(folder, || {
        entries().filter_map(|entry| Some((entry.file_name(), Stamp::of(&entry.metadata().ok()?)))).collect()
    })
}
