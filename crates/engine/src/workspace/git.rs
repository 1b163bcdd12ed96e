//! A git folder of the copy's own, whether the checkout is a clone, a worktree or a submodule.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::copy::Exceptions;

/// Objects are borrowed, other worktrees are not the copy's, and each submodule gets a folder of its own.
const NOT_COPIED: [&str; 6] = ["objects", "worktrees", "modules", "commondir", "gitdir", "fsmonitor--daemon.ipc"];
/// Git sets these for its hooks. They would lead a test's git back to the checkout.
pub const VARIABLES: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"];

/// The git folder that a `.git` is or points to.
pub fn folder(dot_git: &Path) -> Option<PathBuf> {
    let folder = if dot_git.is_dir() { dot_git.canonicalize().ok() } else { pointer(dot_git, "gitdir: ") };
    folder.filter(|folder| folder.join("HEAD").exists())
}

fn pointer(file: &Path, prefix: &str) -> Option<PathBuf> {
    let text = fs::read(file).ok()?;
    let path = std::ffi::OsStr::from_bytes(text.strip_prefix(prefix.as_bytes())?.trim_ascii_end());
    file.parent()?.join(path).canonicalize().ok()
}

pub fn copy(folder: &Path, target: &Path, exceptions: &mut Exceptions) -> io::Result<()> {
    fs::create_dir_all(target)?;
    for entry in fs::read_dir(folder)? {
        let name = entry?.file_name();
        if !NOT_COPIED.iter().any(|unwanted| name == *unwanted) && !name.as_bytes().ends_with(b".lock") {
            super::copy::copy(&folder.join(&name), &target.join(name), exceptions)?;
        }
    }
    // A submodule's configuration says where its files are.
    for config in ["config", "config.worktree"].map(|name| target.join(name)) {
        if fs::read_to_string(&config).is_ok_and(|text| text.contains("worktree =")) {
            configure(&config, "worktree = ..")?;
        }
    }
    if let Some(common) = pointer(&folder.join("commondir"), "") {
        fs::write(target.join("commondir"), "main\n")?;
        return copy(&common, &target.join("main"), exceptions);
    }
    // Git reads an alternate's objects, but never adds to them or prunes them.
    ["objects/info", "objects/pack"].iter().try_for_each(|path| fs::create_dir_all(target.join(path)))?;
    fs::write(target.join("objects/info/alternates"), folder.join("objects").as_os_str().as_bytes())?;
    // The index knows each file by its inode and status time, which a copy does not keep.
    configure(&target.join("config"), "checkStat = minimal\n\ttrustCtime = false\n\tfsmonitor = false")
}

/// In git's configuration, the last value counts.
fn configure(config: &Path, settings: &str) -> io::Result<()> {
    let old = fs::read(config).unwrap_or_default();
    // It may be read-only, or a link to the checkout's.
    super::remove(config)?;
    File::create(config)?.write_all(&[&old, format!("\n[core]\n\t{settings}\n").as_bytes()].concat())
}

/// Whether git tracks `path` or anything below it. None outside a repository.
pub fn tracks(path: &Path) -> Option<bool> {
    let mut git = Command::new("git");
    git.args(["--literal-pathspecs", "ls-files", "--"]).arg(path.file_name()?).current_dir(path.parent()?);
    let listing = git.stdin(Stdio::null()).output().ok().filter(|output| output.status.success())?;
    Some(!listing.stdout.is_empty())
}
