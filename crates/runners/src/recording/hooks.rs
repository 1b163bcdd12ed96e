//! Gets the hooks into the runners through the environment, whatever stands in between.
//!
//! A Makefile or an npm script may set the same variables for its own ends, as in `PYTHONPATH=src pytest`. So the
//! programs that start runners have shims on the `PATH`, which add flakelab's part again.

use std::env::{self, join_paths, split_paths};
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use flakelab_diagnosis::shell;

use super::plan::{FOLDER_VARIABLE, Plan};
use super::{calls, go, launch, nextest};
use crate::process::prepend;

pub const SHIM: &str = "--shim";
const SHIMMED: &str = "pytest python python3 coverage uv poetry pdm hatch pipenv node go cargo-nextest";

macro_rules! embed {
    ($($path:literal),* $(,)?) => { [$(($path, include_str!(concat!("../../", $path)))),*] };
}

const FILES: &[(&str, &str)] = &embed![
    "python/sitecustomize.py",
    "python/flakelab_run/gate.py",
    "python/flakelab_run/plugin.py",
    "python/flakelab_run/recorder.py",
    "node/jest.cjs",
    "node/playwright.cjs",
    "node/recording.cjs",
    "node/startup.cjs",
    "node/vitest.cjs",
    "node/vitest-setup.mjs",
];

/// Unpacks the hooks, and returns the command with the environment that leads to them.
pub fn install(folder: &Path, words: &[String]) -> Result<Command> {
    for inner in ["python/flakelab_run", "node", calls::FOLDER] {
        fs::create_dir_all(folder.join(inner))?;
    }
    let startup = [("python/flakelab_startup.py", include_str!("../../python/flakelab_run/startup.py"))];
    FILES.iter().chain(&startup).try_for_each(|(path, source)| fs::write(folder.join(path), source))?;
    let mut command = launch::command(words);
    command.env(FOLDER_VARIABLE, folder);
    add_variables(&mut command, folder)?;
    go::install(&mut command, folder)?;
    let this = shell::quote(&env::current_exe()?.to_string_lossy());
    // A shim for a program that is not there would fool a script that looks for it.
    for name in SHIMMED.split(' ').filter(|name| which::which(name).is_ok()) {
        let shims = folder.join("shims").join(name);
        fs::create_dir_all(&shims)?;
        fs::write(shims.join(name), format!("#!/bin/sh\nexec {this} {SHIM} \"$0\" \"$@\"\n"))?;
        fs::set_permissions(shims.join(name), fs::Permissions::from_mode(0o755))?;
        prepend(&mut command, "PATH", shims, ":");
    }
    Ok(command)
}

fn add_variables(command: &mut Command, folder: &Path) -> Result<()> {
    let lacks = |name, part: &str| !env::var_os(name).unwrap_or_default().to_string_lossy().contains(part);
    let python = folder.join("python").to_string_lossy().into_owned();
    if lacks("PYTHONPATH", &python) {
        prepend(command, "PYTHONPATH", python, ":");
    }
    if lacks("NODE_OPTIONS", &node_option(folder)) {
        prepend(command, "NODE_OPTIONS", node_option(folder), " ");
    }
    go::add_to_flags(command)
}

fn node_option(folder: &Path) -> String {
    format!("--require {}", serde_json::json!(folder.join("node/startup.cjs").to_string_lossy()))
}

/// Runs the program that the shim at `words[0]` stands for.
pub fn shim(words: &[OsString]) -> Result<i32> {
    let own = Path::new(&words[0]);
    let (mut command, mut arguments) = (Command::new(own.file_name().unwrap_or_default()), words[1..].to_vec());
    // The shim leaves the PATH, or a version manager's own shim might come back to it.
    command.env("PATH", list_without("PATH", own.parent().unwrap_or(own)));
    if let Some((folder, plan)) = Plan::find() {
        add_variables(&mut command, &folder)?;
        match command.get_program().to_str() {
            Some("go") => go::prepare_call(&mut arguments, &folder)?,
            Some("cargo-nextest") => nextest::prepare_call(&mut arguments, &mut command, &plan)?,
            _ => {}
        }
    }
    launch::become_it(command.args(arguments))
}

/// The variables that lead to the hooks, with the values that they would have without flakelab. None is unset.
pub fn without_hooks() -> Vec<(&'static str, Option<OsString>)> {
    let Some(folder) = env::var_os(FOLDER_VARIABLE).map(PathBuf::from) else { return Vec::new() };
    let options = env::var("NODE_OPTIONS").unwrap_or_default().replace(&node_option(&folder), "");
    let lists = ["PATH", "PYTHONPATH"].map(|name| (name, list_without(name, &folder)));
    let variables = lists.into_iter().chain([("NODE_OPTIONS", options.trim().into()), (FOLDER_VARIABLE, "".into())]);
    variables.map(|(name, value)| (name, Some(value).filter(|value| !value.is_empty()))).collect()
}

pub fn hide_from(test: &mut Command) {
    for (name, value) in without_hooks() {
        test.env_remove(name).envs(value.map(|value| (name, value)));
    }
}

fn list_without(variable: &str, folder: &Path) -> OsString {
    let list = env::var_os(variable).unwrap_or_default();
    join_paths(split_paths(&list).filter(|entry| !entry.starts_with(folder))).unwrap_or_else(|_| list.clone())
}
