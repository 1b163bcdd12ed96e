//! What git knows. Outside a repository, or without git, that is nothing.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use flakelab_reports::identity::Checkout;
use jiff::Timestamp;

use crate::{Commit, quarantine};
use flakelab_common::digest;

/// Enough to join a commit to the last one that was tested.
const ANCESTORS: &str = "--max-count=200";
/// An untracked file counts as a change only if it is code. Reports and logs are untracked too.
const CODE: [&str; 14] = ["py", "go", "js", "jsx", "mjs", "cjs", "ts", "tsx", "rs", "java", "kt", "rb", "php", "cs"];

#[derive(Clone, Debug)]
pub struct Repository {
    /// Outside a repository: the nearest folder that flakelab has kept something in, or the working directory.
    pub root: PathBuf,
    is_git: bool,
    /// Git refuses a checkout of another owner, as in a CI container. Working in that owner's folder is consent.
    is_trusted: bool,
}

#[derive(Clone)]
pub(super) struct Described {
    pub commit: Commit,
    pub tree: String,
}

impl Repository {
    pub fn around(directory: &Path) -> Self {
        let holding =
            |names: &[&str]| directory.ancestors().find(|folder| names.iter().any(|name| folder.join(name).exists()));
        let git = holding(&[".git"]);
        let root = git.or_else(|| holding(&[".flakelab/history.db", quarantine::FILE_NAME])).unwrap_or(directory);
        let owner = |path: &Path| path.metadata().map(|metadata| metadata.uid()).ok();
        Self { root: root.into(), is_git: git.is_some(), is_trusted: owner(directory) == owner(&root.join(".git")) }
    }

    fn git(&self, arguments: &[&str]) -> Option<String> {
        let mut git = Command::new("git");
        if self.is_trusted {
            git.arg("-c").arg(format!("safe.directory={}", self.root.display()));
        }
        git.args(["-c", "core.fsmonitor=false", "--no-optional-locks"])
            .args(arguments)
            .current_dir(&self.root)
            .stdin(Stdio::null())
            .stderr(Stdio::null());
        let output = self.is_git.then(|| git.output().ok())??;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').into())
    }

    /// `path` from the root, if it is below it.
    pub fn relative(&self, path: &Path) -> Option<String> {
        Some(path.canonicalize().ok()?.strip_prefix(&self.root).ok()?.to_string_lossy().into())
    }

    /// None if this is a git repository that git cannot read.
    pub fn checkout(&self) -> Option<Checkout> {
        let files = self.git(&["ls-files", "-z", "--cached", "--others", "--exclude-standard"]);
        let files = files.or_else(|| (!self.is_git).then(String::new))?;
        Some(Checkout::new(&self.root.to_string_lossy(), files.split('\0').map(String::from)))
    }

    pub fn user(&self) -> Option<String> {
        self.git(&["config", "user.name"])
    }

    /// Reads the commit itself, which names its parents even in a clone of depth 1.
    pub(super) fn describe(&self, name: &str) -> Option<Described> {
        let id = self.git(&["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{name}^{{commit}}")])?;
        let object = self.git(&["cat-file", "commit", &id])?;
        let header = |key: &'static str| {
            object.lines().take_while(|line| !line.is_empty()).filter_map(move |line| line.strip_prefix(key))
        };
        let at = Timestamp::from_second(header("committer ").next()?.rsplit(' ').nth(1)?.parse().ok()?).ok()?;
        let commit = Commit { id, parents: header("parent ").map(String::from).collect(), at };
        Some(Described { commit, tree: header("tree ").next()?.into() })
    }

    pub(super) fn ancestry(&self, commit: Commit) -> Vec<Commit> {
        let listing = self.git(&["rev-list", "--timestamp", "--parents", ANCESTORS, &commit.id]).unwrap_or_default();
        let parse = |line: &str| {
            let mut words = line.split(' ');
            let at = Timestamp::from_second(words.next()?.parse().ok()?).ok()?;
            Some(Commit { id: words.next()?.into(), parents: words.map(String::from).collect(), at })
        };
        // The oldest commit of a shallow clone seems to have no parents, which must not be stored as a fact.
        let ancestors = listing.lines().skip(1).filter_map(parse).filter(|ancestor| !ancestor.parents.is_empty());
        std::iter::once(commit).chain(ancestors).collect()
    }

    pub(super) fn branch(&self) -> String {
        self.git(&["symbolic-ref", "--short", "--quiet", "HEAD"]).unwrap_or_default()
    }

    pub(super) fn trunk(&self) -> String {
        self.git(&["symbolic-ref", "--short", "--quiet", "refs/remotes/origin/HEAD"])
            .unwrap_or_default()
            .replacen("origin/", "", 1)
    }

    pub(super) fn untracked(&self) -> Vec<String> {
        let listing = self.git(&["ls-files", "-z", "--others", "--exclude-standard"]).unwrap_or_default();
        listing.split_terminator('\0').map(String::from).collect()
    }

    /// A digest of the uncommitted changes, or nothing if there are none.
    pub(super) fn edits(&self) -> String {
        let not_the_quarantine = format!(":(exclude){}", quarantine::FILE_NAME);
        let changes = self
            .git(&["diff", "--no-ext-diff", "--full-index", "HEAD", "--", ".", &not_the_quarantine])
            .unwrap_or_default();
        let is_code = |file: &String| file.rsplit_once('.').is_some_and(|(_, ending)| CODE.contains(&ending));
        let new_code = self
            .untracked()
            .into_iter()
            .filter(is_code)
            .take(1000)
            .map(|file| std::fs::read(self.root.join(file)).unwrap_or_default());
        let parts: Vec<_> = std::iter::once(changes.into_bytes()).chain(new_code).collect();
        if parts.iter().all(Vec::is_empty) { String::new() } else { digest(parts) }
    }
}
