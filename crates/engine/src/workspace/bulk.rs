//! What is too bulky to copy before a test has reached for it.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};

use super::git;
use super::project::is_environment;

const BULKY_ENTRIES: usize = 5_000;
const BULKY_BYTES: u64 = 64 << 20;

pub struct Bulk {
    shapes: HashMap<PathBuf, Shape>,
    source_endings: Vec<&'static str>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Why {
    InABulkyFolder,
    LargeFile,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    Small,
    /// It has source files of its own or is a git folder, so it is copied whatever its size.
    Code,
    /// Its entries are bulk. The folder itself is not, since test runners look at it.
    Bulky,
}

impl Bulk {
    pub fn around(root: &Path, source_endings: &[&'static str]) -> Self {
        Self { shapes: [(root.into(), Shape::Code)].into(), source_endings: source_endings.into() }
    }

    /// Why the path is bulk, if it is.
    pub fn judge(&mut self, path: &Path, metadata: &Metadata) -> Option<Why> {
        if self.shape(path.parent()?) == Shape::Bulky {
            return Some(Why::InABulkyFolder);
        }
        // `git status` would find a stand-in for a file that it tracks without following it.
        let is_large = metadata.is_file() && metadata.len() >= BULKY_BYTES && git::tracks(path) != Some(true);
        is_large.then_some(Why::LargeFile)
    }

    fn shape(&mut self, folder: &Path) -> Shape {
        if let Some(&shape) = self.shapes.get(folder) {
            return shape;
        }
        let is_in_a_small_one = folder.parent().and_then(|parent| self.shapes.get(parent)) == Some(&Shape::Small);
        let shape = if is_in_a_small_one { Shape::Small } else { survey(folder, &self.source_endings) };
        self.shapes.insert(folder.into(), shape);
        shape
    }
}

/// Looks no further than it takes to tell.
fn survey(folder: &Path, source_endings: &[&str]) -> Shape {
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().take(BULKY_ENTRIES);
    let mut waiting: Vec<_> = entries(folder).map(|entry| entry.path()).collect();
    let is_code = |path: &PathBuf| {
        path.extension().is_some_and(|it| source_endings.iter().any(|ending| it == *ending)) || path.ends_with("HEAD")
    };
    if waiting.iter().any(is_code) {
        return Shape::Code;
    }
    let (mut count, mut bytes) = (0, 0);
    while let Some(path) = waiting.pop() {
        let Ok(metadata) = path.symlink_metadata() else { continue };
        (count, bytes) = (count + 1, bytes + metadata.len());
        if count + waiting.len() >= BULKY_ENTRIES || bytes >= BULKY_BYTES {
            return Shape::Bulky;
        } else if metadata.is_dir() && !is_environment(&path) {
            waiting.extend(entries(&path).map(|entry| entry.path()));
        }
    }
    Shape::Small
}
