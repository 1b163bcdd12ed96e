mod gate;

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use console::style;
use flakelab_diagnosis::shell;
use flakelab_history::context::Repository;
use flakelab_history::quarantine::{self, Entry};
use flakelab_history::views::{Standing, Status};
use flakelab_history::{Evidence, Upload, write_atomically};
use flakelab_reports::files;
use flakelab_runners::recording::{Recording, record};
use flakelab_secrets::{Kind, masked};
use serde_json::json;

use self::gate::Gate;
use super::{Access, HistoryArgs, RunArgs, outbox, repository};
use crate::exit::Exit;
use crate::output::{self, note, text};

const MOST_NAMED: usize = 10;

#[derive(Args)]
pub struct Run {
    /// Run the pytest or Go tests that failed again, up to this many times
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u32).range(..=100))]
    retries: u32,
    /// For any other runner: the reports that the command writes
    #[arg(long, value_name = "GLOB")]
    report: Vec<String>,
    /// Also write the run, with its commit and branch, to this file for `flakelab ingest`
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Print one JSON document. The command's own output then goes to stderr
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    about: RunArgs,
    #[command(flatten)]
    history: HistoryArgs,
    /// The test command
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND", help_heading = "Arguments")]
    command: Vec<String>,
}

impl Run {
    /// Once the command has run, nothing that goes wrong in flakelab changes its status.
    pub fn run(self) -> Result<Exit> {
        let repository = repository()?;
        // The tests may change the working tree, so it is looked at first.
        let mut upload = self.about.context(&repository, true, None);
        let mut recording =
            output::with_stdout_on_stderr(self.json, || record(&self.command, self.retries, &self.report))?;

        let checkout = repository.checkout();
        let (mut ids, mut doubts) = (Vec::new(), Vec::new());
        recording.reports.retain(|(path, report)| {
            let found = self.about.identify(&repository, &checkout, path.as_deref(), report);
            found
                .map(|found| ids.push(found))
                .map_err(|error| doubts.push(format!("{}. {}", error.cause, error.next_step)))
                .is_ok()
        });
        recording.doubts.extend(doubts);
        for ((path, report), ids) in recording.reports.iter().zip(&ids) {
            // A file is known by its content, as `ingest` would know it. flakelab's own reports are new every time.
            let content = path
                .as_ref()
                .and_then(|path| std::fs::read(path).ok())
                .unwrap_or_else(|| jiff::Timestamp::now().to_string().into());
            upload.reports.push(self.about.evidence(path.as_deref(), &content, report.clone(), ids.clone()));
        }
        // The runner's own report of the same tests is marked as recorded, so that ingesting it counts nothing twice.
        let copy = |path: &PathBuf| {
            let bytes = files::read(path).ok()?;
            let report = files::parse(path, &bytes).ok()?;
            let ids = self.about.identify(&repository, &checkout, Some(path), &report).ok()?;
            Some(Evidence {
                results: Vec::new(),
                errors: Vec::new(),
                ..self.about.evidence(Some(path), &bytes, report, ids)
            })
        };
        upload.reports.extend(recording.reports.iter().flat_map(|(_, report)| &report.copies).filter_map(copy));
        let (entries, standings) = self.store(&repository, &upload);

        let stored_ids = || upload.reports.iter().flat_map(|report| &report.results).map(|result| &result.test);
        let cases = recording.reports.iter().flat_map(|(_, report)| &report.cases);
        let gate = Gate::new(stored_ids().zip(ids.iter().flatten()).zip(cases), &entries);
        let is_green = gate.is_open(recording.errors().next().is_some(), recording.was_retried);
        let status = if is_green { 0 } else { recording.status };
        let has_run = |standing: &&Standing| stored_ids().any(|id| standing.entry.covers(id));
        let is_news = |standing: &&Standing| standing.ready || standing.expired || standing.status == Status::Regressed;
        let news: Vec<_> = standings.iter().filter(is_news).filter(has_run).collect();
        tell(&gate, &news, &recording, status);
        if self.json {
            let muted: Vec<_> = gate.muted.iter().map(|(test, _)| test).collect();
            let errors: Vec<_> = recording.errors().map(|error| masked(error, Kind::Message)).collect();
            output::json(
                &json!({ "schema": 1, "status": status, "command_status": recording.status, "muted": muted, "retried": gate.retried, "failed": gate.failed, "errors": errors }),
            )?;
        }
        Ok(Exit::Command(status as u8))
    }

    /// Saves and records the run, and returns the quarantine.
    fn store(&self, repository: &Repository, upload: &Upload) -> (Vec<Entry>, Vec<Standing>) {
        if let Some(path) = &self.save {
            let folder = path.parent().map_or(Ok(()), std::fs::create_dir_all);
            if let Err(error) = folder.and_then(|()| write_atomically(path, &serde_json::to_vec(upload)?)) {
                say(&format!("the run was not saved to {}: {error}", path.display()));
            }
        }
        let history =
            self.history.open(repository, Access::Write).and_then(|history| history.record(upload).map(|_| history));
        let standings = match history {
            Ok(history) => {
                outbox::send(&self.history, repository, &*history);
                history.quarantined()
            }
            Err(error) => {
                let kept = outbox::keep(&self.history, repository, upload)
                    .map(|path| format!(" It is kept in {}, and the next run or ingest sends it.", path.display()));
                say(&format!("the run was not recorded: {error}.{}", kept.unwrap_or_default()));
                if let Some(Ok(entries)) =
                    self.history.quarantine_file(repository).map(|path| quarantine::File::read(&path)?.entries())
                {
                    return (entries, Vec::new());
                }
                Err(anyhow::anyhow!("the history could not be used"))
            }
        };
        let standings = standings
            .inspect_err(|error| say(&format!("nothing is muted, since the quarantine cannot be read: {error}")))
            .unwrap_or_default();
        (standings.iter().map(|standing| standing.entry.clone()).collect(), standings)
    }
}

fn say(line: &str) {
    note(format!("{} {}", style("flakelab:").bold().for_stderr(), text::line(&masked(line, Kind::Id))));
}

fn tell(gate: &Gate, news: &[&Standing], recording: &Recording, status: i32) {
    gate.retried.iter().for_each(|test| say(&format!("flaky, passed on a retry: {test}")));
    for (test, entry) in &gate.muted {
        say(&format!(
            "failed, muted by the quarantine: {test}{}",
            if entry.reason.is_empty() { String::new() } else { format!(" ({})", entry.reason) }
        ));
    }
    for standing in news {
        let (test, summary) = (&standing.entry.test, standing.summary());
        match standing.status {
            Status::Regressed => {
                let warning = text::line(&format!(
                    "flakelab: REGRESSED IN QUARANTINE: {test}. {summary} That is a bug, not a flake."
                ));
                note(style(warning).red().bold().for_stderr());
            }
            _ if standing.expired => say(&format!("the quarantine of {test} has expired. {summary}")),
            _ => say(&format!("{test}: {summary} Run: flakelab quarantine remove {}", shell::quote(test))),
        }
    }
    let could_have_been_green = !gate.muted.is_empty() || !gate.retried.is_empty();
    if status != recording.status {
        say("every failure is accounted for, so the exit status is 0.");
    } else if status != 0 && could_have_been_green {
        gate.failed.iter().take(MOST_NAMED).for_each(|test| say(&format!("still red, as this failed too: {test}")));
        recording
            .errors()
            .take(MOST_NAMED)
            .for_each(|error| say(&format!("still red: {}", masked(error, Kind::Message))));
    } else {
        recording.doubts.iter().take(MOST_NAMED).for_each(|doubt| say(doubt));
    }
}
