//! Everything that is printed. Results go to stdout and progress to stderr.

pub mod ci;
pub mod findings;
pub mod marks;
pub mod progress;
pub mod text;

use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::sync::OnceLock;

use anyhow::Result;
use flakelab_common::files::cannot_write;
use serde::Serialize;

use crate::exit::Exit;

static NOT_PRINTED: OnceLock<std::io::Error> = OnceLock::new();

/// Unlike `print!`, it does not panic when the reader has gone, as after `| head`.
pub fn print(text: impl Display) {
    let mut stdout = std::io::stdout();
    if let Err(error) = write!(stdout, "{text}").and_then(|()| stdout.flush())
        && error.kind() != ErrorKind::BrokenPipe
    {
        let _ = NOT_PRINTED.set(error);
    }
}

/// A result that was cut off, as by a full disk, must not pass for a whole one.
pub fn check_printed() -> Result<()> {
    NOT_PRINTED.get().map_or(Ok(()), |error| Err(cannot_write(Path::new("the output"), error).into()))
}

pub fn note(line: impl Display) {
    let _ = writeln!(std::io::stderr(), "{line}");
}

pub fn json(document: &impl Serialize) -> Result<()> {
    print(serde_json::to_string_pretty(document)? + "\n");
    Ok(())
}

/// Prints a command's answer in one form or the other.
pub fn report(is_json: bool, document: impl Serialize, words: String) -> Result<Exit> {
    if is_json {
        json(&document)?
    } else {
        print(words)
    }
    Ok(Exit::Clean)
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

/// What the user has to type to start this very program.
pub fn program() -> String {
    let this = std::env::current_exe().unwrap_or_else(|_| "flakelab".into());
    let is_on_path =
        which::which("flakelab").and_then(|found| found.canonicalize().or(Ok(found))).is_ok_and(|found| found == this);
    if is_on_path { "flakelab".into() } else { this.to_string_lossy().into() }
}
