//! One job: a private copy of the project, a private `TMPDIR`, and the commands that run in them.

mod files;

use parking_lot::Mutex;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::Result;
use flakelab_secrets::secrets;

pub use self::files::Overlay;
use super::scratch::{PRELOAD, PRELOAD_LIBRARY, Scratch};
use super::snapshot::{Snapshot, below};
use super::tree::Tree;
use super::writes::Writes;
use super::{JOB_VARIABLE, PARENT_VARIABLE, Project, git};
use crate::process::prepend;

const LOG: &str = "output.log";
/// Of the log, in bytes.
const LAST_WORDS: u64 = 1 << 16;

pub struct Job {
    /// Its place among this flakelab's jobs.
    pub index: usize,
    /// What tests know it by.
    pub number: usize,
    /// For what flakelab itself keeps about this job. Every job's has a path of the same length.
    pub folder: PathBuf,
    /// What stands for `/` in the paths of its copy.
    prefix: PathBuf,
    project: Project,
    scratch: PathBuf,
    bytecode: PathBuf,
    /// None if it runs in place.
    snapshot: Option<Arc<Snapshot>>,
    writes: Arc<Mutex<Writes>>,
    /// How many paths tests had created outside their copies at the last reset.
    creations: usize,
    /// The variables that hold a path into the project, with that path in the copy.
    redirected: Vec<(String, String)>,
    /// The temporary folder, and then the copy unless the job runs in place. Made on first use.
    trees: Vec<Tree>,
}

pub(super) fn shell(mut sh: Command, script: &str) -> Command {
    sh.args(["-c", script]).envs(secrets().own_variables()).stdin(Stdio::null());
    sh
}

impl Job {
    pub(super) fn new(
        index: usize,
        number: usize,
        scratch: &Scratch,
        project: &Project,
        snapshot: Option<Arc<Snapshot>>,
        writes: &Arc<Mutex<Writes>>,
    ) -> Self {
        let folder = scratch.path.join(format!("{index:04}"));
        Self {
            index,
            number,
            prefix: if project.in_place { PathBuf::new() } else { folder.join("copy") },
            folder,
            project: project.clone(),
            scratch: scratch.path.clone(),
            bytecode: scratch.shared().join("bytecode"),
            snapshot,
            writes: Arc::clone(writes),
            creations: 0,
            redirected: Vec::new(),
            trees: Vec::new(),
        }
    }

    /// Where trials find what is at this canonical path.
    pub fn path(&self, path: &Path) -> PathBuf {
        if self.snapshot.is_some() && self.project.holds(path) { below(&self.prefix, path) } else { path.into() }
    }

    /// An argument or a script, with its paths into the project leading into the copy.
    pub fn redirect(&self, text: &str) -> String {
        self.project.redirect(text, &self.prefix)
    }

    /// With paths as the user knows them.
    pub fn as_the_user_sees(&self, text: &str) -> String {
        let text = text.replace(&format!("{}/", self.path(&self.project.directory()).display()), "");
        if self.project.in_place { text } else { text.replace(&*self.prefix.to_string_lossy(), "") }
    }

    /// A command that starts in the copy.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let (mut command, directory) = (Command::new(program), self.path(&self.project.directory()));
        command.current_dir(&directory).envs(self.redirected.clone()).env("PWD", directory).stdin(Stdio::null());
        command.env("TMPDIR", self.folder.join("tmp")).env(JOB_VARIABLE, self.number.to_string());
        for name in git::VARIABLES.iter().filter(|_| !self.project.in_place).chain([&PARENT_VARIABLE]) {
            command.env_remove(name);
        }
        command
    }

    pub fn shell(&self, script: &str) -> Command {
        shell(self.command("sh"), &self.redirect(script))
    }

    /// Makes it a command that runs tests: what it writes outside the copy is logged, or refused in the checkout.
    pub fn for_tests(&self, mut command: Command) -> Command {
        command.env("FLAKELAB_SCRATCH", &self.scratch).env("FLAKELAB_JOB_FOLDER", &self.folder);
        command.env("FLAKELAB_ORIGIN", &self.project.root).env("FLAKELAB_COPY", self.path(&self.project.root));
        command.env("FLAKELAB_BYTECODE", &self.bytecode);
        command.envs((!self.project.in_place).then(|| ("FLAKELAB_WRITES", Writes::lock(&self.writes).path.clone())));
        if !PRELOAD_LIBRARY.is_empty() {
            prepend(&mut command, "LD_PRELOAD", self.scratch.join(PRELOAD), ":");
        }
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

    /// The end of what was printed to the log.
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
}
