//! Where trials run: a scratch folder with a private copy of the project for each job.

mod bulk;
mod copy;
mod job;
mod tree;
mod watcher;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use flakelab_diagnosis::UserError;

pub use self::bulk::Tripwire;
pub use self::copy::{is_installed, remove};
pub use self::job::{Job, Overlay};
use crate::Halt;
use crate::process::janitor::{self, Janitor};

const SCRATCH_VARIABLE: &str = "FLAKELAB_SCRATCH";
pub const BYTECODE_VARIABLE: &str = "FLAKELAB_BYTECODE";
const PREFIX: &str = "flakelab-";
const PROJECT_FILES: [&str; 8] =
    ["pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg", "setup.py", "go.work", "go.mod"];

pub struct Workspace {
    pub project: Project,
    pub scratch: PathBuf,
    pub halt: Halt,
    /// The usual ones, and then the spare ones. Each makes its copy when it is first used.
    jobs: Vec<Mutex<Job>>,
    spare_jobs: usize,
    /// The longest that making or resetting a copy has taken.
    milliseconds_to_copy: AtomicU64,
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
    /// The spare jobs work only while the others are mostly waiting.
    pub fn new(jobs: usize, spare_jobs: usize, in_place: bool, halt: Halt) -> Result<Self> {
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
        std::fs::create_dir(scratch.join("bytecode"))?;

        let (jobs, spare_jobs) = if in_place { (1, 0) } else { (jobs, spare_jobs) };
        let bulk = Arc::default();
        let job = |number| Mutex::new(Job::new(number, &scratch, &project, Arc::clone(&bulk)));
        let jobs = (0..jobs + spare_jobs).map(job).collect();
        Ok(Self {
            jobs,
            spare_jobs,
            milliseconds_to_copy: 0.into(),
            project,
            scratch,
            halt,
            _janitor: janitor,
            _lock: lock,
        })
    }

    pub fn jobs(&self) -> usize {
        self.jobs.len() - self.spare_jobs
    }

    /// Does `work` again if it reached for files that were too bulky to copy at first.
    pub fn with_enough_files<T>(&self, work: impl Fn() -> T) -> T {
        loop {
            let result = work();
            let jobs = self.jobs.iter().map(|job| job.lock().unwrap_or_else(PoisonError::into_inner));
            if jobs.filter(|job| job.has_lacked_files()).count() == 0 || self.halt.is_due() {
                return result;
            }
        }
    }

    pub(crate) fn spare_jobs(&self) -> usize {
        self.spare_jobs
    }

    /// What it takes before the job has its copy.
    pub(crate) fn time_to_open(&self, number: usize) -> Duration {
        let is_open = self.jobs[number].lock().unwrap_or_else(PoisonError::into_inner).is_open();
        // Removing it takes about as long again.
        Duration::from_millis(if is_open { 0 } else { 2 * self.milliseconds_to_copy.load(Relaxed) })
    }

    /// The job, with its copy as the project is.
    pub(crate) fn job(&self, number: usize) -> Result<MutexGuard<'_, Job>> {
        let mut job = self.jobs[number].lock().unwrap_or_else(PoisonError::into_inner);
        let began = Instant::now();
        job.reset()?;
        self.milliseconds_to_copy.fetch_max(began.elapsed().as_millis() as u64, Relaxed);
        Ok(job)
    }
}

/// The repository, since tests may read any file in it. Outside one, the nearest folder that looks like a project.
pub fn project_root(here: &Path) -> &Path {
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
            janitor::clear(&entry.path());
        }
    }
}
