use std::path::Path;

use anyhow::Result;
use flakelab_reports::Place;

use super::launch::Launcher;
use super::{Recording, read_own};
use crate::process::prepend;

const PLUGIN: &str = include_str!("../../python/flakelab_recorder.py");

pub fn record(launcher: &Launcher, words: &[String], retries: u32) -> Result<Recording> {
    let mut recording = run(launcher, words, None)?;
    for _ in 0..retries {
        let failed = recording.worth_retrying().into_iter();
        let failed: Vec<_> = failed
            .filter_map(|case| if let Place::File(file) = &case.place { Some((file, &case.name)) } else { None })
            .collect();
        if failed.is_empty() || launcher.was_signalled() {
            break;
        }
        let list = launcher.unpack("retry.json", serde_json::to_vec(&failed)?)?;
        recording.add_retry(run(launcher, words, Some(&list))?);
    }
    Ok(recording)
}

fn run(launcher: &Launcher, words: &[String], only: Option<&Path>) -> Result<Recording> {
    let (plugin, report) = (launcher.unpack("flakelab_recorder.py", PLUGIN)?, launcher.fresh("report.json"));
    // What follows a lone `--` is all paths.
    let end = words
        .iter()
        .rposition(|word| word == "--")
        .filter(|&dashes| words[..dashes].iter().any(|word| word.ends_with("pytest")));
    let (options, paths) = words.split_at(end.unwrap_or(words.len()));
    let mut command = Launcher::command(options);
    command.args(["-p", "flakelab_recorder"]).args(paths).env("FLAKELAB_RECORD_TO", &report);
    prepend(&mut command, "PYTHONPATH", plugin.with_file_name(""), ":");
    command.envs(only.map(|list| ("FLAKELAB_RERUN_ONLY", list)));
    Ok(Recording::of(launcher.run(&mut command)?, read_own(&report, "pytest")))
}
