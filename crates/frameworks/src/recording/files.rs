//! The reports that a command writes itself.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use flakelab_reports::files;

use super::ReportFile;

/// For each file, what changes when it is written again.
pub type Stamps = BTreeMap<PathBuf, (u64, i64, i64)>;

pub fn stamps(patterns: &[String]) -> Stamps {
    let stamp = |path: PathBuf| path.metadata().ok().map(|file| (path, (file.ino(), file.mtime(), file.mtime_nsec())));
    patterns.iter().flat_map(|pattern| files::expand(pattern)).filter_map(stamp).collect()
}

/// The reports, and what is missing from them.
pub fn read(patterns: &[String], before: &Stamps) -> (Vec<ReportFile>, Vec<String>) {
    let now = stamps(patterns);
    let is_stale = |path: &PathBuf| before.get(path) == now.get(path);
    let (mut reports, mut missing) = (Vec::new(), Vec::new());
    for path in now.keys() {
        match files::read(path).and_then(|bytes| files::parse(path, &bytes)) {
            Ok(report) => reports.push(ReportFile { path: path.clone(), report, is_stale: is_stale(path) }),
            Err(error) => missing.push(error.cause),
        }
    }
    for pattern in patterns {
        let found = files::expand(pattern);
        if found.iter().all(is_stale) {
            let stale = found.first().map(|path| format!("; {} is left from an earlier run", path.display()));
            missing.push(format!("the command wrote no report at {pattern}{}", stale.unwrap_or_default()));
        }
    }
    (reports, missing)
}
