//! What git knows. Outside a repository, or without git, that is nothing.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use flakelab_reports::identity::Checkout;
use jiff::Timestamp;

use crate::{Commit, Context, quarantine};
use flakelab_common::digest;

/// Enough to join a commit to the last one that was tested.
const ANCESTORS: &str = "--max-count=200";
const FORMER_TIPS: &str = "--max-count=10";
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

    pub(super) fn git(&self, arguments: &[&str]) -> Option<String> {
        self.output(arguments).map(|output| String::from_utf8_lossy(&output).trim_end_matches('\n').into())
    }

    pub(super) fn output(&self, arguments: &[&str]) -> Option<Vec<u8>> {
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
        output.status.success().then_some(output.stdout)
    }

    /// `path` from the root, if it is below it.
    pub fn relative(&self, path: &Path) -> Option<String> {
        Some(path.canonicalize().ok()?.strip_prefix(&self.root).ok()?.to_string_lossy().into())
    }

    /// None if this is a git repository that git cannot read.
    pub fn checkout(&self) -> Option<Checkout> {
        Some(Checkout::new(&self.root.to_string_lossy(), self.files()?))
    }

    /// From the root, less the ignored ones.
    pub fn files(&self) -> Option<Vec<String>> {
        let files = self.git(&["ls-files", "-z", "--cached", "--others", "--exclude-standard"]);
        Some(files.or_else(|| (!self.is_git).then(String::new))?.split_terminator('\0').map(String::from).collect())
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

    /// The branch that is checked out at `commit`, else a main branch that holds it. A CI job may have merged a pull
    /// request into its own copy of the main branch, so `only_if_pushed` asks the remote one.
    pub(super) fn branch_of(&self, commit: &str, is_checked_out: bool, trunk: &str, only_if_pushed: bool) -> String {
        let own = self.git(&["symbolic-ref", "--short", "--quiet", "HEAD"]).unwrap_or_default();
        let trunks = if trunk.is_empty() { &Context::USUAL_TRUNKS[..] } else { &[trunk] };
        if is_checked_out && !own.is_empty() && !(only_if_pushed && trunks.contains(&own.as_str())) {
            return own;
        }
        let holds = |branch: &&str| {
            let [remote, local] = ["refs/remotes/origin", "refs/heads"].map(|folder| format!("{folder}/{branch}"));
            let is_in = |name: &str| self.git(&["merge-base", "--is-ancestor", commit, name]).is_some();
            is_in(&remote) || is_in(&local) && !(only_if_pushed && self.describe(&remote).is_some())
        };
        trunks.iter().copied().chain([own.as_str()]).find(holds).unwrap_or(Context::DETACHED).into()
    }

    pub(super) fn former_tips(&self, branch: &str) -> Vec<String> {
        let listing = self.git(&["rev-list", "--walk-reflogs", FORMER_TIPS, &format!("refs/heads/{branch}"), "--"]);
        listing.unwrap_or_default().lines().map(String::from).collect()
    }

    pub(super) fn trunk(&self) -> String {
        self.git(&["symbolic-ref", "--short", "--quiet", "refs/remotes/origin/HEAD"])
            .unwrap_or_default()
            .replacen("origin/", "", 1)
    }

    /// None outside git.
    pub(super) fn untracked(&self) -> Option<Vec<PathBuf>> {
        let listing = self.git(&["ls-files", "-z", "--others", "--exclude-standard"])?;
        let in_submodules = self.submodules().into_iter().flat_map(|it| it.untracked().unwrap_or_default());
        Some(listing.split_terminator('\0').map(|file| self.root.join(file)).chain(in_submodules).collect())
    }

    fn submodules(&self) -> Vec<Self> {
        let ask = || self.git(&["config", "-z", "--file", ".gitmodules", "--get-regexp", r"\.path$"]);
        let listing = self.root.join(".gitmodules").exists().then(ask).flatten().unwrap_or_default();
        let folders =
            listing.split_terminator('\0').filter_map(|it| self.root.join(it.split_once('\n')?.1).canonicalize().ok());
        let is_one =
            |folder: &PathBuf| folder.starts_with(&self.root) && *folder != self.root && folder.join(".git").exists();
        folders.filter(is_one).map(|root| Self { root, ..self.clone() }).collect()
    }

    /// Of a submodule, a diff says only whether it has any.
    fn changes(&self) -> String {
        let not_the_quarantine = format!(":(exclude){}", quarantine::FILE_NAME);
        let own = self.git(&["diff", "--no-ext-diff", "--full-index", "HEAD", "--", ".", &not_the_quarantine]);
        own.into_iter().chain(self.submodules().iter().map(Self::changes)).collect()
    }

    /// A digest of the uncommitted changes and new code, or nothing if there are none.
    pub(super) fn edits(&self) -> String {
        let new_code = self.untracked().into_iter().flatten().filter(|file| is_code(file)).take(1000);
        let new_code = new_code.map(|file| std::fs::read(file).unwrap_or_default());
        let parts: Vec<_> = std::iter::once(self.changes().into_bytes()).chain(new_code).collect();
        if parts.iter().all(Vec::is_empty) { String::new() } else { digest(parts) }
    }
}

pub(super) fn is_code(file: &Path) -> bool {
    file.extension().is_some_and(|ending| CODE.iter().any(|code| ending == *code))
}
