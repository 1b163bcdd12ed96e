//! Gives every `go test` of the command the `-exec` flag.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::Result;
use flakelab_reports::Report;

use super::WRAPPER;
use crate::recording::Slot;

/// Puts the flag in a copy of Go's own settings. Many a Makefile would pass a `GOFLAGS` variable to `go build`.
pub fn install(command: &mut Command, folder: &Path) -> Result<()> {
    let own = settings_file().and_then(|path| fs::read_to_string(path).ok()).unwrap_or_default();
    let flags = own.lines().filter_map(|line| line.strip_prefix("GOFLAGS=")).next_back().unwrap_or_default();
    let others = own.lines().filter(|line| !line.starts_with("GOFLAGS="));
    let lines: Vec<_> = others.map(String::from).chain([format!("GOFLAGS={}\n", with_wrapper(flags)?)]).collect();
    fs::write(folder.join("goenv"), lines.join("\n"))?;
    command.env("GOENV", folder.join("goenv"));
    Ok(())
}

/// The variable overrides the settings, so where it is set, it needs the flag too.
pub fn add_to_flags(command: &mut Command) -> Result<()> {
    if let Some(flags) = env::var("GOFLAGS").ok().filter(|flags| !flags.is_empty()) {
        command.env("GOFLAGS", with_wrapper(&flags)?);
    }
    Ok(())
}

/// Puts the wrapper in front of a program that the command names with `-exec` itself.
pub fn prepare_call(arguments: &mut [OsString], folder: &Path) -> Result<()> {
    if arguments.first().is_none_or(|word| word != "test") {
        return Ok(());
    }
    let (wrapper, mut is_value) = (wrapper()?, false);
    for word in arguments.iter_mut().take_while(|word| *word != "-args") {
        let text = word.to_string_lossy().into_owned();
        if let Some(program) = text.strip_prefix("-exec=") {
            *word = format!("-exec={wrapper} {program}").into();
        } else if is_value {
            *word = format!("{wrapper} {text}").into();
        }
        is_value = text == "-exec";
    }
    // With every result in Go's cache, the wrapper never starts. The runner was there all the same.
    Slot::new(folder)?.fill(Report::default(), false)
}

/// It is the same in every run, since it is a part of the key to Go's cache.
fn wrapper() -> Result<String> {
    Ok(format!("\"{}\" {WRAPPER}", env::current_exe()?.display()))
}

fn with_wrapper(flags: &str) -> Result<String> {
    if flags.contains("-exec=") {
        return Ok(flags.into());
    }
    Ok(format!("{flags} '-exec={}'", wrapper()?).trim_start().into())
}

fn settings_file() -> Option<PathBuf> {
    let set = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let configuration = if cfg!(target_os = "macos") {
        set("HOME").map(|home| home.join("Library/Application Support"))
    } else {
        set("XDG_CONFIG_HOME").or_else(|| Some(set("HOME")?.join(".config")))
    };
    set("GOENV").or_else(|| Some(configuration?.join("go/env")))
}
