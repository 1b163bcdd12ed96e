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
use flakelab_common::shell;

use super::plan::{FOLDER_VARIABLE, Plan};
use super::{calls, launch};
use crate::FRAMEWORKS;
use flakelab_engine::process::prepend;

const SHIM: &str = "--shim";

/// The flag with which flakelab stands around a test process, and what it does then.
pub type Wrapper = (&'static str, fn(&[OsString]) -> Result<i32>);

/// How `run` gets into one framework. `folder` is the recording's.
pub trait Hook: Sync {
    /// The programs that start it.
    fn shimmed(&self) -> &[&str];

    /// Done once, before the command starts.
    fn install(&self, _folder: &Path, _command: &mut Command) -> Result<()> {
        Ok(())
    }

    /// Done then, and again by every shim.
    fn add_variables(&self, _folder: &Path, _command: &mut Command) -> Result<()> {
        Ok(())
    }

    /// The variable that would lead a test's own children to the hook, as it would be without flakelab.
    fn variable_without(&self, _folder: &Path) -> Option<(&'static str, OsString)> {
        None
    }

    /// Done by the shims of its own programs.
    fn prepare_call(
        &self,
        _folder: &Path,
        _plan: &Plan,
        _command: &mut Command,
        _arguments: &mut Vec<OsString>,
    ) -> Result<()> {
        Ok(())
    }

    fn wrapper(&self) -> Option<Wrapper> {
        None
    }
}

fn hooks() -> impl Iterator<Item = &'static dyn Hook> {
    FRAMEWORKS.iter().map(|framework| framework.hook)
}

/// Unpacks the hooks, and returns the command with the environment that leads to them.
pub fn install(folder: &Path, words: &[String]) -> Result<Command> {
    fs::create_dir(folder.join(calls::FOLDER))?;
    let mut command = launch::command(words);
    command.env(FOLDER_VARIABLE, folder);
    for hook in hooks() {
        hook.install(folder, &mut command)?;
        hook.add_variables(folder, &mut command)?;
    }
    let this = shell::quote(&env::current_exe()?.to_string_lossy());
    // A shim for a program that is not there would fool a script that looks for it.
    for name in hooks().flat_map(|hook| hook.shimmed()).filter(|name| which::which(name).is_ok()) {
        let shims = folder.join("shims").join(name);
        fs::create_dir_all(&shims)?;
        fs::write(shims.join(name), format!("#!/bin/sh\nexec {this} {SHIM} \"$0\" \"$@\"\n"))?;
        fs::set_permissions(shims.join(name), fs::Permissions::from_mode(0o755))?;
        prepend(&mut command, "PATH", shims, ":");
    }
    Ok(command)
}

pub fn add_once(command: &mut Command, variable: &str, part: &str, separator: &str) {
    if !env::var_os(variable).unwrap_or_default().to_string_lossy().contains(part) {
        prepend(command, variable, part, separator);
    }
}

/// Does the work of a hook, if that is what this process was started for, and returns its exit status.
pub fn serve_as_hook(arguments: &[OsString]) -> Option<Result<i32>> {
    let [_, role, words @ ..] = arguments else { return None };
    let mut roles = hooks().filter_map(|hook| hook.wrapper()).chain([(SHIM, shim as _)]);
    roles.find(|(flag, _)| role == flag && !words.is_empty()).map(|(_, serve)| serve(words))
}

/// Runs the program that the shim at `words[0]` stands for.
fn shim(words: &[OsString]) -> Result<i32> {
    let (own, mut arguments) = (Path::new(&words[0]), words[1..].to_vec());
    let program = own.file_name().unwrap_or_default();
    let mut command = Command::new(program);
    // The shim leaves the PATH, or a version manager's own shim might come back to it.
    command.env("PATH", list_without("PATH", own.parent().unwrap_or(own)));
    if let Some((folder, plan)) = Plan::find() {
        for hook in hooks() {
            hook.add_variables(&folder, &mut command)?;
            if hook.shimmed().iter().any(|name| program == *name) {
                hook.prepare_call(&folder, &plan, &mut command, &mut arguments)?;
            }
        }
    }
    launch::become_it(command.args(arguments))
}

/// The variables that lead to the hooks, with the values that they would have without flakelab. None is unset.
pub fn without_hooks() -> Vec<(&'static str, Option<OsString>)> {
    let Some(folder) = env::var_os(FOLDER_VARIABLE).map(PathBuf::from) else { return Vec::new() };
    let own = [("PATH", list_without("PATH", &folder)), (FOLDER_VARIABLE, "".into())];
    let variables = hooks().filter_map(|hook| hook.variable_without(&folder)).chain(own);
    variables.map(|(name, value)| (name, Some(value).filter(|value| !value.is_empty()))).collect()
}

pub fn hide_from(test: &mut Command) {
    for (name, value) in without_hooks() {
        test.env_remove(name).envs(value.map(|value| (name, value)));
    }
}

pub fn list_without(variable: &str, folder: &Path) -> OsString {
    let list = env::var_os(variable).unwrap_or_default();
    join_paths(split_paths(&list).filter(|entry| !entry.starts_with(folder))).unwrap_or_else(|_| list.clone())
}
