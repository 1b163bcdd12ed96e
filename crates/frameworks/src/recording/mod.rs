//! Runs the user's own test command as it is, with a hook inside each test runner that the command starts.
//!
//! The hooks mute and retry, so that the runner's own exit status can stand. They read the [`Plan`] from a folder
//! that the environment names, and each call of a runner leaves its report there.

mod calls;
mod files;
mod hooks;
pub(crate) mod launch;
mod plan;

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::Result;
use flakelab_reports::Report;

pub(crate) use self::calls::Slot;
pub(crate) use self::hooks::{Hook, Wrapper, add_once, hide_from, list_without};
pub use self::hooks::{serve_as_hook, without_hooks};
use self::launch::Launcher;
pub use self::plan::Plan;

pub struct Recording {
    /// The command's exit status, as a shell would give it.
    pub status: i32,
    /// All calls of a runner as one report. None if the hooks saw no runner.
    pub seen: Option<Report>,
    /// The reports that the command wrote itself.
    pub files: Vec<ReportFile>,
    /// What is wrong with the reports that it should have written.
    pub missing: Vec<String>,
}

pub struct ReportFile {
    pub path: PathBuf,
    pub report: Report,
    /// It is left from an earlier run.
    pub is_stale: bool,
}

pub fn record(words: &[String], plan: &Plan, report_patterns: &[String]) -> Result<Recording> {
    let folder =
        tempfile::Builder::new().prefix("flakelab-run-").permissions(Permissions::from_mode(0o700)).tempdir()?;
    let path = folder.path().canonicalize()?;
    plan.save(&path)?;
    let mut command = hooks::install(&path, words)?;
    let before = files::stamps(report_patterns);
    let status = Launcher::new()?.run(&mut command)?;
    let (files, missing) = files::read(report_patterns, &before);
    Ok(Recording { status, seen: calls::merge(&path)?, files, missing })
}
