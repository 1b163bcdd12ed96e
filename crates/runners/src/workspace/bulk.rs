//! Bulky folders and files are copied only once a test reaches for them.
//!
//! Until then a link that leads nowhere stands in. Nothing can be written through it, and the kernel notes in its
//! access time that a process tried, whatever that process was written in. The trial is then run again.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use nix::fcntl::AT_FDCWD;
use nix::sys::stat::{UtimensatFlags, utimensat};
use nix::sys::time::TimeSpec;

use super::copy::is_installed;

const BULKY_ENTRIES: usize = 5_000;
const BULKY_BYTES: u64 = 64 << 20;
/// After so many trials have had to run again, everything is copied.
const MOST_MISSES: usize = 6;

/// What the jobs know between them.
#[derive(Default)]
pub struct Bulk {
    shapes: HashMap<PathBuf, Shape>,
    needed: BTreeSet<PathBuf>,
    listed: BTreeSet<PathBuf>,
    misses: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    Small,
    /// It has source files of its own, so it is copied whatever its size.
    Code,
    /// Each entry gets a stand-in, since test runners look at the folder itself.
    Bulky,
}

/// The stand-ins in one job's copy.
pub struct StandIns {
    bulk: Arc<Mutex<Bulk>>,
    tripwire: Tripwire,
    links: BTreeSet<PathBuf>,
    /// The bulky folders that hold them.
    folders: BTreeSet<PathBuf>,
    /// The misses that this copy has caught up with.
    misses: usize,
}

/// A link that all the stand-ins lead through, so that one look covers them all.
#[derive(Clone)]
pub struct Tripwire(PathBuf);

impl Tripwire {
    pub fn is_tripped(&self) -> bool {
        was_used(&self.0)
    }
}

impl StandIns {
    /// None if the file system of the job's folder keeps no access times.
    pub fn new(bulk: Arc<Mutex<Bulk>>, folder: &Path) -> Option<Self> {
        let tripwire = folder.join("tripwire");
        plant(&tripwire, Path::new("not-copied/yet")).ok()?;
        let _ = (tripwire.exists(), fs::read_dir(folder).map(Iterator::count));
        let works = was_used(&tripwire) && was_used(folder) && mark_unused(&tripwire).is_ok();
        let (links, folders) = Default::default();
        works.then_some(Self { bulk, tripwire: Tripwire(tripwire), links, folders, misses: 0 })
    }

    fn bulk(&self) -> MutexGuard<'_, Bulk> {
        self.bulk.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn tripwire(&self) -> Option<Tripwire> {
        (!self.links.is_empty()).then(|| self.tripwire.clone())
    }

    /// Puts a stand-in at `target`, if `path` in the project at `root` should have one.
    pub fn replace(&mut self, root: &Path, path: &Path, metadata: &Metadata, target: &Path) -> io::Result<bool> {
        let Some(folder) = path.parent().filter(|_| !self.bulk().needs(path)) else { return Ok(false) };
        if self.bulk().shape(root, folder) == Shape::Bulky {
            self.folders.insert(folder.into());
        } else if metadata.len() < BULKY_BYTES || !metadata.is_file() {
            return Ok(false);
        }
        plant(target, &self.tripwire.0)?;
        self.links.insert(path.into());
        Ok(true)
    }

    /// Whether a stand-in in the copy at `root` has been followed, or listed: a walk would pass over a link.
    pub fn were_used(&self, root: &Path) -> bool {
        let is_tripped = self.tripwire().is_some_and(|tripwire| tripwire.is_tripped());
        let followed = self.links.iter().filter(|link| is_tripped && was_used(&root.join(link)));
        let used: Vec<_> = followed.cloned().collect();
        let listed: Vec<_> = self.folders.iter().filter(|folder| was_used(&root.join(folder))).cloned().collect();
        if !is_tripped && listed.is_empty() {
            return false;
        }
        let _ = mark_unused(&self.tripwire.0);
        let mut bulk = self.bulk();
        // If none shows it, the test has moved or removed the one that it used.
        bulk.misses += if used.is_empty() && listed.is_empty() { MOST_MISSES } else { 1 };
        bulk.needed.extend(used);
        bulk.listed.extend(listed);
        true
    }

    /// The stand-ins that have to give way to the real thing, since some job has needed it.
    pub fn take_needed(&mut self) -> Vec<PathBuf> {
        let bulk = self.bulk.lock().unwrap_or_else(PoisonError::into_inner);
        let is_behind = std::mem::replace(&mut self.misses, bulk.misses) != bulk.misses;
        if !is_behind {
            return Vec::new();
        }
        self.folders.retain(|folder| !bulk.needs_all_in(folder));
        self.links.extract_if(.., |link| bulk.needs(link)).collect()
    }
}

impl Bulk {
    fn needs(&self, path: &Path) -> bool {
        self.needed.contains(path) || path.parent().is_some_and(|folder| self.needs_all_in(folder))
    }

    fn needs_all_in(&self, folder: &Path) -> bool {
        self.misses >= MOST_MISSES || self.listed.contains(folder)
    }

    fn shape(&mut self, root: &Path, folder: &Path) -> Shape {
        if let Some(&shape) = self.shapes.get(folder) {
            return shape;
        }
        let shape = match folder.parent().filter(|_| !folder.ends_with(".git")).map(|parent| self.shape(root, parent)) {
            None => Shape::Code,
            Some(Shape::Small) => Shape::Small,
            Some(_) => survey(&root.join(folder)),
        };
        self.shapes.insert(folder.into(), shape);
        shape
    }
}

/// Looks no further than it takes to tell.
fn survey(folder: &Path) -> Shape {
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().take(BULKY_ENTRIES);
    let mut waiting: Vec<_> = entries(folder).map(|entry| entry.path()).collect();
    if waiting.iter().any(|path| path.extension().is_some_and(|ending| ending == "py" || ending == "go")) {
        return Shape::Code;
    }
    let (mut count, mut bytes) = (0, 0);
    while let Some(path) = waiting.pop() {
        let Ok(metadata) = path.symlink_metadata() else { continue };
        (count, bytes) = (count + 1, bytes + metadata.len());
        if count + waiting.len() >= BULKY_ENTRIES || bytes >= BULKY_BYTES {
            return Shape::Bulky;
        } else if metadata.is_dir() && !is_installed(&path) {
            waiting.extend(entries(&path).map(|entry| entry.path()));
        }
    }
    Shape::Small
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
