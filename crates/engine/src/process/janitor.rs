//! A second process that outlives flakelab by a moment, however flakelab ends. It kills what is still running
//! and removes the private copies.

use parking_lot::Mutex;
use std::collections::HashSet;
use std::fs::File;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStdin, Command, Stdio};

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::marking;
use crate::workspace::clear;

/// The program calls [`serve`] when this is its first argument.
pub const ARGUMENT: &str = "--janitor";

static ORDERS: Mutex<Option<ChildStdin>> = Mutex::new(None);

/// Dropping this sets the janitor to work and waits for it.
pub(crate) struct Janitor {
    child: Child,
    _lock: File,
}

impl Janitor {
    /// The janitor holds the folder's lock, so that nothing else clears the folder or takes its name meanwhile.
    pub fn start(scratch: &Path, lock: File) -> Result<Self> {
        // When another flakelab started this one, its janitor must not kill ours.
        marking::unmark();
        let mut command = Command::new(std::env::current_exe()?);
        command.arg(ARGUMENT).arg(scratch).process_group(0);
        command.stdin(Stdio::piped()).stdout(lock.try_clone()?).stderr(Stdio::null());
        let mut child = command.spawn().context("could not start the process that cleans up")?;
        *ORDERS.lock() = child.stdin.take();
        marking::mark(scratch);
        Ok(Self { child, _lock: lock })
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        marking::unmark();
        ORDERS.lock().take();
        let _ = self.child.wait();
    }
}

/// Adds a process group to those that the janitor will kill, or takes it off if the number is negative.
pub(super) fn track(group: i32) {
    if let Some(orders) = &mut *ORDERS.lock() {
        let _ = orders.write_all(format!("{group}\n").as_bytes());
    }
}

pub fn serve(scratch: &Path) {
    let mut groups = HashSet::new();
    for group in std::io::stdin().lines().map_while(|line| line.ok()?.parse::<i32>().ok()) {
        let _ = if group > 0 { groups.insert(group) } else { groups.remove(&-group) };
    }
    for group in groups {
        let _ = killpg(Pid::from_raw(group), Signal::SIGKILL);
    }
    clear(scratch);
}
