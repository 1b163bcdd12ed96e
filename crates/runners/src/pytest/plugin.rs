//! The Python plugin and the preloaded library, which are embedded here and unpacked into the scratch folder.

use std::fs;
use std::io::PipeWriter;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use command_fds::{CommandFdExt, FdMapping};
use serde_json::json;

use super::protocol::Start;
use crate::process::{Process, prepend};
use crate::workspace::Job;

macro_rules! embed {
    ($($path:literal),* $(,)?) => { [$(($path, include_str!(concat!("../../python/", $path)))),*] };
}

const FILES: &[(&str, &str)] = &embed![
    "sitecustomize.py",
    "flakelab_pytest/__init__.py",
    "flakelab_pytest/bytecode.py",
    "flakelab_pytest/channel.py",
    "flakelab_pytest/entropy.py",
    "flakelab_pytest/fixtures.py",
    "flakelab_pytest/observations.py",
    "flakelab_pytest/imports.py",
    "flakelab_pytest/inheritance.py",
    "flakelab_pytest/items.py",
    "flakelab_pytest/neutralise.py",
    "flakelab_pytest/ordering.py",
    "flakelab_pytest/services.py",
    "flakelab_pytest/databases.py",
    "flakelab_pytest/overlap.py",
    "flakelab_pytest/plugin.py",
    "flakelab_pytest/preload.py",
    "flakelab_pytest/relay.py",
    "flakelab_pytest/resources.py",
    "flakelab_pytest/server.py",
    "flakelab_pytest/setup.py",
    "flakelab_pytest/threads.py",
    "flakelab_pytest/trial.py",
    "flakelab_pytest/state/__init__.py",
    "flakelab_pytest/state/change.py",
    "flakelab_pytest/state/explain.py",
    "flakelab_pytest/state/holders.py",
    "flakelab_pytest/state/process.py",
    "flakelab_pytest/state/snapshot.py",
];
const LAUNCHER: &str = include_str!("../../python/launch.py");
/// As in `channel.py`.
const EVENTS: i32 = 213;
const REQUESTS: i32 = 214;

pub struct Plugin {
    folder: PathBuf,
}

impl Plugin {
    pub fn unpack(scratch: &Path) -> Result<Self> {
        let folder = scratch.join("plugin");
        fs::create_dir_all(folder.join("lib/flakelab_pytest/state"))?;
        for (path, source) in FILES {
            fs::write(folder.join("lib").join(path), source)?;
        }
        fs::write(folder.join("lib/flakelab_startup.py"), include_str!("../../python/editable.py"))?;
        fs::write(folder.join("pytest"), LAUNCHER)?;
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
