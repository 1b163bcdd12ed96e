//! One job's private copy of the project and its private `TMPDIR`.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use flakelab_diagnosis::{Change, UserError};
use flakelab_secrets::secrets;
use nix::sys::statvfs::statvfs;

use super::bulk::{Bulk, StandIns, Tripwire};
use super::copy::{Copier, remove};
use super::tree::{Difference, Tree};
use super::{BYTECODE_VARIABLE, Project, SCRATCH_VARIABLE};

const TEMPORARY: &str = "$TMPDIR";
const LOG: &str = "output.log";
/// Of the log, in bytes.
const LAST_WORDS: u64 = 1 << 16;
/// With fewer bytes free, the disk counts as full: whatever the tests do, and once one of them has said so.
const FULL: u64 = 1 << 20;
const NEARLY_FULL: u64 = 1 << 30;

pub struct Job {
    pub number: usize,
    /// For what flakelab itself keeps about this job.
    pub folder: PathBuf,
    /// The project's root, as trials see it.
    pub root: PathBuf,
    project: Project,
    scratch: PathBuf,
    bulk: Arc<Mutex<Bulk>>,
    /// The temporary folder, and then the copy unless the job runs in place. Made on first use.
    trees: Vec<Tree>,
}

/// Changes that were saved so that they can be made again.
pub struct Overlay {
    folder: tempfile::TempDir,
    paths: Vec<(usize, PathBuf)>,
}

impl Job {
    pub(super) fn new(number: usize, scratch: &Path, project: &Project, bulk: Arc<Mutex<Bulk>>) -> Self {
        let folder = scratch.join(number.to_string());
        let copy = folder.join("copy").join(project.root.file_name().unwrap_or("project".as_ref()));
        let root = if project.in_place { project.root.clone() } else { copy };
        Self { number, folder, root, project: project.clone(), scratch: scratch.into(), bulk, trees: Vec::new() }
    }

