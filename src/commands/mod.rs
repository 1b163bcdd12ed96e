//! One module for each command.

mod accept;
mod comment;
mod history;
mod hunt;
mod lab;
mod merge;
mod repro;
mod shard;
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
    /// Stop failing hunts on a finding that you know about
    Accept(accept::Accept),
    /// Run each test alone, many times
    Stress(stress::Stress),
    /// Join the reports of a hunt's or a stress run's shards
    Merge(merge::Merge),
    /// Run a test command, record its results and honour the quarantine
    Run(history::run::Run),
    /// Record reports that already exist
    Ingest(history::ingest::Ingest),
    /// Put the report of a run or a hunt on its pull request
    Comment(comment::Comment),
    /// List the flaky tests by cost, and the regressed ones
    Rank(history::rank::Rank),
    /// Show one test's history
    Show(history::show::Show),
    /// Keep known flakes from failing builds
    Quarantine(history::quarantine::Quarantine),
    /// Show the history in a browser, or share it with a team
    Serve(history::serve::Serve),
    /// Manage the tokens of a team's server
    Token(history::upkeep::Token),
    /// Remove old runs from the history
    Prune(history::upkeep::Prune),
    /// Copy a history into another database, such as PostgreSQL
    Migrate(history::upkeep::Migrate),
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
            Self::Accept(command) => return command.run(),
            Self::Comment(command) => return command.run(),
            Self::Stress(stress) => return stress.run(),
            Self::Merge(merge) => return merge.run(),
            Self::Run(command) => return command.run(),
            Self::Ingest(command) => return command.run(),
            Self::Rank(command) => return command.run(),
            Self::Show(command) => return command.run(),
            Self::Quarantine(command) => return command.run(),
            Self::Serve(command) => return command.run(),
            Self::Token(command) => return command.run(),
            Self::Prune(command) => return command.run(),
            Self::Migrate(command) => return command.run(),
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
