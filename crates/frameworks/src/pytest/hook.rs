//! Gets into pytest through `PYTHONPATH`.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::{Pytest, plugin};
use crate::recording::{Hook, add_once, list_without};

impl Hook for Pytest {
    fn shimmed(&self) -> &[&str] {
        &["pytest", "python", "python3", "coverage", "uv", "poetry", "pdm", "hatch", "pipenv"]
    }

    fn install(&self, folder: &Path, _: &mut Command) -> Result<()> {
        plugin::unpack(&folder.join("python"), "flakelab_run", "flakelab_run/startup.py")
    }

    fn add_variables(&self, folder: &Path, command: &mut Command) -> Result<()> {
        add_once(command, "PYTHONPATH", &folder.join("python").to_string_lossy(), ":");
        Ok(())
    }

    fn variable_without(&self, folder: &Path) -> Option<(&'static str, OsString)> {
        Some(("PYTHONPATH", list_without("PYTHONPATH", folder)))
    }
}
