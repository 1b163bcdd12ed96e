//! One module for each command.

mod hunt;
mod lab;
mod leads;
mod repro;
mod stress;
mod verify;

use anyhow::Result;
use clap::{CommandFactory, Subcommand};
use flakelab_diagnosis::report::Report;

pub use self::stress::with_two_dashes;
use crate::exit::Exit;
use crate::output;

#[derive(Subcommand)]
pub enum Command {
    /// Find the flaky tests and prove why they flake
    Hunt(hunt::Hunt),
    /// Make a test fail now, under the conditions that a hunt found
    Repro(repro::Repro),
    /// Check whether a fix worked, by replaying what the last hunt found
    Verify(verify::Verify),
    /// Run each test alone, many times
    Stress(stress::Stress),
    /// Print the JSON Schema of `hunt --json`
    Schema,
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

impl Command {
    pub fn run(self) -> Result<Exit> {
        match self {
            Self::Hunt(hunt) => return hunt.run(),
            Self::Repro(repro) => return repro.run(),
            Self::Verify(verify) => return verify.run(),
            Self::Stress(stress) => return stress.run(),
            Self::Schema => output::json(&schemars::schema_for!(Report))?,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut crate::Cli::command(), "flakelab", &mut script);
                output::print(String::from_utf8_lossy(&script));
            }
        }
        Ok(Exit::Clean)
    }
}
