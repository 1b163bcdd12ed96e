//! A folder that can be put back as it was.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::bulk::{StandIns, unnoticed};
use super::copy::{Copier, remove};
use super::watcher::Watcher;

pub struct Tree {
    pub root: PathBuf,
    /// What it is a copy of. Without one it starts empty.
    source: Option<PathBuf>,
    scratch: PathBuf,
    pub stand_ins: Option<StandIns>,
    /// What each folder held at the start.
    folders: BTreeMap<PathBuf, Listing>,
    watcher: Option<Watcher>,
    /// The folders that may differ from the start.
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

impl Tree {
    pub fn create(
        root: PathBuf,
        source: Option<PathBuf>,
        scratch: &Path,
        stand_ins: Option<StandIns>,
    ) -> io::Result<Self> {
        let watcher = source.as_ref().and_then(|_| Watcher::new());
        let mut tree = Self {
            root,
            source,
            scratch: scratch.into(),
            stand_ins,
            folders: BTreeMap::new(),
            watcher,
            touched: BTreeSet::new(),
        };
        fs::create_dir_all(&tree.root)?;
        tree.restore(Path::new(""))?;
        Ok(tree)
    }

    /// Every path that differs from the start, but none below one that does.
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

    pub fn reset(&mut self) -> io::Result<()> {
        if self.root.symlink_metadata().is_ok_and(|root| root.is_dir()) {
            fs::set_permissions(&self.root, Permissions::from_mode(0o755))?;
        } else {
            remove(&self.root)?;
            fs::create_dir_all(&self.root)?;
        }
        for (path, _) in self.differences() {
            self.revert(&path)?;
        }
        for path in self.stand_ins.as_mut().map(StandIns::take_needed).unwrap_or_default() {
            self.revert(&path)?;
        }
        // A folder that was removed and made again looks the same, but has lost its watch.
        for folder in std::mem::take(&mut self.touched) {
            if self.folders.contains_key(&folder) {
                self.watch(&folder);
            }
        }
        Ok(())
    }

    pub fn revert(&mut self, path: &Path) -> io::Result<()> {
        remove(&self.root.join(path))?;
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return Ok(()) };
        if self.folders.get(parent).is_some_and(|listing| listing.contains_key(name)) {
            self.restore(path)?;
            let restored = self.root.join(path).symlink_metadata().ok().map(|metadata| Stamp::of(&metadata));
            let listing = self.folders.entry(parent.into()).or_default();
            listing.remove(name);
            listing.extend(restored.map(|stamp| (name.into(), stamp)));
        }
        Ok(())
    }

    fn restore(&mut self, path: &Path) -> io::Result<()> {
        if let Some(from) = &self.source {
            Copier { from, to: &self.root, scratch: &self.scratch, stand_ins: self.stand_ins.as_mut() }.copy(path)?;
        }
        if self.root.join(path).symlink_metadata().is_ok_and(|restored| restored.is_dir()) {
            self.remember(path);
        }
        Ok(())
    }

    fn remember(&mut self, folder: &Path) {
        self.watch(folder);
        let listing = list(&self.root.join(folder));
        for (name, _) in listing.iter().filter(|(_, stamp)| stamp.content.is_none()) {
            self.remember(&folder.join(name));
        }
        self.folders.insert(folder.into(), listing);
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

#[cfg(test)]
mod tests {
    use super::*;

    fn contents(folder: &Path) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
        let mut all = BTreeMap::new();
        for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
            all.insert(entry.file_name().into(), fs::read(entry.path()).ok());
            if entry.file_type().unwrap().is_dir() {
                all.extend(
                    contents(&entry.path())
                        .into_iter()
                        .map(|(path, bytes)| (Path::new(&entry.file_name()).join(path), bytes)),
                );
            }
        }
        all
    }

    #[test]
    fn reset_undoes_every_kind_of_change_with_and_without_a_watcher() {
        for is_watched in [true, false] {
            let scratch = tempfile::tempdir().unwrap();
            let (source, copy) = (scratch.path().join("source"), scratch.path().join("copy"));
            fs::create_dir_all(source.join("a/b")).unwrap();
            fs::create_dir(source.join("empty")).unwrap();
            for file in ["top", "a/middle", "a/b/deep"] {
                fs::write(source.join(file), file).unwrap();
            }
            let mut tree = Tree::create(copy.clone(), Some(source.clone()), Path::new("/none"), None).unwrap();
            tree.watcher.take_if(|_| !is_watched);
            let changes: [&dyn Fn() -> io::Result<()>; 7] = [
                &|| fs::write(copy.join("a/b/deep"), "other"),
                &|| fs::remove_dir_all(copy.join("a")),
                &|| fs::write(copy.join("a/b/new"), ""),
                &|| fs::rename(copy.join("a"), copy.join("z")),
                &|| fs::remove_dir(copy.join("empty")).and_then(|()| fs::create_dir(copy.join("empty"))),
                &|| fs::write(copy.join("empty/new"), ""),
                &|| fs::remove_dir_all(&copy),
            ];
            for change in changes {
                change().unwrap();
                tree.reset().unwrap();
                assert_eq!(contents(&copy), contents(&source));
                assert_eq!(tree.differences(), []);
            }
        }
    }
}
