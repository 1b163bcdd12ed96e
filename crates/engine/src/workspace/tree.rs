//! A folder that can be put back as it was.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::copy::{remove, replace};
use super::inventory::{Difference, Inventory};
use super::snapshot::Snapshot;
use super::stand_ins::{StandIns, Tripwire};
use super::watcher::Watcher;

pub struct Tree {
    inventory: Inventory,
    /// What it is a copy of. Without one it starts empty.
    source: Option<(Arc<Snapshot>, StandIns)>,
}

impl Tree {
    pub fn empty(root: &Path) -> io::Result<Self> {
        fs::create_dir_all(root)?;
        let mut inventory = Inventory::new(root, None);
        inventory.add(Path::new(""));
        Ok(Self { inventory, source: None })
    }

    pub fn copy_of(snapshot: Arc<Snapshot>, root: &Path, watcher: Option<Watcher>) -> io::Result<Self> {
        let mut tree =
            Self { inventory: Inventory::new(root, watcher), source: Some((snapshot, StandIns::new(root)?)) };
        tree.revert(Path::new(""))?;
        Ok(tree)
    }

    pub fn root(&self) -> &Path {
        &self.inventory.root
    }

    pub fn differences(&mut self) -> Vec<(PathBuf, Difference)> {
        self.inventory.differences()
    }

    pub fn tripwire(&self) -> Option<Tripwire> {
        self.source.as_ref()?.1.tripwire()
    }

    /// Returns whether something has reached for bulk that the copy lacks. The next reset brings it.
    pub fn fetch_what_it_lacked(&self) -> io::Result<bool> {
        self.source.as_ref().map_or(Ok(false), |(snapshot, stand_ins)| stand_ins.fetch_used(snapshot))
    }

    pub fn reset(&mut self) -> io::Result<()> {
        if self.root().symlink_metadata().is_ok_and(|root| root.is_dir()) {
            fs::set_permissions(self.root(), Permissions::from_mode(0o755))?;
        } else {
            remove(self.root())?;
            fs::create_dir_all(self.root())?;
        }
        for (path, _) in self.differences() {
            self.revert(&path)?;
        }
        let fetched = self.source.as_mut().map(|(snapshot, stand_ins)| stand_ins.take_fetched(snapshot));
        fetched.iter().flatten().try_for_each(|path| self.revert(path))?;
        self.inventory.settle();
        Ok(())
    }

    pub fn revert(&mut self, path: &Path) -> io::Result<()> {
        let target: PathBuf = self.root().join(path).components().collect();
        let Some((snapshot, stand_ins)) = &mut self.source else { return remove(&target) };
        let _unchanging = snapshot.hold()?;
        replace(&snapshot.root.join(path), &target, &mut |source, target, metadata| {
            Ok(metadata.is_symlink() && stand_ins.copy(source, target)?)
        })?;
        self.inventory.update(path);
        let mut folders = Vec::from_iter(target.symlink_metadata().is_ok_and(|it| it.is_dir()).then(|| path.into()));
        while let Some::<PathBuf>(folder) = folders.pop() {
            folders.extend(self.inventory.add(&folder));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::Halt;
    use crate::workspace::snapshot::below;

    fn contents(folder: &Path) -> BTreeMap<PathBuf, (Permissions, Option<Vec<u8>>)> {
        let mut all = BTreeMap::new();
        for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
            let (name, metadata) = (PathBuf::from(entry.file_name()), entry.metadata().unwrap());
            if metadata.is_dir() {
                all.extend(contents(&entry.path()).into_iter().map(|(path, it)| (name.join(path), it)));
            }
            all.insert(name, (metadata.permissions(), fs::read(entry.path()).ok()));
        }
        all
    }

    #[test]
    fn reset_undoes_every_kind_of_change_with_and_without_a_watcher() {
        for watcher in [Watcher::new(), None] {
            let folder = tempfile::tempdir().unwrap();
            let (source, scratch) = (folder.path().join("source"), folder.path().join("scratch"));
            for made in [source.join("a/b"), source.join("empty"), scratch.clone()] {
                fs::create_dir_all(made).unwrap();
            }
            for file in ["top", "a/middle", "a/b/deep"] {
                fs::write(source.join(file), file).unwrap();
            }
            fs::set_permissions(source.join("a"), Permissions::from_mode(0o710)).unwrap();
            let snapshot = Arc::new(Snapshot::new(&source, &[], &scratch));
            snapshot.take(&Halt::default()).unwrap();
            let mut tree = Tree::copy_of(snapshot, &scratch.join("copy"), watcher).unwrap();
            let copy = below(tree.root(), &source);
            let changes: [&dyn Fn() -> io::Result<()>; 8] = [
                &|| fs::write(copy.join("a/b/deep"), "other"),
                &|| fs::remove_dir_all(copy.join("a")),
                &|| fs::write(copy.join("a/b/new"), ""),
                &|| fs::rename(copy.join("a"), copy.join("z")),
                &|| fs::set_permissions(copy.join("a/b"), Permissions::from_mode(0o500)),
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
