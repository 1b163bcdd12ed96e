//! Vitest, Jest and Playwright, which share one way in: `NODE_OPTIONS`. Their hooks are in `js/`.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use include_dir::{Dir, include_dir};

use crate::recording::{Hook, add_once};

static SCRIPTS: Dir = include_dir!("$CARGO_MANIFEST_DIR/src/node/js");
const VARIABLE: &str = "NODE_OPTIONS";

pub struct Node;

impl Hook for Node {
    fn shimmed(&self) -> &[&str] {
        &["node"]
    }

    fn install(&self, folder: &Path, _: &mut Command) -> Result<()> {
        std::fs::create_dir(folder.join("node"))?;
        Ok(SCRIPTS.extract(folder.join("node"))?)
    }

    fn add_variables(&self, folder: &Path, command: &mut Command) -> Result<()> {
        add_once(command, VARIABLE, &option(folder), " ");
        Ok(())
    }

    fn variable_without(&self, folder: &Path) -> Option<(&'static str, OsString)> {
        Some((VARIABLE, std::env::var(VARIABLE).unwrap_or_default().replace(&option(folder), "").trim().into()))
    }
}

fn option(folder: &Path) -> String {
    format!("--require {}", serde_json::json!(folder.join("node/startup.cjs").to_string_lossy()))
}
