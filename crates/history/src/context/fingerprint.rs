//! Tells whether two checkouts, or one at two times, hold the same code.

use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::Repository;
use flakelab_common::digest;

/// Of the files that git does not track, only these count. Reports and logs are untracked too.
const SOURCES: [&str; 8] = ["py", "go", "toml", "ini", "cfg", "mod", "sum", "work"];
/// Without git, so does everything in these.
const TEST_FOLDERS: [&str; 3] = ["test", "tests", "testdata"];
/// Of a longer file, the start and the length count.
const LONGEST_READ: u64 = 1 << 20;

/// What `is_installed` holds is not the project's code.
pub fn fingerprint(root: &Path, is_installed: fn(&Path) -> bool) -> String {
    // A repository further up, such as one of dotfiles, need not know the project's files.
    let repository = Repository::around(root);
    let (tracked, mut files) = match repository.describe("HEAD").filter(|_| repository.root == root) {
        Some(head) => {
            let untracked = repository.untracked().into_iter().flatten().filter(|file| is_source(file));
            let untracked = untracked.filter_map(|file| Some(file.strip_prefix(root).ok()?.to_owned()));
            (head.tree + &repository.edits(), untracked.collect())
        }
        None => (String::new(), sources_below(root, is_installed)),
    };
    files.sort();
    let contents = files.iter().map(|file| {
        let mut start = Vec::new();
        let _ = File::open(root.join(file)).and_then(|it| it.take(LONGEST_READ).read_to_end(&mut start));
        let length = root.join(file).metadata().map_or(0, |metadata| metadata.len());
        digest([file.as_os_str().as_bytes(), &start, &length.to_le_bytes()])
    });
    digest(std::iter::once(tracked).chain(contents))
}

fn is_source(file: &Path) -> bool {
    file.extension().is_some_and(|ending| SOURCES.iter().any(|source| ending == *source))
}

fn sources_below(root: &Path, is_installed: fn(&Path) -> bool) -> Vec<PathBuf> {
    let is_own = |entry: &DirEntry| {
        let name = entry.file_name();
        !(name.as_bytes().starts_with(b".")
            || name == "__pycache__"
            || entry.file_type().is_dir() && is_installed(entry.path()))
    };
    let is_for_tests =
        |file: &Path| file.ancestors().skip(1).any(|it| TEST_FOLDERS.iter().any(|name| it.ends_with(name)));
    let files = WalkDir::new(root)
        .min_depth(1)
        .into_iter()
        .filter_entry(is_own)
        .flatten()
        .filter(|it| it.file_type().is_file());
    let files = files.filter_map(|entry| Some(entry.path().strip_prefix(root).ok()?.to_owned()));
    files.filter(|file| is_for_tests(file) || is_source(file)).collect()
}
