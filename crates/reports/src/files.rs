//! Reading report files that the user names.

use std::io::Read;
use std::path::{Path, PathBuf};

use flakelab_common::UserError;

use crate::Report;

pub const LARGEST: u64 = 1 << 30;

/// `-` is standard input.
pub fn read(path: &Path) -> Result<Vec<u8>, UserError> {
    let too_large = || {
        UserError::new(
            format!("{} is larger than {} GiB", path.display(), LARGEST >> 30),
            "Split the report, or leave test output out of it.",
        )
    };
    if path.metadata().is_ok_and(|metadata| metadata.len() > LARGEST) {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    let mut fill = |source: &mut dyn Read| source.take(LARGEST + 1).read_to_end(&mut bytes);
    let read = if path == Path::new("-") {
        fill(&mut std::io::stdin())
    } else {
        std::fs::File::open(path).and_then(|mut file| fill(&mut file))
    };
    read.map_err(|error| {
        UserError::new(format!("cannot read {}: {error}", path.display()), "Give the path of a test report.")
    })?;
    if bytes.len() as u64 > LARGEST { Err(too_large()) } else { Ok(bytes) }
}

pub fn parse(path: &Path, bytes: &[u8]) -> Result<Report, UserError> {
    crate::parse(bytes).map_err(|error| {
        let next_step = "Give a whole JUnit XML, Playwright JSON, Vitest or Jest JSON, or `go test -json` report, as the runner wrote it.";
        UserError::new(format!("{}, {error}", path.display()), next_step)
    })
}

/// The files that a path, a folder or a glob stands for. In a folder, only those with a report's ending count.
pub fn expand(pattern: &str) -> Vec<PathBuf> {
    let matches = |pattern: &str| glob::glob(pattern).into_iter().flatten().flatten().collect::<Vec<_>>();
    let is_report = |path: &PathBuf| {
        let ending = path.extension().unwrap_or_default();
        path.is_file() && ["xml", "json", "jsonl", "ndjson"].iter().any(|known| ending.eq_ignore_ascii_case(known))
    };
    let in_folder = |folder: &Path| {
        matches(&format!("{}/**/*", glob::Pattern::escape(&folder.to_string_lossy())))
            .into_iter()
            .filter(is_report)
            .collect()
    };
    let named = if pattern == "-" || Path::new(pattern).exists() { vec![pattern.into()] } else { matches(pattern) };
    named.into_iter().flat_map(|path| if path.is_dir() { in_folder(&path) } else { vec![path] }).collect()
}
