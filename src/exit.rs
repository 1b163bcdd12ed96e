use std::io;
use std::process::ExitCode;

use console::style;
use flakelab_common::UserError;
use flakelab_secrets::{Kind, masked};

use crate::output::{note, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Clean,
    /// Flaky tests were found, the test failed, or the fix did not work.
    Found,
    Bug,
    Usage,
    /// Nothing flaky was found, but that says little: a test was not looked at or stayed unclear, or none passed.
    Inconclusive,
    Interrupted,
    /// The status of the user's own command.
    Command(u8),
}

impl Exit {
    /// For a search for flaky tests.
    pub fn of(has_found: bool, is_whole: bool) -> Self {
        match (has_found, is_whole) {
            (true, _) => Self::Found,
            (false, true) => Self::Clean,
            (false, false) => Self::Inconclusive,
        }
    }

    pub fn report(error: &anyhow::Error) -> Self {
        if let Some(error) = error.downcast_ref::<clap::Error>() {
            let _ = error.print();
            return if error.use_stderr() { Self::Usage } else { Self::Clean };
        }
        // An error may quote what a runner or a reset command printed.
        let shown = |text: &str| text::lines(&masked(text, Kind::Message));
        let label = style("error:").red().bold().for_stderr();
        if let Some(UserError { cause, next_step }) = error.downcast_ref() {
            note(format!("{label} {}\n{}", shown(cause), text::lines(next_step)));
            return Self::Usage;
        }
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::StorageFull) {
            note(format!("{label} the disk is full\nFree some space, or set TMPDIR to a larger disk."));
            return Self::Usage;
        }
        note(format!("{label} {}\nThis may be a bug in flakelab.", shown(&format!("{error:#}"))));
        Self::Bug
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Clean => 0,
            Exit::Found => 1,
            Exit::Bug => 2,
            Exit::Usage => 3,
            Exit::Inconclusive => 4,
            Exit::Interrupted => 130,
            Exit::Command(status) => status,
        })
    }
}
