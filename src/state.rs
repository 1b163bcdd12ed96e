//! What flakelab keeps in `.flakelab/` between commands.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use flakelab_diagnosis::UserError;
use flakelab_diagnosis::report::{Report, Trigger};
use flakelab_history::write_atomically;
use serde::{Deserialize, Serialize};

pub const FOLDER: &str = ".flakelab";
pub const JOURNAL: &str = ".flakelab/hunt.journal";
const LAST_HUNT: &str = ".flakelab/last-hunt.json";
const FORMAT: u32 = 1;

/// What `verify` needs from the last hunt.
#[derive(Serialize, Deserialize)]
pub struct LastHunt {
    format: u32,
    pub python: Option<PathBuf>,
    pub paths: Vec<String>,
    pub arguments: Vec<String>,
    pub tests: Vec<Triggered>,
}

#[derive(Serialize, Deserialize)]
pub struct Triggered {
    pub test: String,
    pub triggers: Vec<Trigger>,
}

impl LastHunt {
    pub fn new(report: &Report, python: Option<PathBuf>, paths: Vec<String>, arguments: Vec<String>) -> Self {
        let tests = report.findings.iter().map(|finding| Triggered {
            test: finding.test.clone(),
            triggers: finding.explanations().filter_map(|explanation| explanation.trigger.clone()).collect(),
        });
        Self {
            format: FORMAT,
            python,
            paths,
            arguments,
            tests: tests.filter(|test| !test.triggers.is_empty()).collect(),
        }
    }

    pub fn load() -> Result<Self, UserError> {
        let hunt_again = |cause: String| UserError::new(cause, "Run flakelab hunt in this folder first.");
        let bytes = std::fs::read(LAST_HUNT).map_err(|_| hunt_again("no hunt has been stored here".into()))?;
        let stored: Self = serde_json::from_slice(&bytes)
            .map_err(|error| hunt_again(format!("{LAST_HUNT} cannot be read: {error}")))?;
        if stored.format > FORMAT {
            return Err(UserError::new(format!("{LAST_HUNT} was written by a newer flakelab"), "Upgrade flakelab."));
        }
        Ok(stored)
    }

    pub fn save(&self) -> io::Result<()> {
        create_folder(Path::new(FOLDER))?;
        write_atomically(Path::new(LAST_HUNT), &serde_json::to_vec_pretty(self)?)
    }
}

/// It holds what tests printed, so it is for its owner alone.
pub fn create_folder(folder: &Path) -> io::Result<()> {
    std::fs::create_dir_all(folder)?;
    // A folder that another user owns, as a mounted cache may be, is theirs to close.
    let _ = std::fs::set_permissions(folder, Permissions::from_mode(0o700));
    std::fs::write(folder.join(".gitignore"), "*\n")
}
