//! The project as it was when flakelab began, with nothing in it that leads back to the checkout.
//!
//! A snapshot stands for the whole file system: the project is at its own path below it, and each folder on the way
//! there holds links to the rest. So `../shared` leads where it did, and `../project` leads into the snapshot. All
//! that takes judgement happens here, once. A job's copy is a plain copy of this folder.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::bulk::Bulk;
use super::copy::{copy, replace};
use super::project::is_environment;
use super::{git, stand_ins};
use crate::Halt;

/// No test needs these.
const LEFT_OUT: [&str; 3] = [".flakelab", ".mypy_cache", ".ruff_cache"];
/// Of a folder on the way to the project. More would take longer to link than most projects take to copy.
const MOST_NEIGHBOURS: usize = 5_000;
/// After so many trials have had to run again, whatever is fetched is fetched whole.
const MOST_FETCHES: usize = 6;

pub struct Snapshot {
    pub root: PathBuf,
    checkout: PathBuf,
    source_endings: Vec<&'static str>,
    fetches: AtomicUsize,
}

impl Snapshot {
    pub fn new(checkout: &Path, source_endings: &[&'static str], scratch: &Path) -> Self {
        // Where stand-ins do not work, everything is copied at the start.
        let fetches = if stand_ins::work_in(scratch) { 0 } else { MOST_FETCHES };
        Self {
            root: scratch.join("snapshot"),
            checkout: checkout.into(),
            source_endings: source_endings.into(),
            fetches: fetches.into(),
        }
    }

    /// Returns the folders of the checkout that it copied.
    pub fn take(&self, halt: &Halt) -> io::Result<Vec<PathBuf>> {
        let mut taker = self.taker();
        copy(&self.checkout, &below(&self.root, &self.checkout), &mut |source, target, metadata| {
            Ok(halt.is_due() || taker.take(source, target, metadata, source != self.checkout)?)
        })?;
        for folder in self.checkout.ancestors().skip(1) {
            let neighbours: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().collect();
            for neighbour in neighbours.iter().filter(|_| neighbours.len() <= MOST_NEIGHBOURS) {
                let (path, is_link) = (neighbour.path(), neighbour.file_type().is_ok_and(|kind| kind.is_symlink()));
                // Git would take the links around it for the files of that repository.
                if !self.checkout.starts_with(&path) && !path.ends_with(".git") && Some(&*path) != self.root.parent() {
                    let target = below(&self.root, &path);
                    symlink(is_link.then(|| self.way_back(&path, &target)).flatten().unwrap_or(path), target)?;
                }
            }
        }
        Ok(taker.folders)
    }

    /// How often the snapshot has changed.
    pub fn version(&self) -> usize {
        self.fetches.load(SeqCst)
    }

    pub fn is_fetched_whole(&self) -> bool {
        self.version() >= MOST_FETCHES
    }

    /// Replaces these stand-ins with the real thing.
    pub fn fetch(&self, paths: &[PathBuf]) -> io::Result<()> {
        let folder = File::open(&self.root)?;
        folder.lock()?;
        let mut taker = self.taker();
        for target in paths.iter().map(|path| self.root.join(path)) {
            if let Some(wanted) = stand_ins::source_of(&target) {
                replace(&wanted, &target, &mut |source, target, metadata| {
                    taker.take(source, target, metadata, source != wanted)
                })?;
            }
        }
        self.fetches.fetch_add(1, SeqCst);
        Ok(())
    }

    /// Keeps it from changing, in any process, until the file is dropped.
    pub fn hold(&self) -> io::Result<File> {
        let folder = File::open(&self.root)?;
        folder.lock_shared().map(|()| folder)
    }

    fn taker(&self) -> Taker<'_> {
        let bulk = (!self.is_fetched_whole()).then(|| Bulk::around(&self.checkout, &self.source_endings));
        Taker { snapshot: self, bulk, folders: Vec::new() }
    }

    /// If `link` leads into the checkout or above it: the way from `target`, in the snapshot, to that place there.
    fn way_back(&self, link: &Path, target: &Path) -> Option<PathBuf> {
        let named = link.parent()?.join(fs::read_link(link).ok()?);
        // What it names may not exist yet.
        let (existing, real) = named.ancestors().find_map(|path| Some((path, path.canonicalize().ok()?)))?;
        let place: PathBuf = real.join(named.strip_prefix(existing).ok()?).components().collect();
        let leads_back = place.starts_with(&self.checkout) || self.checkout.starts_with(&place);
        Some(Path::new(".").join(pathdiff::diff_paths(below(&self.root, &place), target.parent()?)?))
            .filter(|_| leads_back)
    }
}

/// Where the absolute `path` is in a folder that stands for the whole file system.
pub fn below(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}

struct Taker<'a> {
    snapshot: &'a Snapshot,
    bulk: Option<Bulk>,
    folders: Vec<PathBuf>,
}

impl Taker<'_> {
    /// Deals with whatever is not simply copied. If it is bulk and `may_wait`, it gets a stand-in.
    fn take(&mut self, source: &Path, target: &Path, metadata: &Metadata, may_wait: bool) -> io::Result<bool> {
        let Snapshot { root, checkout, .. } = self.snapshot;
        let is_root = source == checkout;
        if !is_root && LEFT_OUT.iter().any(|name| source.ends_with(name)) || Some(source) == root.parent() {
            return Ok(true);
        }
        if source.ends_with(".git")
            && (!metadata.is_dir() || source.parent() == Some(checkout))
            && let Some(folder) = git::folder(source)
        {
            git::copy(&folder, target, &mut |source, target, metadata| self.take(source, target, metadata, true))?;
            self.folders.push(folder);
        } else if metadata.is_symlink() && !stays_inside(source, checkout)? {
            let Some(way) = self.snapshot.way_back(source, target) else { return Ok(false) };
            symlink(way, target)?;
        } else if metadata.is_dir() && !is_root && is_environment(source) {
            // Git ignores `.venv/` only if that is a folder, so the links are one level down.
            copy(source, target, &mut |inner, target, metadata| {
                if metadata.is_dir() && inner != source { symlink(inner, target).map(|()| true) } else { Ok(false) }
            })?;
        } else if may_wait && let Some(why) = self.bulk.as_mut().and_then(|bulk| bulk.judge(source, metadata)) {
            stand_ins::create(source, target, why)?;
        } else {
            self.folders.extend(metadata.is_dir().then(|| source.into()));
            return Ok(false);
        }
        Ok(true)
    }
}

/// Whether a link is relative and never leaves `root`. It then works in any copy, and git finds it unchanged.
fn stays_inside(link: &Path, root: &Path) -> io::Result<bool> {
    let mut place = link.parent().unwrap_or(link).to_path_buf();
    Ok(fs::read_link(link)?.components().all(|step| {
        if step == Component::ParentDir {
            place.pop();
        } else {
            place.push(step);
        }
        place.starts_with(root)
    }))
}
