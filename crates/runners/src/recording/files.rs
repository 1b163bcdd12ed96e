//! Any other command, through the reports that it writes itself.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::Result;
use flakelab_reports::files;

use super::Recording;
use super::launch::Launcher;

pub fn record(launcher: &Launcher, words: &[String], patterns: &[String]) -> Result<Recording> {
    let before = stamps(patterns);
    let status = launcher.run(&mut Launcher::command(words))?;
    let mut recording = Recording { status, reports: Vec::new(), doubts: Vec::new(), was_retried: false };
    for (path, stamp) in stamps(patterns) {
        if before.get(&path) == Some(&stamp) {
            recording.doubts.push(format!("{} is left from an earlier run", path.display()));
            continue;
        }
        match files::read(&path).and_then(|bytes| files::parse(&path, &bytes)) {
            Ok(report) => recording.reports.push((Some(path), report)),
            Err(error) => recording.doubts.push(error.cause),
        }
    }
    let unmatched = patterns.iter().filter(|pattern| files::expand(pattern).is_empty());
    recording.doubts.extend(unmatched.map(|pattern| format!("the command wrote no report at {pattern}")));
    Ok(recording)
}

/// What changes when a file is written again.
fn stamps(patterns: &[String]) -> BTreeMap<PathBuf, (u64, i64, i64)> {
    let stamp = |path: PathBuf| path.metadata().ok().map(|file| (path, (file.ino(), file.mtime(), file.mtime_nsec())));
    patterns.iter().flat_map(|pattern| files::expand(pattern)).filter_map(stamp).collect()
}
