//! Where trials run: a scratch folder with a private copy of the project for each job.

mod copy;
mod job;
mod tree;
mod watcher;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use flakelab_diagnosis::UserError;

pub use self::copy::remove;
pub use self::job::{Job, Overlay};
use crate::Halt;
use crate::process::janitor::Janitor;

pub const SCRATCH_VARIABLE: &str = "FLAKELAB_SCRATCH";
const PREFIX: &str = "flakelab-";
const PROJECT_FILES: [&str; 8] =
    ["pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg", "setup.py", "go.work", "go.mod"];

pub struct Workspace {
    pub project: Project,
    pub scratch: PathBuf,
    pub halt: Halt,
    jobs: Vec<Mutex<Job>>,
    _janitor: Janitor,
    /// Held for as long as the scratch folder is in use.
    _lock: File,
}

#[derive(Clone, Debug)]
pub struct Project {
    /// What is copied.
    pub root: PathBuf,
    /// Where flakelab was started, from the root.
    pub start: PathBuf,
    pub in_place: bool,
}

impl Project {
    pub fn directory(&self) -> PathBuf {
        self.root.join(&self.start).components().collect()
    }

    /// A path, with or without a `::` and a test after it, as it is reached from the working directory without
    /// leaving the root. None if it lies outside, where trials have no copy.
    pub fn inside(&self, word: &str) -> Option<String> {
        let (path, test) = word.split_at(word.find("::").unwrap_or(word.len()));
        let path = Path::new(path);
        let Ok(resolved) = self.directory().join(path).canonicalize() else { return Some(word.into()) };
        if self.in_place || path.is_relative() && !path.starts_with("..") {
            return Some(word.into());
        }
        let from_root = resolved.strip_prefix(&self.root).ok()?;
        let up: PathBuf = self.start.components().map(|_| "..").collect();
        let relative =
            from_root.strip_prefix(&self.start).map_or_else(|_| up.join(from_root), |below| Path::new(".").join(below));
        Some(format!("{}{test}", relative.display()))
    }
}

impl Workspace {
    pub fn new(jobs: usize, in_place: bool, halt: Halt) -> Result<Self> {
        let here = std::env::current_dir().context("the working directory is gone")?;
        let root = project_root(&here);
        if !in_place && (root.parent().is_none() || std::env::home_dir().is_some_and(|home| home == root)) {
            let cause = format!("{} is not a project, and flakelab would have to copy all of it", root.display());
            return Err(UserError::new(cause, "Run it in the project's folder, or give --in-place.").into());
        }
        let start = here.strip_prefix(root)?.into();
        let project = Project { root: root.into(), start, in_place };

        let temporary = std::env::temp_dir();
        remove_stale_scratch(&temporary);
        let scratch = tempfile::Builder::new().prefix(PREFIX).tempdir_in(&temporary).map_err(|error| {
            UserError::new(
                format!("could not create a folder in {}: {error}", temporary.display()),
                "Set TMPDIR to a folder that you can write to.",
            )
        })?;
        let scratch = scratch.keep().canonicalize()?;
        let janitor = Janitor::start(&scratch)?;
        let lock = File::create(scratch.join("lock.new"))?;
        lock.lock()?;
        std::fs::rename(scratch.join("lock.new"), scratch.join("in-use.lock"))?;

        let jobs = (0..if in_place { 1 } else { jobs }).map(|number| Mutex::new(Job::new(number, &scratch, &project)));
        Ok(Self { jobs: jobs.collect(), project, scratch, halt, _janitor: janitor, _lock: lock })
    }

    pub fn jobs(&self) -> usize {
        self.jobs.len()
    }

    /// The job, with its copy as the project is.
    pub(crate) fn job(&self, number: usize) -> Result<MutexGuard<'_, Job>> {
        let mut job = self.jobs[number].lock().unwrap_or_else(PoisonError::into_inner);
        job.reset()?;
        Ok(job)
    }
}

/// The repository, since tests may read any file in it. Outside one, the nearest folder that looks like a project.
fn project_root(here: &Path) -> &Path {
    let home = std::env::home_dir();
    // A repository of dotfiles, or a stray file in /tmp, is not the project.
    let folders =
        || here.ancestors().take_while(|&folder| Some(folder) != home.as_deref() && folder != std::env::temp_dir());
    let holding = |names: &[&str]| folders().find(|folder| names.iter().any(|name| folder.join(name).exists()));
    holding(&[".git"]).or_else(|| holding(&["go.work"])).or_else(|| holding(&PROJECT_FILES)).unwrap_or(here)
}

/// For when the janitor was killed too, or the machine went down.
fn remove_stale_scratch(temporary: &Path) {
    for entry in std::fs::read_dir(temporary).into_iter().flatten().flatten() {
        let is_stale = entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry.file_type().is_ok_and(|kind| kind.is_dir())
            && File::open(entry.path().join("in-use.lock")).is_ok_and(|lock| lock.try_lock().is_ok());
        if is_stale {
            let _ = remove(&entry.path());
        }
    }
}
