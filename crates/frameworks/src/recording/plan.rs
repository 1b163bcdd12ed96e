//! What the hooks are told to do.

use std::path::{Path, PathBuf};

use anyhow::Result;
use regex::RegexBuilder;
use serde::{Deserialize, Serialize};

/// Names the folder of a recording. A hook hides it from the tests, so a runner that a test starts is left alone.
pub const FOLDER_VARIABLE: &str = "FLAKELAB_RECORDING";
const FILE_NAME: &str = "plan.json";

#[derive(Debug, Serialize, Deserialize)]
pub struct Plan {
    pub retries: u32,
    /// A pattern for the `place::name` of the quarantined tests, which Rust, Python and JavaScript read alike.
    pub muted: Option<String>,
}

impl Plan {
    pub(super) fn save(&self, folder: &Path) -> Result<()> {
        Ok(std::fs::write(folder.join(FILE_NAME), serde_json::to_vec(self)?)?)
    }

    /// The recording that this process is a part of: its folder and its plan.
    pub(crate) fn find() -> Option<(PathBuf, Self)> {
        let folder = PathBuf::from(std::env::var_os(FOLDER_VARIABLE)?);
        let plan = serde_json::from_slice(&std::fs::read(folder.join(FILE_NAME)).ok()?).ok()?;
        Some((folder, plan))
    }

    /// Tells whether the test with a place and a name is muted.
    pub(crate) fn matcher(&self) -> Result<impl Fn(&str, &str) -> bool> {
        let pattern = self.muted.as_ref().map(|muted| RegexBuilder::new(muted).size_limit(1 << 30).build());
        let pattern = pattern.transpose()?;
        Ok(move |place: &str, name: &str| pattern.as_ref().is_some_and(|it| it.is_match(&format!("{place}::{name}"))))
    }
}
