//! The Python code, which is embedded here and unpacked into the scratch folder.

use std::fs;
use std::io::PipeWriter;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use command_fds::{CommandFdExt, FdMapping};
use include_dir::{Dir, include_dir};
use serde_json::json;

use super::protocol::Start;
use flakelab_engine::process::{Process, prepend};
use flakelab_engine::surroundings;
use flakelab_engine::workspace::Job;

static PYTHON: Dir = include_dir!("$CARGO_MANIFEST_DIR/src/pytest/python");
/// As in `channel.py`.
const EVENTS: i32 = 213;
const REQUESTS: i32 = 214;

/// Makes `folder` an entry for `PYTHONPATH` that has the package, and runs `startup` as Python starts.
pub fn unpack(folder: &Path, package: &str, startup: &str) -> Result<()> {
    fs::create_dir_all(folder.join(package))?;
    PYTHON.get_dir(package).context("no such package")?.extract(folder)?;
    fs::write(folder.join("sitecustomize.py"), source("sitecustomize.py")?)?;
    Ok(fs::write(folder.join("flakelab_startup.py"), source(startup)?)?)
}

fn source(file: &str) -> Result<&'static [u8]> {
    Ok(PYTHON.get_file(file).context("no such file")?.contents())
}

pub struct Plugin {
    folder: PathBuf,
}

impl Plugin {
    pub fn unpack(scratch: &Path) -> Result<Self> {
        let folder = scratch.join("plugin");
        unpack(&folder.join("lib"), "flakelab_pytest", "editable.py")?;
        fs::write(folder.join("pytest"), source("launch.py")?)?;
        Ok(Self { folder })
    }

    /// A script that starts pytest with the plugin. It is named as pytest's own is, for tests that read `sys.argv`.
    pub fn launcher(&self) -> PathBuf {
        self.folder.join("pytest")
    }

    /// Starts a command in which the plugin can load, and returns it with the stream for requests.
    pub fn spawn(&self, job: &Job, mut command: Command, start: &Start) -> Result<(Process, PipeWriter)> {
        let ((events, their_events), (their_requests, requests)) = (std::io::pipe()?, std::io::pipe()?);
        let mut setup = serde_json::to_value(start)?;
        setup["events"] = json!(format!("/proc/{}/fd/{}", std::process::id(), events.as_raw_fd()));
        setup["variables"] = json!(surroundings::variable_names());
        command.env("FLAKELAB_SETUP", setup.to_string());
        prepend(&mut command, "PYTHONPATH", self.folder.join("lib"), ":");
        command.fd_mappings(vec![
            FdMapping { parent_fd: their_events.into(), child_fd: EVENTS },
            FdMapping { parent_fd: their_requests.into(), child_fd: REQUESTS },
        ])?;
        job.log(&mut command)?;
        Ok((Process::spawn(job.for_tests(command), events)?, requests))
    }
}
