//! `go test` starts each package's test binary through this wrapper, by its `-exec` flag.
//!
//! The binary's own exit status decides. After a muted failure it runs again without that test, and a retry runs all
//! of it again. So `TestMain`, parent tests, benchmarks and fuzzing have their say.

mod binary;
mod flags;
mod frames;
mod text;

use std::collections::{BTreeSet, HashMap};
use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use flakelab_reports::{Case, Report};

use self::binary::{Binary, Changes, Outcome};
use super::Go;
use crate::recording::{Hook, Plan, Slot, Wrapper, launch};

const WRAPPER: &str = "--wrap-go";
/// For a test that calls Tailscale's `flakytest.Mark`, as in their testwrapper.
const RETRIES_WHEN_MARKED: u32 = 2;

impl Hook for Go {
    fn shimmed(&self) -> &[&str] {
        &["go"]
    }

    fn install(&self, folder: &Path, command: &mut Command) -> Result<()> {
        flags::install(command, folder)
    }

    fn add_variables(&self, _: &Path, command: &mut Command) -> Result<()> {
        flags::add_to_flags(command)
    }

    fn prepare_call(&self, folder: &Path, _: &Plan, _: &mut Command, arguments: &mut Vec<OsString>) -> Result<()> {
        flags::prepare_call(arguments, folder)
    }

    fn wrapper(&self) -> Option<Wrapper> {
        Some((WRAPPER, wrap))
    }
}

fn wrap(words: &[OsString]) -> Result<i32> {
    // `go run` takes -exec too. Only a test binary has this flag, and has it first.
    let flags = words.iter().position(|word| word == "-test.paniconexit0").filter(|&place| place > 0);
    let (program, arguments) = words.split_at(flags.unwrap_or(1));
    // Go uses such a program when it builds for another system, unless -exec is given.
    let target = env::var("GOOS").ok().zip(env::var("GOARCH").ok()).filter(|_| program.len() == 1);
    let emulator = target.and_then(|(system, chip)| which::which(format!("go_{system}_{chip}_exec")).ok());
    let program: Vec<_> = emulator.map(OsString::from).into_iter().chain(program.iter().cloned()).collect();
    let Some((folder, plan)) = Plan::find().filter(|_| flags.is_some()) else {
        return launch::become_it(launch::command(&program).args(arguments));
    };
    let (slot, binary) = (Slot::new(&folder)?, Binary::new(&program, arguments)?);
    let (status, report) = settle(&binary, &plan)?;
    if let Some(log) = binary.access_log().filter(|_| report.cases.iter().any(Case::ever_failed)) {
        // Without the log, Go does not cache the package as one that passed.
        let _ = std::fs::remove_file(log);
    }
    slot.fill(report, binary.flag("run").is_some())?;
    Ok(status)
}

/// Runs until the status stands: it is 0, or neither muting nor a retry can change it.
fn settle(binary: &Binary, plan: &Plan) -> Result<(i32, Report)> {
    let (mut changes, mut cases) = (Changes::default(), Vec::new());
    loop {
        let mut outcome = binary.run(&changes)?;
        let goes_on = outcome.status != 0 && plan_next_run(binary, &mut outcome, &mut changes, plan)?;
        add(&mut cases, outcome.report.cases, &changes.skipped);
        if !goes_on || binary.launcher.was_signalled() {
            return Ok((outcome.status, Report { cases, ..outcome.report }));
        }
        let without: String = changes.skipped.iter().map(|name| format!(", without {name}")).collect();
        text::write(&format!("flakelab: running the package again{without}\n"));
    }
}

/// Marks the muted failures, and returns whether another run could pass.
fn plan_next_run(binary: &Binary, outcome: &mut Outcome, changes: &mut Changes, plan: &Plan) -> Result<bool> {
    let is_muted = plan.matcher()?;
    // Skipping `T/a` also skips a row named `a/b`, which must have passed first.
    let has_run_all = outcome.has_finished && (changes.is_thorough || !binary.is_on("failfast"));
    let (mut to_skip, mut allowances) = (Vec::new(), Vec::new());
    for case in outcome.report.cases.iter_mut().filter(|case| case.ever_failed() && !case.failed_through_subtests) {
        let outermost = case.parents.iter().rev().chain([&case.name]).find(|name| is_muted(&binary.package, name));
        match outermost.filter(|name| !changes.skipped.contains(*name)) {
            Some(name) if has_run_all || !name.contains('/') => to_skip.push(name.clone()),
            Some(_) if outcome.has_finished => changes.is_thorough = true,
            _ => {
                allowances.push(plan.retries.max(RETRIES_WHEN_MARKED * u32::from(case.is_marked_flaky)));
                continue;
            }
        }
        case.is_muted = true;
    }
    let goes_on = match allowances.iter().min() {
        Some(&allowed) => changes.retries < allowed,
        None => outcome.report.cases.iter().any(|case| case.is_muted),
    };
    let is_open = |case: &&Case| case.ever_failed() && !case.is_muted && !case.failed_through_subtests;
    to_skip.retain(|name| !outcome.report.cases.iter().filter(is_open).any(|case| is_below(&case.name, name)));
    changes.retries += u32::from(!allowances.is_empty());
    changes.skipped.extend(to_skip);
    changes.is_repeat = true;
    Ok(goes_on)
}

fn is_below(name: &str, prefix: &str) -> bool {
    name.strip_prefix(prefix).is_some_and(|rest| rest.starts_with('/'))
}

/// Adds a run's cases to those of earlier runs. One more pass of a test that has not failed is no news.
fn add(cases: &mut Vec<Case>, later: Vec<Case>, skipped: &BTreeSet<String>) {
    let places: HashMap<_, _> = cases.iter().map(|case| case.name.clone()).zip(0..).collect();
    for case in later {
        let holds_skipped = skipped.iter().any(|name| is_below(name, &case.name));
        match places.get(&case.name).map(|&place: &usize| &mut cases[place]) {
            // A parent that passes without its muted subtest has not passed on a retry.
            Some(earlier) if !case.ever_failed() && (holds_skipped || !earlier.ever_failed()) => {}
            Some(earlier) => earlier.add_run(case, true),
            None => cases.push(case),
        }
    }
}
