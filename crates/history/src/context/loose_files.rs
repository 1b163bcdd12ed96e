//! The files that git does not track, or all of them where there is no git. A test may read them, so two runs are of
//! the same code only if these are the same. What runs leave behind does not count.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use flakelab_common::digest;
use walkdir::WalkDir;

use super::Repository;
use super::git::is_code;
use crate::{Context, quarantine};

const MOST_FILES: usize = 2000;
/// A longer file is known by its length and time.
const LONGEST_READ: u64 = 64 << 10;
/// Folders of these names hold only what tools make, as do hidden ones.
const MADE_FOLDERS: [&str; 9] = [
    "__pycache__",
    "node_modules",
    "site-packages",
    "target",
    "build",
    "coverage",
    "htmlcov",
    "test-results",
    "playwright-report",
];
const MADE_ENDINGS: [&str; 7] = [".log", ".out", ".pyc", ".coverage", "-wal", "-shm", quarantine::FILE_NAME];
/// Near the start of a report, or of a file of flakelab's own.
const MARKS: [&str; 10] = [
    "<testsuite",
    "<coverage",
    "\"Action\"",
    "\"numFailedTest",
    "\"numTotalTest",
    "\"configFile\"",
    "\"flakelab\"",
    "\"schema\": 1",
    "\"schema\":1",
    "SQLite format 3",
];

/// Each file's length and time of change.
type Listing = BTreeMap<PathBuf, (u64, Option<SystemTime>)>;

pub struct LooseFiles<'r> {
    repository: &'r Repository,
    listing: Listing,
    /// Of those that are no reports.
    digests: Vec<(PathBuf, String)>,
}

impl<'r> LooseFiles<'r> {
    /// None where they say nothing: a CI job starts from its commit, and a commit that git does not know ran elsewhere.
    pub fn of(repository: &'r Repository, context: &Context) -> Option<Self> {
        if !context.service.is_empty() || !context.commit.is_empty() && context.tree.is_empty() {
            return None;
        }
        let listing = list(repository);
        let digests = listing.iter().filter_map(|(file, &(length, time))| {
            let start = read_start(&repository.root.join(file))?;
            let head = String::from_utf8_lossy(&start[..start.len().min(1024)]);
            let rest = format!("{:?}", (length > LONGEST_READ).then_some((length, time)));
            let is_report = !is_code(file) && MARKS.iter().any(|mark| head.contains(mark));
            (!is_report).then(|| (file.clone(), digest([file.as_os_str().as_bytes(), &start, rest.as_bytes()])))
        });
        Some(Self { repository, digests: digests.collect(), listing })
    }

    /// From the root.
    pub fn written_since(&self) -> impl Iterator<Item = PathBuf> {
        let is_written = |(file, stamp): &(PathBuf, _)| !is_code(file) && self.listing.get(file) != Some(stamp);
        list(self.repository).into_iter().filter(is_written).map(|(file, _)| file)
    }

    /// `outputs` are the files that tests have been seen to write.
    pub fn add_to(&self, context: &mut Context, outputs: &BTreeSet<PathBuf>) {
        let inputs: Vec<_> = self.digests.iter().filter(|(file, _)| !outputs.contains(file)).collect();
        let all = || digest(inputs.iter().map(|(_, digest)| digest));
        if !context.commit.is_empty() {
            context.data = if inputs.is_empty() { String::new() } else { all() };
        } else if self.listing.len() < MOST_FILES && inputs.iter().any(|(file, _)| is_code(file)) {
            context.tree = all();
        }
    }
}

fn list(repository: &Repository) -> Listing {
    let root = &repository.root;
    let is_made = |folder: &Path| {
        let name = folder.file_name().unwrap_or_default();
        name.as_bytes().starts_with(b".") || MADE_FOLDERS.iter().any(|made| name == *made)
    };
    let files = repository.untracked().unwrap_or_else(|| {
        let walk = WalkDir::new(root).min_depth(1).into_iter();
        let walk = walk.filter_entry(|entry| !entry.file_type().is_dir() || !is_made(entry.path())).flatten();
        walk.filter(|entry| entry.file_type().is_file()).take(2 * MOST_FILES).map(|entry| entry.into_path()).collect()
    });
    let stamped = |path: &PathBuf| {
        let file = path.strip_prefix(root).ok()?;
        let is_output = file.ancestors().skip(1).any(is_made)
            || MADE_ENDINGS.iter().any(|ending| file.as_os_str().as_bytes().ends_with(ending.as_bytes()));
        let metadata = (!is_output).then(|| path.metadata().ok())?.filter(|it| it.is_file())?;
        Some((file.to_owned(), (metadata.len(), metadata.modified().ok())))
    };
    files.iter().filter_map(stamped).take(MOST_FILES).collect()
}

fn read_start(path: &Path) -> Option<Vec<u8>> {
    let mut start = Vec::new();
    std::fs::File::open(path).ok()?.take(LONGEST_READ).read_to_end(&mut start).ok()?;
    Some(start)
}
