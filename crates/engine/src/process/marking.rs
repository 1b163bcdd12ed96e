//! Finds the processes that tests have left, even a daemon that has dropped its group, its environment and its files.
//!
//! Every process inherits its resource limits, and Linux has long ignored the one on file locks. So that limit can
//! carry a number that stands for the scratch folder.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::Path;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// Marks this process, and so all that it starts from now on.
pub fn mark(scratch: &Path) {
    set_limit(Some(number(scratch)));
}

pub fn unmark() {
    set_limit(None);
}

pub fn kill_all(scratch: &Path) {
    let mark = format!(" {} ", number(scratch));
    for entry in std::fs::read_dir("/proc").into_iter().flatten().flatten() {
        let Some(pid) = entry.file_name().to_str().and_then(|name| name.parse().ok()) else { continue };
        if std::fs::read_to_string(entry.path().join("limits")).is_ok_and(|limits| limits.contains(&mark)) {
            let _ = kill(Pid::from_raw(pid), Signal::SIGKILL);
        }
    }
}

fn number(scratch: &Path) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(scratch) >> 8
}

#[cfg(target_os = "linux")]
fn set_limit(limit: Option<u64>) {
    use nix::sys::resource::{Resource::RLIMIT_LOCKS, getrlimit, setrlimit};
    let _ = getrlimit(RLIMIT_LOCKS).and_then(|(_, hard)| setrlimit(RLIMIT_LOCKS, limit.unwrap_or(hard), hard));
}

#[cfg(not(target_os = "linux"))]
fn set_limit(_limit: Option<u64>) {}
