mod results;
mod summary;
mod verdict;

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use flakelab_common::files::write_atomically;
use flakelab_frameworks::recording::{Plan, record};
use flakelab_history::Upload;
use flakelab_history::context::{LooseFiles, Repository};
use flakelab_history::quarantine::{self, Entry};
use flakelab_history::views::{Standing, Status};
use serde_json::json;

use self::results::Results;
use self::summary::say;
use self::verdict::Verdict;
use super::origin::add_loose_files;
use super::{Access, HistoryArgs, RunArgs, outbox, repository, triage};
use crate::exit::Exit;
use crate::output;
use crate::output::ci::CiArgs;

#[derive(Args)]
pub struct Run {
    /// Run a test that failed again, up to this many times
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u32).range(..=100))]
    retries: u32,
    /// For a runner that flakelab cannot get inside: the reports that the command writes
    #[arg(long, value_name = "GLOB")]
    report: Vec<String>,
    /// Also write the run, with its commit and branch, to this file for `flakelab ingest`
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Print one JSON document. The command's own output then goes to stderr
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    ci: CiArgs,
    #[command(flatten)]
    about: RunArgs,
    #[command(flatten)]
    history: HistoryArgs,
    /// The test command
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND", help_heading = "Arguments")]
    command: Vec<String>,
}

impl Run {
    /// Once the command has run, nothing that goes wrong with the history changes its status.
    pub fn run(self) -> Result<Exit> {
        let repository = repository()?;
        self.ci.check()?;
        // The tests may change the working tree, so it is looked at first.
        let mut upload = self.about.context(&repository, true, None);
        let loose_files = LooseFiles::of(&repository, &upload.context);
        let entries = self.quarantine(&repository);
        let can_be_read = entries.is_ok();
        let entries = entries.unwrap_or_else(|error| {
            say(&format!("nothing is muted, since the quarantine cannot be read: {error}"));
            Vec::new()
        });
        let plan = Plan { retries: self.retries, muted: quarantine::pattern(&entries, &repository.root) };
        let recording = output::with_stdout_on_stderr(self.json, || record(&self.command, &plan, &self.report))?;
        let (command_status, has_reports) = (recording.status, !self.report.is_empty());
        if recording.seen.is_none() && !has_reports {
            let seen = flakelab_frameworks::titles();
            say(&format!(
                "no test runner was seen, so nothing was recorded, retried or muted. flakelab sees {seen}, but not in a container. For others, give --report GLOB."
            ));
        }

        let Results { evidence, failures, errors } = Results::of(recording, &self.about, &repository);
        upload.reports = evidence;
        loose_files.inspect(|files| add_loose_files(&mut upload.context, files, &repository, true));
        let history =
            (can_be_read && !failures.is_empty()).then(|| self.history.open(&repository, Access::Read).ok()).flatten();
        let mut triaged = triage::triage(&mut upload, history.as_deref(), &repository);
        drop(history);
        let standings = self.store(&repository, &upload, !entries.is_empty());

        let verdict = Verdict::new(&failures, &entries, self.retries > 0);
        verdict.correct(&mut triaged);
        let unexcused = triage::new_and_retried(&triaged, &upload, &repository);
        let status = verdict.status(command_status, has_reports, !errors.is_empty());
        summary::passed_or_muted(&verdict);
        let tests = || upload.reports.iter().flat_map(|report| &report.results);
        let is_news = |standing: &&Standing| {
            let has_failed = failures.iter().any(|failure| standing.entry.covers(&failure.id));
            standing.ready && !has_failed || standing.expired || standing.status == Status::Regressed
        };
        let has_run = |standing: &&Standing| tests().any(|result| standing.entry.covers(&result.test));
        standings.iter().filter(is_news).filter(has_run).for_each(summary::news);
        summary::ending(&verdict, &errors, command_status, status);
        unexcused
            .iter()
            .for_each(|test| say(&format!("red, since a retry does not excuse a test that this change adds: {test}")));
        let status = if status == 0 { i32::from(!unexcused.is_empty()) } else { status };
        if let Err(error) = triage::publish(&mut triaged, &errors, &self.ci, self.json, &repository) {
            say(&error.cause);
        }
        if self.json {
            let muted: Vec<_> = verdict.muted.iter().map(|(failure, _)| &failure.id).collect();
            output::json(
                &json!({ "schema": 1, "status": status, "command_status": command_status, "muted": muted, "retried": verdict.retried, "failed": verdict.failed, "errors": errors, "failures": triaged }),
            )?;
        }
        Ok(Exit::Command(status as u8))
    }

    /// The file still counts if the store cannot be opened.
    fn quarantine(&self, repository: &Repository) -> Result<Vec<Entry>> {
        match (self.history.open(repository, Access::Read), self.history.quarantine_file(repository)) {
            (Err(_), Some(path)) => Ok(quarantine::File::read(&path)?.entries),
            (history, _) => history?.entries(),
        }
    }

    /// Saves and records the run, and returns how the quarantined tests stand after it.
    fn store(&self, repository: &Repository, upload: &Upload, has_quarantine: bool) -> Vec<Standing> {
        if let Some(path) = &self.save {
            let folder = path.parent().map_or(Ok(()), std::fs::create_dir_all);
            if let Err(error) = folder.and_then(|()| write_atomically(path, &serde_json::to_vec(upload)?)) {
                say(&format!("the run was not saved to {}: {error}", path.display()));
            }
        }
        match self.history.open(repository, Access::Write).and_then(|history| history.record(upload).map(|_| history)) {
            Ok(history) => {
                outbox::send(&self.history, repository, &*history);
                has_quarantine.then(|| history.quarantined().ok()).flatten().unwrap_or_default()
            }
            Err(error) => {
                let kept = outbox::keep(&self.history, repository, upload)
                    .map(|path| format!(" It is kept in {}, and the next run or ingest sends it.", path.display()));
                say(&format!("the run was not recorded: {error}.{}", kept.unwrap_or_default()));
                Vec::new()
            }
        }
    }
}
