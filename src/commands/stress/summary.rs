//! What a stress run prints, and what it writes to the flake log.

use std::fmt::Write;
use std::ops::Deref;
use std::path::Path;

use anyhow::Result;
use console::style;
use flakelab_common::shell;
use flakelab_diagnosis::Suite;
use flakelab_diagnosis::report::{Evidence, Explanation, Finding, Verdict, words};
use flakelab_frameworks::Choice;
use flakelab_stress::{Entry, Failed, Row, Status, Stressed, Summary};

use crate::exit::Exit;
use crate::output::{self, text};

pub struct Shown(pub Summary);

impl Deref for Shown {
    type Target = Summary;

    fn deref(&self) -> &Summary {
        &self.0
    }
}

impl Shown {
    fn driver(&self) -> Option<Choice> {
        self.runner.clone().try_into().ok()
    }

    /// The flakes of this run, in the form in which the history keeps them.
    pub fn findings(&self) -> Vec<(String, Finding)> {
        let finding = |Entry { row, failed }: &Entry| {
            let failed = failed.as_ref().filter(|_| row.status.is_flaky())?;
            let is_race = row.status == Status::FlakeRace;
            let explanation = Explanation {
                summary: if is_race { "fails under the race detector" } else { "passes and fails when run alone" }
                    .into(),
                failure: failed.messages.first().cloned().unwrap_or_default(),
                evidence: vec![Evidence {
                    condition: if is_race { "with -race" } else { "alone" }.into(),
                    runs: failed.runs,
                    failures: failed.failures,
                }],
                hint: format!("To find the cause: {}", self.hunt_command(row)),
                ..Explanation::default()
            };
            Some((
                row.id(),
                Finding {
                    owners: Vec::new(),
                    test: row.id(),
                    function: row.id(),
                    file: None,
                    line: None,
                    verdict: Verdict::Flaky,
                    explanation,
                    also: Vec::new(),
                },
            ))
        };
        self.tests.iter().filter_map(finding).collect()
    }

    fn hunt_command(&self, row: &Row) -> String {
        // A package is built by itself. Any file, though, may hold the culprit.
        let package = self.driver().filter(|driver| !driver.owns(&row.package)).map(|_| row.package.clone());
        shell::join(
            [output::program(), "hunt".into()]
                .into_iter()
                .chain(package)
                .chain(["--only".into(), row.id()])
                .chain(self.flags.clone()),
        )
    }

    /// `files` is the table, and the flake log if the tests ran here.
    pub fn publish(&self, json: bool, files: Option<(&Path, Option<&Path>)>) -> Result<Exit> {
        if json {
            output::json(&self.0)?;
        } else {
            output::print(self.render(files));
        }
        let is_flaky = self.tests.iter().any(|entry| entry.row.status.is_flaky());
        Ok(Exit::of(
            is_flaky,
            self.complete && self.uncollected.is_empty() && self.errors.is_empty() && !self.none_passed(),
        ))
    }

    fn none_passed(&self) -> bool {
        !self.tests.is_empty() && self.tests.iter().all(|entry| matches!(entry.row.status, Status::Fail | Status::Skip))
    }

