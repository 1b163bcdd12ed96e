//! Until a test reaches for bulk, a link that leads nowhere stands in for it.
//!
//! Nothing can be written through such a link, and the kernel notes in its access time that a process tried, whatever
//! that process was written in. The bulk is then fetched into the snapshot, and the trial runs again.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use nix::fcntl::AT_FDCWD;
use nix::sys::stat::{UtimensatFlags, utimensat};
use nix::sys::time::TimeSpec;

use super::bulk::Why;
use super::snapshot::{Snapshot, below};

/// In the snapshot, a stand-in is a link to its source's path below one of these.
const IN_A_BULKY_FOLDER: &str = "/dev/null/in-a-bulky-folder";
const LARGE_FILE: &str = "/dev/null/large-file";

pub fn create(source: &Path, target: &Path, why: Why) -> io::Result<()> {
    let nowhere = if why == Why::InABulkyFolder { IN_A_BULKY_FOLDER } else { LARGE_FILE };
    symlink(below(nowhere.as_ref(), source), target)
}

/// What a link in the snapshot stands in for, if it is a stand-in.
pub fn source_of(link: &Path) -> Option<PathBuf> {
    read(link).map(|(source, _)| source)
}

fn read(link: &Path) -> Option<(PathBuf, Why)> {
    let target = fs::read_link(link).ok()?;
    let kinds = [(IN_A_BULKY_FOLDER, Why::InABulkyFolder), (LARGE_FILE, Why::LargeFile)];
    kinds.into_iter().find_map(|(nowhere, why)| Some((Path::new("/").join(target.strip_prefix(nowhere).ok()?), why)))
}

/// Whether the file system of `folder` keeps the access times that stand-ins need.
pub fn work_in(folder: &Path) -> bool {
    tempfile::tempdir_in(folder).is_ok_and(|folder| {
        let probe = folder.path().join("probe");
        let _ = (plant(&probe, "nowhere".as_ref()), probe.exists(), fs::read_dir(&folder).map(Iterator::count));
        was_used(&probe) && was_used(folder.path())
    })
}

/// A link that all of a job's stand-ins lead through, so that one look covers them all.
#[derive(Clone)]
pub struct Tripwire(PathBuf);

impl Tripwire {
    pub fn is_tripped(&self) -> bool {
        was_used(&self.0)
    }
}

/// The stand-ins in one job's copy, by their paths from its root.
pub struct StandIns {
    root: PathBuf,
    tripwire: Tripwire,
    links: BTreeSet<PathBuf>,
    /// The bulky folders that hold them. Those around a large file are left out: test runners list them anyway.
    folders: BTreeSet<PathBuf>,
    /// The version of the snapshot that the copy has caught up with.
    version: usize,
}

impl StandIns {
    pub fn new(root: &Path) -> io::Result<Self> {
        let tripwire = root.with_file_name("tripwire");
        plant(&tripwire, Path::new("not-copied/yet"))?;
        let (links, folders, version) = Default::default();
        Ok(Self { root: root.into(), tripwire: Tripwire(tripwire), links, folders, version })
    }

    pub fn tripwire(&self) -> Option<Tripwire> {
        (!self.links.is_empty()).then(|| self.tripwire.clone())
    }

    /// Makes `target` a stand-in if `link`, in the snapshot, is one.
    pub fn copy(&mut self, link: &Path, target: &Path) -> io::Result<bool> {
        let (Some((_, why)), Ok(path)) = (read(link), target.strip_prefix(&self.root)) else { return Ok(false) };
        plant(target, &self.tripwire.0)?;
        self.links.insert(path.into());
        self.folders.extend(path.parent().filter(|_| why == Why::InABulkyFolder).map(Into::into));
        Ok(true)
    }

    /// Fetches those that have been followed, or listed: a walk would pass over a link. Returns whether any was.
    pub fn fetch_used(&self, snapshot: &Snapshot) -> io::Result<bool> {
        let is_tripped = self.tripwire().is_some_and(|tripwire| tripwire.is_tripped());
        let listed: Vec<_> = self.folders.iter().filter(|folder| was_used(&self.root.join(folder))).collect();
        if !is_tripped && listed.is_empty() {
            return Ok(false);
        }
        mark_unused(&self.tripwire.0)?;
        let is_used = |link: &&PathBuf| {
            listed.iter().any(|folder| link.parent() == Some(folder)) || was_used(&self.root.join(link))
        };
        let mut used: Vec<_> = self.links.iter().filter(is_used).cloned().collect();
        // If none shows it, the test has moved or removed the one that it used.
        if used.is_empty() || snapshot.is_fetched_whole() {
            used = self.links.iter().cloned().collect();
        }
        snapshot.fetch(&used).map(|()| true)
    }

    /// Forgets and returns those that the snapshot now has the real thing for.
    pub fn take_fetched(&mut self, snapshot: &Snapshot) -> Vec<PathBuf> {
        if std::mem::replace(&mut self.version, snapshot.version()) == self.version {
            return Vec::new();
        }
        let fetched = self.links.extract_if(.., |link| source_of(&snapshot.root.join(link)).is_none()).collect();
        let holding: BTreeSet<_> = self.links.iter().filter_map(|link| link.parent()).collect();
        self.folders.retain(|folder| holding.contains(folder.as_path()));
        fetched
    }
}

fn plant(link: &Path, to: &Path) -> io::Result<()> {
    symlink(to, link)?;
    mark_unused(link)?;
    link.parent().map_or(Ok(()), mark_unused)
}

/// Keeps flakelab's own look into a folder from passing for a test's.
pub fn unnoticed<T>(folder: &Path, look: impl FnOnce() -> T) -> T {
    let (was_unused, result) = (!was_used(folder), look());
    let _ = was_unused.then(|| mark_unused(folder));
    result
}

fn mark_unused(link: &Path) -> io::Result<()> {
    Ok(utimensat(AT_FDCWD, link, &TimeSpec::new(0, 0), &TimeSpec::UTIME_OMIT, UtimensatFlags::NoFollowSymlink)?)
}

fn was_used(link: &Path) -> bool {
    link.symlink_metadata().is_ok_and(|metadata| metadata.atime() != 0)
}
