//! Reading report files that the user names.

use std::io::Read;
use std::path::Path;

use flakelab_reports::{LARGEST_REPORT, Report};
use flakelab_runners::UserError;

/// `-` is standard input.
pub fn read(path: &Path) -> Result<Vec<u8>, UserError> {
    let too_large = || {
        UserError::new(
            format!("{} is larger than {} GiB", path.display(), LARGEST_REPORT >> 30),
            "Split the report, or leave test output out of it.",
        )
    };
    if path.metadata().is_ok_and(|metadata| metadata.len() > LARGEST_REPORT) {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    let mut fill = |source: &mut dyn Read| source.take(LARGEST_REPORT + 1).read_to_end(&mut bytes);
    let read = if path == Path::new("-") {
        fill(&mut std::io::stdin())
    } else {
        std::fs::File::open(path).and_then(|mut file| fill(&mut file))
    };
    read.map_err(|error| {
        UserError::new(format!("cannot read {}: {error}", path.display()), "Give the path of a test report.")
    })?;
    if bytes.len() as u64 > LARGEST_REPORT { Err(too_large()) } else { Ok(bytes) }
}

pub fn parse(path: &Path, bytes: &[u8]) -> Result<Report, UserError> {
    flakelab_reports::parse(bytes).map_err(|error| {
        let next_step = "Give a whole JUnit XML, Playwright JSON, Vitest or Jest JSON, or `go test -json` report, as the runner wrote it.";
        UserError::new(format!("{}, {error}", path.display()), next_step)
    })
}