    /// Where commands start.
    pub fn directory(&self) -> PathBuf {
        self.root.join(&self.project.start).components().collect()
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.directory()).env("PWD", self.directory()).stdin(Stdio::null());
        command.env("TMPDIR", self.folder.join("tmp")).env("FLAKELAB_JOB", self.number.to_string());
        command
            .env(SCRATCH_VARIABLE, &self.scratch)
            .env(BYTECODE_VARIABLE, self.bytecode())
            .env("FLAKELAB_ORIGIN", &self.project.root)
            .env("FLAKELAB_COPY", &self.root);
        command
    }

    /// Where Python's compiled files are shared: among the jobs, and with the commands that a hunt checks.
    pub fn bytecode(&self) -> PathBuf {
        std::env::var_os(BYTECODE_VARIABLE).map_or_else(|| self.scratch.join("bytecode"), PathBuf::from)
    }

    pub fn shell(&self, script: &str) -> Command {
        let mut command = self.command("sh");
        command.args(["-c", script]).envs(secrets().own_variables());
        command
    }

    /// Sends what the command prints to a file, which then holds nothing older.
    pub fn log(&self, command: &mut Command) -> Result<()> {
        self.empty_log()?;
        let log = File::options().append(true).open(self.folder.join(LOG))?;
        command.stdout(log.try_clone()?).stderr(log);
        Ok(())
    }

    pub fn empty_log(&self) -> io::Result<()> {
        fs::write(self.folder.join(LOG), "")
    }

    /// The end of what was printed to the log, with paths as the user knows them.
    pub fn last_words(&self, lines: usize) -> String {
        let mut end = Vec::new();
        let _ = File::open(self.folder.join(LOG)).and_then(|mut log| {
            log.seek(SeekFrom::Start(log.metadata()?.len().saturating_sub(LAST_WORDS)))?;
            log.take(LAST_WORDS).read_to_end(&mut end)
        });
        let log = self.as_the_user_sees(&String::from_utf8_lossy(&end));
        let all: Vec<_> = log.lines().filter(|line| !line.trim().is_empty()).collect();
        all[all.len().saturating_sub(lines)..].join("\n")
    }

    pub fn as_the_user_sees(&self, text: &str) -> String {
        text.replace(&*self.root.to_string_lossy(), &self.project.root.to_string_lossy())
    }

    /// On a full disk, a failure says nothing about the test.
    pub fn check_space(&self, is_suspected: bool) -> Result<()> {
        let disk = statvfs(&self.scratch)?;
        let (free, has_inodes) =
            (disk.blocks_available() as u64 * disk.fragment_size(), disk.files() == 0 || disk.files_available() > 0);
        if disk.blocks() == 0 || has_inodes && free >= if is_suspected { NEARLY_FULL } else { FULL } {
            return Ok(());
        }
        let cause = format!("the disk that holds {} is full", std::env::temp_dir().display());
        Err(UserError::new(cause, "Free some space, set TMPDIR to a larger disk, or lower --jobs.").into())
    }

    fn stand_ins(&self) -> Option<&StandIns> {
        self.trees.last()?.stand_ins.as_ref()
    }

    pub fn tripwire(&self) -> Option<Tripwire> {
        self.stand_ins()?.tripwire()
    }

    /// Whether something has reached for a file that was too bulky to copy. The next reset brings it.
    pub fn has_lacked_files(&self) -> bool {
        self.stand_ins().is_some_and(|stand_ins| stand_ins.were_used(&self.root))
    }

    pub(super) fn is_open(&self) -> bool {
        !self.trees.is_empty()
    }

    pub fn reset(&mut self) -> Result<()> {
        let result = if self.is_open() { self.trees.iter_mut().try_for_each(Tree::reset) } else { self.create() };
        result.map_err(|error| {
            let cause = format!("could not copy {} to {}: {error}", self.project.root.display(), self.folder.display());
            UserError::new(cause, "Free some space, set TMPDIR to a larger disk, lower --jobs, or use --in-place.")
                .into()
        })
    }

    fn create(&mut self) -> io::Result<()> {
        let mut trees = vec![Tree::create(self.folder.join("tmp"), None, &self.scratch, None)?];
        if !self.project.in_place {
            let stand_ins = StandIns::new(Arc::clone(&self.bulk), &self.folder);
            trees.push(Tree::create(self.root.clone(), Some(self.project.root.clone()), &self.scratch, stand_ins)?);
        }
        self.trees = trees;
        Ok(())
    }

    fn differences(&mut self) -> Vec<(usize, PathBuf, Difference)> {
        let trees = self.trees.iter_mut().enumerate();
        trees.flat_map(|(tree, it)| it.differences().into_iter().map(move |(path, how)| (tree, path, how))).collect()
    }

    fn name(&self, tree: usize, path: &Path) -> String {
        let shown = if tree == 0 {
            &Path::new(TEMPORARY).join(path)
        } else {
            path.strip_prefix(&self.project.start).unwrap_or(path)
        };
        format!("file {}", shown.display())
    }

    /// What has changed since the last reset, less what test frameworks keep for themselves.
    pub fn files_left(&mut self) -> Vec<Change> {
        let is_own = |path: &Path| path.ends_with(".pytest_cache") || path.to_string_lossy().starts_with("pytest-of-");
        let differences = self.differences().into_iter().filter(|(_, path, _)| !is_own(path));
        let describe = |(tree, path, difference): (usize, PathBuf, Difference)| {
            let (before, after) = match difference {
                Difference::Created => ("<absent>", "<created>"),
                Difference::Changed => ("<original>", "<changed>"),
                Difference::Removed => ("<present>", "<removed>"),
            };
            Change { name: self.name(tree, &path), before: before.into(), after: after.into(), proven: false }
        };
        differences.map(describe).collect()
    }

    /// Puts back the files that [`Self::files_left`] gave these names.
    pub fn revert(&mut self, names: &[String]) -> Result<()> {
        for (tree, path, _) in self.differences() {
            if names.contains(&self.name(tree, &path)) {
                self.trees[tree].revert(&path)?;
            }
        }
        Ok(())
    }

    /// Saves what has changed since the last reset.
    pub fn save(&mut self) -> Result<Overlay> {
        let paths = self.differences().into_iter().map(|(tree, path, _)| (tree, path)).collect();
        let overlay = Overlay { folder: tempfile::tempdir_in(&self.folder)?, paths };
        for (tree, path) in &overlay.paths {
            let saved = overlay.folder.path().join(tree.to_string());
            fs::create_dir_all(saved.join(path.parent().unwrap_or(path)))?;
            Copier { from: &self.trees[*tree].root, to: &saved, scratch: &self.scratch, stand_ins: None }.copy(path)?;
        }
        Ok(overlay)
    }

    /// Makes the saved changes again, except where a test has since left a change of its own.
    pub fn apply(&mut self, overlay: &Overlay) -> Result<()> {
        let changed = if overlay.paths.is_empty() { Vec::new() } else { self.differences() };
        for (tree, path) in &overlay.paths {
            if !changed.iter().any(|(other_tree, other, _)| other_tree == tree && other == path) {
                let (from, to) = (&overlay.folder.path().join(tree.to_string()), &self.trees[*tree].root);
                remove(&to.join(path))?;
                Copier { from, to, scratch: &self.scratch, stand_ins: None }.copy(path)?;
            }
        }
        Ok(())
    }
}
