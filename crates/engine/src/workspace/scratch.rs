//! The folder that holds all that one flakelab keeps for a while. Only its owner can enter it.

use std::fs::{self, DirBuilder, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::Result;
use flakelab_common::UserError;
use nix::unistd::geteuid;

use super::copy::remove;
use crate::process::janitor::Janitor;
use crate::process::marking;

const PREFIX: &str = "flakelab-";
/// Locked for as long as the folder is in use.
const LOCK: &str = "in-use.lock";
pub const PRELOAD: &str = "preload.so";
/// Empty on targets that cannot preload it.
pub const PRELOAD_LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/preload.so"));

pub struct Scratch {
    pub path: PathBuf,
    /// That of the hunt which started this process, if one did.
    parent: Option<PathBuf>,
    _janitor: Janitor,
}

impl Scratch {
    pub fn create(project: &Path, parent: Option<&Path>) -> Result<Self> {
        let temporary = std::env::temp_dir();
        remove_stale(&temporary);
        let path = create_folder(&temporary, project).map_err(|error| {
            UserError::new(
                format!("could not create a folder in {}: {error}", temporary.display()),
                "Set TMPDIR to a folder that you can write to.",
            )
        })?;
        let lock = File::create(path.join("lock.new"))?;
        lock.lock()?;
        let janitor = Janitor::start(&path, lock)?;
        fs::rename(path.join("lock.new"), path.join(LOCK))?;
        fs::create_dir(path.join("bytecode"))?;
        fs::write(path.join(PRELOAD), PRELOAD_LIBRARY)?;
        Ok(Self { path, parent: parent.map(Into::into), _janitor: janitor })
    }

    /// The folder with the snapshot and with compiled files.
    pub fn shared(&self) -> &Path {
        self.parent.as_ref().unwrap_or(&self.path)
    }
}

/// A project gets the same name each time if that is free, since a build cache may go by the path of the source.
fn create_folder(temporary: &Path, project: &Path) -> io::Result<PathBuf> {
    let mut attempt = 0;
    loop {
        let name = BuildHasherDefault::<DefaultHasher>::default().hash_one((project, attempt)) % (1 << 24);
        let path = temporary.join(format!("{PREFIX}{name:06x}"));
        match DirBuilder::new().mode(0o700).create(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => attempt += 1,
            result => return result.and_then(|()| path.canonicalize()),
        }
    }
}

/// For when the janitor was killed too, or the machine went down.
fn remove_stale(temporary: &Path) {
    for entry in fs::read_dir(temporary).into_iter().flatten().flatten() {
        let is_ours = entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry.metadata().is_ok_and(|folder| folder.is_dir() && folder.uid() == geteuid().as_raw());
        let Some(Ok(lock)) = is_ours.then(|| File::open(entry.path().join(LOCK))) else { continue };
        // A lock that has been removed meanwhile says nothing about a new folder of the same name.
        if lock.try_lock().is_ok() && lock.metadata().is_ok_and(|lock| lock.nlink() > 0) {
            clear(&entry.path().canonicalize().unwrap_or(entry.path()));
        }
    }
}

/// Kills what is left of the tests that ran in a scratch folder, and removes it.
pub fn clear(scratch: &Path) {
    marking::kill_all(scratch);
    // A process that was just killed may still create a file.
    if remove(scratch).is_err() {
        std::thread::sleep(std::time::Duration::from_millis(200));
        let _ = remove(scratch);
    }
}
