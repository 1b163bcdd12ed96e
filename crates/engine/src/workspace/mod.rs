//! Where trials run. The checkout is copied once, into a [`Snapshot`], and each [`Job`] has a copy of that.

mod bulk;
mod checkout;
mod copy;
mod git;
mod inventory;
mod job;
mod project;
mod scratch;
mod snapshot;
mod stand_ins;
mod tree;
mod watcher;
mod writes;

use parking_lot::{Mutex, MutexGuard};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::Result;
use flakelab_common::files::write_atomically;

use self::checkout::Checkout;
pub use self::checkout::{Edit, escape};
pub use self::copy::remove;
pub use self::git::tracks;
pub use self::job::{Job, Overlay};
pub use self::project::{Conventions, Project, is_installed};
use self::scratch::Scratch;
pub(crate) use self::scratch::clear;
use self::snapshot::{Snapshot, below};
pub use self::stand_ins::Tripwire;
use self::writes::Writes;
use crate::Halt;

/// Tells a flakelab that a hunt has started which scratch folder has the hunt's snapshot.
const PARENT_VARIABLE: &str = "FLAKELAB_PARENT";
const JOB_VARIABLE: &str = "FLAKELAB_JOB";
/// Their folders have names of four digits.
const MOST_JOBS: usize = 9_000;

pub struct Workspace {
    pub project: Project,
    pub halt: Halt,
    /// None when trials run in place.
    snapshot: Option<Arc<Snapshot>>,
    /// None when trials are meant to run in it, or when the hunt that started this process watches it.
    checkout: Option<Mutex<Checkout>>,
    /// The usual ones, and then the spare ones. Each makes its copy when it is first used.
    jobs: Vec<Mutex<Job>>,
    spare_jobs: usize,
    /// The longest that making or resetting a copy has taken.
    milliseconds_to_copy: AtomicU64,
    writes: Arc<Mutex<Writes>>,
    pub scratch: Scratch,
}

impl Workspace {
    /// The spare jobs work only while the others are mostly waiting.
    pub fn new(conventions: Conventions, jobs: usize, spare_jobs: usize, in_place: bool, halt: Halt) -> Result<Self> {
        let project = Project::here(conventions, in_place)?;
        let parent = std::env::var_os(PARENT_VARIABLE).map(PathBuf::from);
        let first_job = parent.as_ref().and_then(|_| std::env::var(JOB_VARIABLE).ok()?.parse().ok()).unwrap_or(0);
        let scratch = Scratch::create(&project.root, parent.as_deref())?;

        let snapshot = (!in_place)
            .then(|| Arc::new(Snapshot::new(&project.root, &project.conventions.source_endings, scratch.shared())));
        let mut checkout = None;
        if let (Some(snapshot), None) = (&snapshot, &parent) {
            let folders = snapshot.take(&halt).map_err(|error| project.cannot_copy(&error))?;
            checkout = Some(Checkout::watch(&project.root, &folders).into());
        }
        let (jobs, spare_jobs) = if in_place { (1, 0) } else { (jobs.min(MOST_JOBS), spare_jobs) };
        let writes = Arc::new(Mutex::new(Writes::create(&scratch.path)?));
        let job = |index| Job::new(index, first_job + index, &scratch, &project, snapshot.clone(), &writes).into();
        let jobs = (0..jobs + spare_jobs).map(job).collect();
        Ok(Self {
            project,
            halt,
            snapshot,
            checkout,
            jobs,
            spare_jobs,
            milliseconds_to_copy: 0.into(),
            writes,
            scratch,
        })
    }

    /// Gives files other contents, or removes them, in every copy. Paths are from the root. No job may have begun.
    pub fn rewrite(&self, files: &[(String, Option<Vec<u8>>)]) -> Result<()> {
        let Some(snapshot) = &self.snapshot else { anyhow::bail!("the checkout itself must not be rewritten") };
        for (path, content) in files {
            let path = below(&snapshot.root, &self.project.root).join(path);
            // Through a link or a stand-in, it might reach the checkout.
            if path.ancestors().take_while(|it| *it != snapshot.root).any(Path::is_symlink) || path.is_dir() {
                continue;
            }
            match content {
                Some(content) => {
                    path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| write_atomically(&path, content))?
                }
                None => remove(&path)?,
            }
        }
        Ok(())
    }

    pub fn jobs(&self) -> usize {
        self.jobs.len() - self.spare_jobs
    }

    /// Does `work` again if it reached for files that were too bulky to copy at first.
    pub fn with_enough_files<T>(&self, work: impl Fn() -> Result<T>) -> Result<T> {
        loop {
            let (result, mut job) = (work(), self.lock(0));
            if !job.fetch_what_it_lacked()? || self.halt.is_due() {
                return job.finish_trial().and(result);
            }
        }
    }

    pub(crate) fn spare_jobs(&self) -> usize {
        self.spare_jobs
    }

    /// What it takes before the job has its copy.
    pub(crate) fn time_to_open(&self, number: usize) -> Duration {
        // Removing it takes about as long again.
        Duration::from_millis(if self.lock(number).is_open() { 0 } else { 2 * self.milliseconds_to_copy.load(Relaxed) })
    }

    /// The job, with its copy as the snapshot is.
    pub fn job(&self, number: usize) -> Result<MutexGuard<'_, Job>> {
        let (mut job, began) = (self.lock(number), Instant::now());
        job.reset()?;
        self.milliseconds_to_copy.fetch_max(began.elapsed().as_millis() as u64, Relaxed);
        Ok(job)
    }

    /// Where a path, given from the working directory, is kept as it was when flakelab began.
    pub fn original(&self, path: &str) -> PathBuf {
        let path = self.project.directory().join(path);
        self.snapshot.as_ref().map_or(path.clone(), |snapshot| below(&snapshot.root, &path))
    }

    pub(crate) fn writes(&self) -> MutexGuard<'_, Writes> {
        Writes::lock(&self.writes)
    }

    /// What has changed in the checkout since the last call.
    pub(crate) fn edits(&self) -> Vec<Edit> {
        self.checkout.iter().flat_map(|it| it.lock().edits()).collect()
    }

    /// A `flakelab` command, started where the user would start it. It shares the snapshot and the job's number.
    pub(crate) fn own_command(&self, job: &Job, script: &str) -> Command {
        let mut command = job::shell(Command::new("sh"), script);
        command.env(PARENT_VARIABLE, self.scratch.shared()).env(JOB_VARIABLE, job.number.to_string());
        command
    }

    fn lock(&self, number: usize) -> MutexGuard<'_, Job> {
        self.jobs[number].lock()
    }
}