    fn render(&self, files: Option<(&Path, Option<&Path>)>) -> String {
        let mut out = String::new();
        for entry in self.tests.iter().filter(|entry| entry.row.status.is_flaky()) {
            self.flake(&mut out, entry);
        }
        let with = |status| self.tests.iter().filter(move |entry| entry.row.status == status);
        for entry in with(Status::Fail) {
            let _ = writeln!(
                out,
                "\n{} {}\n  It failed every run alone.",
                style("FAIL").magenta().bold(),
                text::line(&entry.row.id())
            );
            messages(&mut out, entry);
        }
        for entry in with(Status::Pending).filter(|entry| entry.failed.is_some()) {
            let _ = writeln!(out, "\n{} {}", style("INCONCLUSIVE").cyan().bold(), text::line(&entry.row.id()));
            out += "  It failed beside other iterations, but not again: alone, under load or beside itself.\n";
            messages(&mut out, entry);
        }
        out.push('\n');
        for entry in with(Status::Pass).filter(|entry| entry.failed.is_some()) {
            let _ = writeln!(
                out,
                "Not counted: {} clashes with other iterations, and passes alone and under load.",
                text::line(&entry.row.id())
            );
        }
        for (label, units) in [("Not loaded", &self.uncollected), ("Failed outside its tests", &self.errors)] {
            out.extend(
                units.iter().map(|it| format!("{label}: {}: {}\n", text::line(&it.unit), text::line(&it.error))),
            );
        }
        out.extend(
            self.none_passed()
                .then_some("No test passed, so no flake could show. Make the tests pass, then run this again.\n"),
        );
        out.extend(self.skipped.iter().map(|it| text::line(&it.why) + "\n"));
        out.extend(
            words::shards(self.shard.as_ref(), &self.missing_shards).map(|(label, what)| format!("{label}: {what}\n")),
        );

        let statuses = [
            Status::Flake,
            Status::FlakeRace,
            Status::FlakeSlow,
            Status::Fail,
            Status::Skip,
            Status::Pending,
            Status::Pass,
        ];
        let counts = statuses
            .map(|status| (with(status).count(), status))
            .into_iter()
            .filter(|&(count, status)| count > 0 || status == Status::Flake);
        let _ = writeln!(
            out,
            "{}",
            style(counts.map(|(count, status)| format!("{count} {status}")).collect::<Vec<_>>().join(", ")).bold()
        );
        if with(Status::Pass).next().is_some() {
            let _ = writeln!(
                out,
                "A test that passed could still fail up to {} of the time (95% sure). A higher --count lowers that.",
                text::percent(self.could_have_missed)
            );
        }
        if let Some((table, log)) = files {
            let log = log.filter(|_| self.tests.iter().any(|entry| entry.failed.is_some()));
            let in_log = log.map(|log| format!(", and the output of each failure in {}", log.display()));
            let _ = writeln!(out, "Results are in {}{}.", table.display(), in_log.unwrap_or_default());
        }
        if let Some((table, Some(_))) = files.filter(|_| !self.complete) {
            let _ =
                writeln!(out, "To go on, run the same command with: --csv {}", shell::quote(&table.to_string_lossy()));
        }
        out
    }

    fn flake(&self, out: &mut String, entry: &Entry) {
        let id = entry.row.id();
        let _ =
            writeln!(out, "\n{} {}", style(entry.row.status.to_string().to_uppercase()).red().bold(), text::line(&id));
        if let Some(Failed { runs, failures, failure_rate, interval: (low, high), .. }) = entry.failed {
            let mode = if entry.row.status == Status::FlakeRace { " with -race" } else { "" };
            let [rate, low, high] = [failure_rate, low, high].map(text::percent);
            let _ = writeln!(out, "  Failed {failures} of {runs} runs{mode}: {rate} (95% interval {low} to {high}).");
            if entry.row.pass_count == 0 && entry.row.status == Status::Flake {
                *out += "  It passed only in the timing run, with the other tests.\n";
            }
        }
        messages(out, entry);

        let _ = writeln!(
            out,
            "  {} {}",
            style("Find the cause:").dim(),
            style(text::line(&self.hunt_command(&entry.row))).cyan()
        );
        if let Some(mark) = self.driver().and_then(|driver| driver.flaky_mark()) {
            let _ = writeln!(out, "  {} {mark}", style("Until it is fixed, start it with:").dim());
        }
    }
}

fn messages(out: &mut String, entry: &Entry) {
    out.extend(
        entry.failed.iter().flat_map(|failed| &failed.messages).map(|message| format!("  > {}\n", text::line(message))),
    );
}

/// One test's part of the flake log.
pub fn log_entry(suite: &Suite, row: &Row, stressed: &Stressed) -> String {
    let title = match row.status {
        Status::Pass => "NOT COUNTED".into(),
        Status::Pending => "INCONCLUSIVE".into(),
        status => status.to_string().to_uppercase(),
    };
    let mut out = format!(
        "=== {title}: {} ===\nPackage: {}\nTest: {}\nTimeout: {}\nPassed: {}/{}\n",
        text::line(&row.id()),
        text::line(&row.package),
        text::line(&row.test),
        text::time(stressed.timeout),
        stressed.tally.passes(),
        stressed.tally.runs,
    );
    for (failure, settings) in &stressed.failures {
        let with: String =
            settings.chunks(1).map(|setting| format!("With {}\n", suite.wording.settings(setting))).collect();
        let _ = write!(out, "--- {}\n{with}{}\n", text::line(&failure.message), text::lines(&failure.transcript));
    }
    out + "\n"
}
