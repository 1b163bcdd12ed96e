use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use anyhow::Result;
use flakelab_reports::Place;

use super::Recording;
use super::go_text::Printer;
use super::launch::Launcher;
use crate::go::arguments::{Arguments, pattern, split_selection};

/// Tailscale's `flakytest.Mark` prints its marker only when this is set, and its testwrapper allows three attempts.
const ATTEMPT: &str = "TS_TESTWRAPPER_ATTEMPT";
const RETRIES_WHEN_MARKED: u32 = 2;

pub fn record(launcher: &Launcher, words: &[String], retries: u32) -> Result<Recording> {
    let (go_test, rest) =
        words.split_at(words.iter().position(|word| word == "test").map_or(words.len(), |place| place + 1));
    let mut arguments = Arguments::parse(rest);
    let mut recording = run(launcher, go_test, rest, &arguments, 1)?;
    if recording.status != 0 && fails_fast(go_test, rest) {
        recording.doubts.push("-failfast may have kept tests from running".into());
    }

    let selection = arguments.take(&["run"]).unwrap_or_default();
    // A retry could not be told to run the same subtests, so the failures stand.
    let Some((_, subtests)) = split_selection(&selection) else { return Ok(recording) };
    // A retry must not overwrite the first run's profiles.
    arguments.take(&["count", "coverprofile", "cpuprofile", "memprofile", "trace", "bench", "fuzz"]);
    for retry in 1.. {
        let mut failed: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for case in recording.worth_retrying().into_iter().filter(|case| !case.name.contains('/')) {
            if let Place::Imported(package) = &case.place
                && retry <= retries.max(RETRIES_WHEN_MARKED * u32::from(case.is_marked_flaky))
            {
                failed.entry(package.clone()).or_default().push(case.name.clone());
            }
        }
        if failed.is_empty() || launcher.was_signalled() {
            break;
        }
        for (package, tests) in failed {
            let only = format!("-run={}{subtests}", pattern(&tests.iter().map(String::as_str).collect::<Vec<_>>()));
            let rest: Vec<_> =
                arguments.flags().chain(["-count=1".into(), only, package]).chain(arguments.tail()).collect();
            recording.add_retry(run(launcher, go_test, &rest, &arguments, retry + 1)?);
        }
    }
    Ok(recording)
}

/// The flag can also reach the tests through `GOFLAGS` or after `-args`.
fn fails_fast(go_test: &[String], rest: &[String]) -> bool {
    let defaults =
        Launcher::command(&go_test[..go_test.len() - 1]).args(["env", "GOFLAGS"]).stdin(Stdio::null()).output();
    let defaults = String::from_utf8_lossy(&defaults.map(|output| output.stdout).unwrap_or_default()).into_owned();
    defaults
        .split_whitespace()
        .chain(rest.iter().map(String::as_str))
        .any(|word| word.starts_with('-') && word.contains("failfast") && !word.ends_with("=false"))
}

fn run(
    launcher: &Launcher,
    go_test: &[String],
    rest: &[String],
    arguments: &Arguments,
    attempt: u32,
) -> Result<Recording> {
    // -C has to be the first flag.
    let (first, rest) = rest.split_at(match rest {
        [flag, _, ..] if flag == "-C" => 2,
        [flag, ..] if flag.starts_with("-C=") => 1,
        _ => 0,
    });
    let mut command = Launcher::command(go_test);
    command.args(first).arg("-json").args(rest).env(ATTEMPT, attempt.to_string()).stdout(Stdio::piped());
    let (mut events, mut printer) = (Vec::new(), Printer::new(arguments));
    let status = launcher.run_with(&mut command, |child| {
        for line in child.stdout.take().into_iter().flat_map(|stdout| BufReader::new(stdout).split(b'\n')) {
            let line = line?;
            printer.print(&String::from_utf8_lossy(&line));
            if events.len() as u64 <= flakelab_reports::files::LARGEST {
                events.extend(line.into_iter().chain([b'\n']));
            }
        }
        Ok(())
    })?;
    printer.finish(status);
    Ok(Recording::of(
        status,
        flakelab_reports::parse(&events).map_err(|error| format!("go test gave no whole report: {}", error.problem)),
    ))
}
