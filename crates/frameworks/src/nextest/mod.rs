//! nextest starts a process for each test, and this wrapper around it. A muted failure ends the wrapper with 0.

use std::env;
use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::Result;
use flakelab_reports::{Attempt, Case, Place, Report, Status};

use crate::recording::launch::{self, Launcher};
use crate::recording::{Hook, Plan, Slot, Wrapper, hide_from};

const WRAPPER: &str = "--wrap-nextest";
/// Of a test's output, the end is kept.
const LONGEST_OUTPUT: usize = 3000;

pub struct Nextest;

impl Hook for Nextest {
    fn shimmed(&self) -> &[&str] {
        &["cargo-nextest"]
    }

    fn wrapper(&self) -> Option<Wrapper> {
        Some((WRAPPER, wrap))
    }

    /// Makes the wrapper Cargo's target runner, for this one call of `cargo nextest run`.
    fn prepare_call(&self, _: &Path, plan: &Plan, command: &mut Command, arguments: &mut Vec<OsString>) -> Result<()> {
        let Some(run) = arguments.iter().position(|word| word == "run" || word == "r") else { return Ok(()) };
        let runner = serde_json::json!([env::current_exe()?.to_string_lossy(), WRAPPER]);
        arguments.insert(run + 1, format!("--config=target.'cfg(all())'.runner={runner}").into());
        command.envs((plan.retries > 0).then(|| ("NEXTEST_RETRIES", plan.retries.to_string())));
        Ok(())
    }
}

fn wrap(words: &[OsString]) -> Result<i32> {
    let mut command = launch::command(words);
    let name = words.iter().skip_while(|word| *word != "--exact").nth(1);
    // nextest also starts the wrapper to list the tests.
    let (Some((folder, plan)), Some(name), Ok(binary)) = (Plan::find(), name, env::var("NEXTEST_BINARY_ID")) else {
        return launch::become_it(&mut command);
    };
    let (name, slot, launcher) = (name.to_string_lossy().into_owned(), Slot::new(&folder)?, Launcher::new()?);
    let (output, their_output) = std::io::pipe()?;
    hide_from(command.stderr(their_output));
    let (began, mut message) = (Instant::now(), String::new());
    let status = launcher.follow(command, output, |line| {
        let _ = writeln!(std::io::stderr(), "{line}");
        message.extend([line, "\n"]);
        message.drain(..message.floor_char_boundary(message.len().saturating_sub(LONGEST_OUTPUT)));
    })?;
    let is_last = env::var("NEXTEST_ATTEMPT") == env::var("NEXTEST_TOTAL_ATTEMPTS");
    let is_muted = status != 0 && is_last && !launcher.was_signalled() && plan.matcher()?(&binary, &name);
    let outcome = if status == 0 { Status::Pass } else { Status::Fail };
    let attempt = Attempt::new(outcome, began.elapsed().as_secs_f64() * 1000.0, &message);
    let case = Case { is_muted, ..Case::new(Place::Named(binary), name, vec![attempt]) };
    let is_retry = !env::var("NEXTEST_ATTEMPT").is_ok_and(|attempt| attempt == "1");
    slot.fill(Report { cases: vec![case], ..Report::default() }, is_retry)?;
    Ok(if is_muted { 0 } else { status })
}
