//! Everything that is printed. Results go to stdout and progress to stderr.

pub mod ci;
pub mod findings;
pub mod marks;
pub mod progress;
pub mod text;

use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use flakelab_diagnosis::UserError;
use serde::Serialize;

/// Unlike `print!`, it does not panic when the reader has gone, as after `| head`.
pub fn print(text: impl Display) {
    let _ = write!(std::io::stdout(), "{text}");
}

pub fn note(line: impl Display) {
    let _ = writeln!(std::io::stderr(), "{line}");
}

pub fn json(document: &impl Serialize) -> Result<()> {
    print(serde_json::to_string_pretty(document)? + "\n");
    Ok(())
}

/// Keeps stdout free for a JSON document while `work`, and the programs that it starts, print.
pub fn with_stdout_on_stderr<T>(is_wanted: bool, work: impl FnOnce() -> Result<T>) -> Result<T> {
    if !is_wanted {
        return work();
    }
    let stdout = std::os::fd::AsFd::as_fd(&std::io::stdout()).try_clone_to_owned()?;
    nix::unistd::dup2_stdout(std::io::stderr())?;
    let result = work();
    nix::unistd::dup2_stdout(stdout)?;
    result
}

pub fn open_to_append(path: &Path) -> Result<File, UserError> {
    File::options().create(true).append(true).open(path).map_err(|error| cannot_write(path, &error))
}

pub fn cannot_write(path: &Path, error: &std::io::Error) -> UserError {
    UserError::new(
        format!("cannot write {}: {error}", path.display()),
        "Give a path in a folder that exists and that you can write to.",
    )
}

/// What the user has to type to start this very program.
pub fn program() -> String {
    let this = std::env::current_exe().unwrap_or_else(|_| "flakelab".into());
    let is_on_path =
        which::which("flakelab").and_then(|found| found.canonicalize().or(Ok(found))).is_ok_and(|found| found == this);
    if is_on_path { "flakelab".into() } else { this.to_string_lossy().into() }
}
