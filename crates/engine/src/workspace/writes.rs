//! What tests have written outside their copies, from the log that `preload/writes.rs` keeps, or a runner in its place.
//!
//! A file counts as a test's own only while nothing puts that in doubt, since flakelab may remove such a file.

use parking_lot::{Mutex, MutexGuard};
use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::copy::copy;

/// A larger file is a download or a build, which the next trial would only make again.
const MOST_BYTES: u64 = 16 << 20;

pub struct Writes {
    pub path: PathBuf,
    log: File,
    /// The start of a record that is still being written.
    unread: Vec<u8>,
    began: Option<SystemTime>,
    created: BTreeMap<PathBuf, Created>,
    /// How many paths tests have created so far.
    pub creations: usize,
    /// The paths that tests found there, and of those the ones that they wrote to.
    found: HashSet<PathBuf>,
    changed: HashSet<PathBuf>,
    /// The processes, each in one test, that have replaced or removed something that they found.
    entangled: HashSet<(String, String)>,
    /// The first path in the checkout that was kept from being changed, and the test that tried, if that is known.
    pub refused: Option<(PathBuf, String)>,
    /// The tests whose files fail other tests. Those files are removed after every trial.
    pub polluters: HashSet<String>,
}

#[derive(Clone)]
pub struct Created {
    pub test: String,
    /// How many creations came before.
    pub serial: usize,
    process: String,
    /// Its time and size as a test last closed it. Empty while it is open.
    stamp: String,
}

/// Files that were taken away for a while.
pub struct Aside {
    folder: tempfile::TempDir,
    paths: Vec<(PathBuf, Created)>,
}

impl Writes {
    pub fn create(scratch: &Path) -> io::Result<Self> {
        let path = scratch.join("writes.log");
        let log = File::create_new(&path)?;
        let (unread, created, creations, found, changed, entangled, refused, polluters) = Default::default();
        let began = birth(&log.metadata()?);
        Ok(Self { path, log, unread, began, created, creations, found, changed, entangled, refused, polluters })
    }

    /// With all that has been logged so far.
    pub fn lock(writes: &Mutex<Self>) -> MutexGuard<'_, Self> {
        let mut writes = writes.lock();
        writes.catch_up();
        writes
    }

    fn catch_up(&mut self) {
        let mut bytes = std::mem::take(&mut self.unread);
        let _ = self.log.read_to_end(&mut bytes);
        let mut rest = &bytes[..];
        while let [event, process, test, path, stamp, later] = rest.splitn(6, |&it| it == 0).collect::<Vec<_>>()[..] {
            let [event, process, test, stamp] = [event, process, test, stamp].map(String::from_utf8_lossy);
            self.note(&event, (process.into(), test.into()), OsStr::from_bytes(path).as_ref(), &stamp);
            rest = later;
        }
        self.unread = rest.into();
    }

    fn note(&mut self, event: &str, by: (String, String), path: &Path, stamp: &str) {
        match (event, self.created.get_mut(path)) {
            ("refused", _) => drop(self.refused.get_or_insert((path.into(), by.1))),
            // Every trial may need what was created outside any test, as in collection.
            ("created", _) if !by.1.is_empty() && !self.entangled.contains(&by) => {
                let ((process, test), serial) = (by, self.creations);
                self.created.insert(path.into(), Created { test, serial, process, stamp: String::new() });
                self.creations += 1;
            }
            ("closed", Some(own)) => own.stamp = stamp.into(),
            ("opened" | "replaced", Some(own)) if own.stamp.is_empty() || own.stamp == stamp => own.stamp.clear(),
            // Another program has written to it since, or it is gone.
            ("created" | "opened" | "replaced" | "removed", Some(_)) => drop(self.created.remove(path)),
            ("opened", None) => drop(self.changed.insert(path.into())),
            ("read", None) => drop(self.found.insert(path.into())),
            // The new files may be the old ones under another name, or what a new index refers to.
            ("replaced" | "removed", None) => {
                self.found.insert(path.into());
                if self.entangled.insert(by.clone()) {
                    self.created.retain(|_, own| (&own.process, &own.test) != (&by.0, &by.1));
                }
            }
            _ => {}
        }
    }

    /// The wanted ones of the files and folders that are there and are tests' own, each folder before its contents.
    pub fn own(&self, is_wanted: impl Fn(&Path, &Created) -> bool) -> Vec<(PathBuf, Created)> {
        let is_own = |path: &Path, own: &Created| {
            let Ok(now) = path.symlink_metadata() else { return false };
            let is_put_back = path.ancestors().any(|it| self.found.contains(it)) || birth(&now) < self.began;
            // Such as `app.db-wal` or `.netrc.bak`.
            let extends = |other: &PathBuf| path.as_os_str().as_bytes().starts_with(other.as_os_str().as_bytes());
            let is_as_left =
                own.stamp.is_empty() || own.stamp == format!("{} {} {}", now.mtime(), now.mtime_nsec(), now.len());
            is_as_left && now.len() <= MOST_BYTES && !is_put_back && !self.changed.iter().any(extends)
        };
        let own = self.created.iter().filter(|(path, own)| is_wanted(path, own) && is_own(path, own));
        own.map(|(path, own)| (path.clone(), own.clone())).collect()
    }

    /// A folder that holds anything else stays.
    fn remove(&mut self, is_wanted: impl Fn(&Path, &Created) -> bool) {
        for (path, _) in self.own(is_wanted).iter().rev() {
            if fs::remove_dir(path).or_else(|_| fs::remove_file(path)).is_ok() {
                self.created.remove(path);
            }
        }
    }

    /// Removes the wanted ones of the polluters' files.
    pub fn remove_pollution(&mut self, is_wanted: impl Fn(&Path) -> bool) {
        if self.polluters.is_empty() {
            return;
        }
        let polluters = self.polluters.clone();
        self.remove(|path, own| polluters.contains(&own.test) && is_wanted(path));
    }

    pub fn set_aside(&mut self, tests: &[String]) -> io::Result<Aside> {
        let folder = tempfile::tempdir_in(self.path.with_file_name(""))?;
        let paths = self.own(|_, own| tests.contains(&own.test));
        for (nth, (path, _)) in paths.iter().enumerate() {
            copy(path, &folder.path().join(nth.to_string()), &mut |inner, _, _| Ok(inner != path))?;
        }
        self.remove(|_, own| tests.contains(&own.test));
        Ok(Aside { folder, paths })
    }

    /// What tests have created in their places meanwhile gives way.
    pub fn put_back(&mut self, aside: Aside) -> io::Result<()> {
        self.remove(|path, _| aside.paths.iter().any(|(taken, _)| taken == path));
        for (nth, (path, own)) in aside.paths.into_iter().enumerate() {
            if path.symlink_metadata().is_err() {
                copy(&aside.folder.path().join(nth.to_string()), &path, &mut |_, _, _| Ok(false))?;
                self.created.insert(path, own);
            }
        }
        Ok(())
    }
}

fn birth(file: &Metadata) -> Option<SystemTime> {
    file.created().or(file.modified()).ok()
}
