//! A test binary knows where its source was, and tests find their files by that, through `runtime.Caller`.
//!
//! Each package is built once, in the first job's copy. Any other job gets a binary with its own folder written over
//! that one's, which has the same length.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use flakelab_engine::workspace::{Job, remove};

/// For each job, since a large project's binaries would fill the disk many times over.
const MOST_KEPT: usize = 16;

#[derive(Clone)]
pub struct Binary {
    /// In a folder whose name no other binary's has.
    pub path: PathBuf,
    /// The folder of the job that built it.
    pub built_in: PathBuf,
}

impl Binary {
    pub fn for_job(&self, job: &Job) -> Result<PathBuf> {
        if job.folder == self.built_in {
            return Ok(self.path.clone());
        }
        let (kept, name) = (job.folder.join("binaries"), self.path.iter().rev().take(2).collect::<Vec<_>>());
        let path = kept.join(name.iter().rev().collect::<PathBuf>());
        if !path.exists() {
            if kept.read_dir().is_ok_and(|binaries| binaries.count() >= MOST_KEPT) {
                remove(&kept)?;
            }
            fs::create_dir_all(path.parent().unwrap_or(&kept))?;
            self.write(&path, &job.folder)?;
        }
        Ok(path)
    }

    fn write(&self, path: &Path, folder: &Path) -> Result<()> {
        let (mut code, old, new) = (fs::read(&self.path)?, self.built_in.as_os_str(), folder.as_os_str());
        for start in memchr::memmem::find_iter(&code, old.as_bytes()).collect::<Vec<_>>() {
            code[start..start + old.len()].copy_from_slice(new.as_bytes());
        }
        OpenOptions::new().write(true).create_new(true).mode(0o700).open(path)?.write_all(&code)?;
        if cfg!(target_os = "macos") {
            // macOS refuses a program whose signature no longer fits.
            Command::new("codesign").args(["--force", "--sign", "-"]).arg(path).output()?;
        }
        Ok(())
    }
}
