//! The command line: parses settings, calls the other crates, and prints what they return.

mod commands;
mod exit;
mod output;
mod settings;
mod state;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};
use flakelab_engine::janitor;
use flakelab_frameworks::{conventions, recording};

use crate::commands::Command;
use crate::exit::Exit;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Reading a report is mostly small allocations, and takes a third longer with the system's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Finds flaky tests and proves why they flake.
#[derive(Parser)]
#[command(name = "flakelab", version, max_term_width = 110, arg_required_else_help = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

fn main() -> ExitCode {
    let mut arguments: Vec<_> = std::env::args_os().collect();
    if let [_, first, scratch] = &arguments[..]
        && first == janitor::ARGUMENT
    {
        janitor::serve(scratch.as_ref());
        return ExitCode::SUCCESS;
    }
    if let Some(status) = recording::serve_as_hook(&arguments) {
        return status.map_or_else(|error| Exit::report(&error), |status| Exit::Command(status as u8)).into();
    }
    // A hunt inside `flakelab run` must see every failure.
    for (name, value) in recording::without_hooks() {
        // SAFETY: no other thread has started.
        unsafe { value.map_or_else(|| std::env::remove_var(name), |value| std::env::set_var(name, value)) }
    }
    if let Ok(here) = std::env::current_dir() {
        let root = conventions().root(&here);
        let folders = here.ancestors().take_while(|folder| folder.starts_with(root));
        folders.for_each(flakelab_secrets::learn_from_files_in);
    }
    commands::with_two_dashes(&mut arguments);
    let result =
        settings::parse(Cli::command(), arguments).and_then(|matches| Cli::from_arg_matches(&matches)?.command.run());
    let result = result.and_then(|exit| output::check_printed().map(|()| exit));
    result.unwrap_or_else(|error| Exit::report(&error)).into()
}
