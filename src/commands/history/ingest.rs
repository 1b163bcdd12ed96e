use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use flakelab_common::UserError;
use flakelab_history::context::LooseFiles;
use flakelab_history::{Evidence, Receipt, Upload};
use flakelab_reports::files;
use flakelab_secrets::{Kind, masked};
use serde_json::json;

use super::origin::add_loose_files;
use super::{Access, HistoryArgs, RunArgs, outbox, repository, triage};
use crate::exit::Exit;
use crate::output::ci::CiArgs;
use crate::output::{self, note, text};

#[derive(Args)]
pub struct Ingest {
    /// Reports or saved runs: files, folders or globs. `-`, or none, is standard input
    #[arg(value_name = "FILE")]
    files: Vec<String>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    ci: CiArgs,
    #[command(flatten)]
    about: RunArgs,
    #[command(flatten)]
    history: HistoryArgs,
}

impl Ingest {
    pub fn run(self) -> Result<Exit> {
        let repository = repository()?;
        self.ci.check()?;
        let checkout = super::checkout(&repository);
        let (mut uploads, mut reports, mut started) = (Vec::new(), Vec::new(), None);
        let (mut errors, mut advice, mut cached) = (Vec::new(), BTreeSet::new(), 0);
        // Every file is read before any is stored, so that one bad file leaves the history as it was.
        for path in self.paths()? {
            let bytes = files::read(&path)?;
            if let Some(mut saved) = saved_run(&path, &bytes)? {
                self.about.correct(&mut saved.context);
                // It may have been saved where other secrets were known, or none.
                saved.reports.iter_mut().for_each(Evidence::mask_secrets);
                uploads.push(saved);
                continue;
            }
            let mut report = files::parse(&path, &bytes)?;
            let ids = self.about.identify(&repository, &checkout, Some(&path), &mut report)?;
            let shows_a_retry = report.cases.iter().any(|case| case.attempts.len() > 1 && !case.is_failing());
            advice.extend(report.format.how_to_see_retries().filter(|_| !shows_a_retry));
            errors.extend(report.errors.iter().map(|error| masked(error, Kind::Message)));
            cached += report.cached;
            started = started.into_iter().chain(report.started).min();
            reports.push(self.about.evidence(Some(&path), &bytes, report, ids));
        }
        if !reports.is_empty() {
            let mut upload = Upload { reports, ..self.about.context(&repository, false, started) };
            if let Some(files) = LooseFiles::of(&repository, &upload.context).filter(|_| !self.about.names_commit()) {
                add_loose_files(&mut upload.context, &files, &repository, false);
            }
            uploads.push(upload);
        }

        let history = self.history.open(&repository, Access::Write)?;
        // Of a pile of runs, only the latest is news.
        let run_of = |upload: &Upload| (upload.context.commit.clone(), upload.context.run_id.clone());
        let last = uploads.iter().max_by_key(|upload| upload.context.at).map(run_of);
        let (mut latest, earlier): (Vec<_>, Vec<_>) = uploads.into_iter().partition(|it| Some(run_of(it)) == last);
        let mut receipt = Receipt::default();
        let mut record =
            |uploads: &[Upload]| uploads.iter().try_for_each(|it| history.record(it).map(|new| receipt += new));
        record(&earlier)?;
        let triage = |upload: &mut Upload| triage::triage(upload, Some(&*history), &repository);
        let mut failures: Vec<_> = latest.iter_mut().flat_map(triage).collect();
        record(&latest)?;
        outbox::send(&self.history, &repository, &*history);

        errors.iter().for_each(|error| note(format!("An error outside any test: {}", text::line(error))));
        advice.iter().for_each(|how| {
            note(format!("This format can show a test that passed on a retry as a plain pass; {how}."))
        });
        triage::publish(&mut failures, &errors, &self.ci, self.json, &repository)?;
        if self.json {
            let Receipt { reports, duplicates, results } = receipt;
            output::json(
                &json!({ "schema": 1, "reports": reports, "duplicates": duplicates, "results": results, "cached": cached, "errors": errors, "failures": failures }),
            )?;
        } else {
            let left_out =
                [(receipt.duplicates, "report", "already recorded"), (cached, "result", "from the runner's cache")];
            let left_out = left_out
                .iter()
                .filter(|(count, ..)| *count > 0)
                .map(|(count, what, why)| format!(" Left out: {} {why}.", text::count(*count, what)));
            output::print(format!(
                "Recorded {} from {}.{}\n",
                text::count(receipt.results, "result"),
                text::count(receipt.reports, "report"),
                left_out.collect::<String>()
            ));
        }
        Ok(Exit::Clean)
    }

    fn paths(&self) -> Result<Vec<PathBuf>, UserError> {
        if self.files.is_empty() && std::io::stdin().is_terminal() {
            return Err(UserError::new("no report was given", "Name files, folders or globs, or pipe a report in."));
        }
        let mut paths = Vec::new();
        for pattern in self.files.iter().map(String::as_str).chain(self.files.is_empty().then_some("-")) {
            let found = files::expand(pattern);
            if found.is_empty() {
                return Err(UserError::new(
                    format!("there is no report at {pattern}"),
                    "Check the path, and that the tests wrote their report.",
                ));
            }
            paths.extend(found);
        }
        let mut seen = BTreeSet::new();
        paths.retain(|path| seen.insert(path.clone()));
        Ok(paths)
    }
}

/// What `run --save` wrote, if that is what this is.
fn saved_run(path: &Path, bytes: &[u8]) -> Result<Option<Upload>, UserError> {
    let start = encoding_rs::UTF_8.decode(&bytes[..bytes.len().min(200)]).0.replace(char::is_whitespace, "");
    if !start.starts_with("{\"flakelab\":") {
        return Ok(None);
    }
    let upload = serde_json::from_str(&encoding_rs::UTF_8.decode(bytes).0);
    upload.map_err(|error| {
        UserError::new(format!("{}: {error}", path.display()), "Give the whole file, as flakelab run --save wrote it.")
    })
}
