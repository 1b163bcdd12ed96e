use std::collections::BTreeSet;
use std::num::NonZero;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use flakelab_diagnosis::hunt::{Lead, Options, hunt};
use flakelab_diagnosis::report::{Finding, Report, Verdict};
use flakelab_diagnosis::{Dimension, TestId, UserError};
use flakelab_history::views::FailedRun;
use flakelab_history::write_atomically;
use flakelab_runners::Target;
use jiff::ZonedDateTime;
use strum::VariantArray;

use super::history::{self, Access, HistoryArgs};
use super::lab::{self, Bench, LabArgs, Plan};
use super::leads;
use crate::exit::Exit;
use crate::output::progress::Display;
use crate::output::{self, ci, findings};
use crate::settings;
use crate::state::LastHunt;

#[derive(Args)]
pub struct Hunt {
    /// The tests to hunt in [default: all that the runner finds]
    #[arg(value_name = "PATH")]
    paths: Vec<String>,
    /// Diagnose only this test. The others still run, as possible culprits
    #[arg(long, value_name = "TEST")]
    only: Vec<String>,
    /// Diagnose the tests that failed in this report, starting from the order that they ran in
    #[arg(long, value_name = "REPORT")]
    from: Vec<PathBuf>,
    /// Diagnose the N noisiest tests in the history, starting from the orders in which they failed
    #[arg(long, value_name = "N", conflicts_with = "from")]
    top: Option<NonZero<u8>>,
    /// Spend a few runs of the suite (the default)
    #[arg(long, overrides_with = "thorough")]
    fast: bool,
    /// Spend many more, scan each dimension by itself, and add `repeat`
    #[arg(long)]
    thorough: bool,
    /// Vary only these
    #[arg(long, value_name = "LIST", value_delimiter = ',', ignore_case = true, value_parser = dimension())]
    dimensions: Vec<Dimension>,
    /// The same seed gives the same plan [default: a new one]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// How many trials run at once [default: all cores]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZero<usize>>,
    /// How many pytest-xdist workers the `parallel` scan uses
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = clap::value_parser!(u32).range(2..=256))]
    workers: u32,
    /// Stop after this many runs' worth of the whole suite
    #[arg(long, value_name = "N")]
    max_runs: Option<NonZero<u32>>,
    /// Stop after this long, such as 90s or 10m
    #[arg(long, value_name = "TIME", value_parser = settings::duration)]
    max_time: Option<Duration>,
    /// The longest that one test may take. Later runs get a limit derived from the baseline [default: 5m]
    #[arg(long, value_name = "TIME", value_parser = settings::duration)]
    timeout: Option<Duration>,
    /// Print one JSON document; `flakelab schema` describes it
    #[arg(long, help_heading = "Reports")]
    json: bool,
    /// Append a Markdown report to this file, such as $GITHUB_STEP_SUMMARY
    #[arg(long, value_name = "FILE", help_heading = "Reports")]
    markdown: Option<PathBuf>,
    /// Write the findings and their evidence as one web page
    #[arg(long, value_name = "FILE", help_heading = "Reports")]
    html: Option<PathBuf>,
    /// Print a GitHub annotation at each finding's test [default: in GitHub Actions]
    #[arg(long, help_heading = "Reports")]
    annotations: bool,
    #[command(flatten)]
    history: HistoryArgs,
    #[command(flatten)]
    lab: LabArgs,
}

fn dimension() -> impl TypedValueParser<Value = Dimension> {
    PossibleValuesParser::new(Dimension::VARIANTS.iter().map(Dimension::to_string))
        .try_map(|name| name.parse::<Dimension>())
}

impl Hunt {
    pub fn run(self) -> Result<Exit> {
        let began = Instant::now();
        // Opened first, so that a bad path does not cost a whole hunt.
        let markdown = self.markdown.as_deref().map(output::open_to_append).transpose()?;
        self.html.as_deref().map(output::open_to_append).transpose()?;
        let elsewhere = self.failed_runs()?;
        let dimensions =
            if self.dimensions.is_empty() { Dimension::VARIANTS.to_vec() } else { self.dimensions.clone() };
        let plan = Plan {
            target: Target {
                paths: self.paths.clone(),
                varies_environment: dimensions.contains(&Dimension::Environment),
                ..Target::default()
            },
            race: dimensions.contains(&Dimension::Parallel),
            reorders: true,
            jobs: self.jobs,
            timeout: self.timeout,
            max_time: self.max_time,
            max_runs: self.max_runs.map(|runs| runs.get().into()),
        };
        let display = Display::new("Collecting tests", self.lab.verbose);
        let hunted = self.lab.with_engine(plan, &display, |Bench { engine, suite, jobs }| {
            let now = ZonedDateTime::now();
            let leads = leads::resolve(suite, &elsewhere)?;
            let options = Options {
                seed: self.seed.unwrap_or_else(lab::new_seed),
                thorough: self.thorough && !self.fast,
                dimensions,
                only: lab::find_all(suite, &self.only)?.or_else(|| failed_in(&leads)),
                leads,
                workers: self.workers,
                jobs,
                now,
            };
            Ok((hunt(engine, suite, &options), options.only.map(|only| suite.names(&only))))
        })?;
        let Some(((report, only), stop)) = hunted else { return Ok(Exit::Interrupted) };

        self.remember(&report, only);
        if self.json {
            output::json(&report)?;
        } else {
            output::print(findings::render(&report, began.elapsed()));
        }
        if self.annotations || std::env::var("GITHUB_ACTIONS").as_deref() == Ok("true") {
            // GitHub reads both streams, and the JSON document must have one to itself.
            let annotations = ci::annotations(&report);
            if self.json { output::note(annotations.trim_end()) } else { output::print(annotations) }
        }
        if let Some(mut file) = markdown {
            std::io::Write::write_all(&mut file, ci::markdown(&report).as_bytes())?;
        }
        if let Some(path) = &self.html {
            write_atomically(path, flakelab_web::hunt_page(&report).as_bytes())
                .map_err(|error| output::cannot_write(path, &error))?;
        }
        Ok(lab::exit(stop, exit(&report)))
    }

    fn failed_runs(&self) -> Result<Vec<FailedRun>> {
        let (runs, nothing) = match self.top {
            Some(count) => {
                let runs = self.history.open(&history::repository()?, Access::Read)?.failed_runs(count.get().into())?;
                (
                    runs,
                    UserError::new(
                        "the history has no flaky test",
                        "Record runs with flakelab run, or hunt without --top.",
                    ),
                )
            }
            None if self.from.is_empty() => return Ok(Vec::new()),
            None => {
                let runs = self.from.iter().map(|path| leads::from_report(path)).collect::<Result<_, _>>()?;
                (
                    runs,
                    UserError::new(
                        "no test failed in that report",
                        "Give the report of a run that failed, or hunt without --from.",
                    ),
                )
            }
        };
        if runs.iter().all(|run| run.failures.is_empty()) { Err(nothing.into()) } else { Ok(runs) }
    }

    /// A hunt that did not look at every test keeps what earlier ones found about the rest.
    fn remember(&self, report: &Report, only: Option<Vec<String>>) {
        let selector = |finding: &Finding| match (&finding.file, finding.test.split_once("::")) {
            (Some(file), Some((_, name))) if !file.ends_with(".go") => format!("{file}::{name}"),
            _ => finding.test.clone(),
        };
        // A hunt that was cut short must not replace a diagnosis with "unfinished".
        let findings =
            report.findings.iter().filter(|finding| report.complete || finding.verdict != Verdict::Inconclusive);
        self.history
            .remember("hunt", &findings.map(|finding| (selector(finding), finding.clone())).collect::<Vec<_>>());

        let mut stored = LastHunt::new(report, self.lab.python.clone(), self.paths.clone(), self.lab.arguments.clone());
        let mut earlier = LastHunt::load().ok().filter(|it| it.paths == stored.paths).map_or(Vec::new(), |it| it.tests);
        earlier.retain(|old| !report.complete || only.as_ref().is_some_and(|only| !only.contains(&old.test)));
        earlier.retain(|old| stored.tests.iter().all(|new| new.test != old.test));
        stored.tests.extend(earlier);
        if let Err(error) = stored.save() {
            output::note(format!("The findings could not be stored for `flakelab verify`: {error}"));
        }
    }
}

fn failed_in(leads: &[Lead]) -> Option<Vec<TestId>> {
    let tests: BTreeSet<_> = leads.iter().flat_map(|lead| &lead.failures).map(|&(test, _)| test).collect();
    (!tests.is_empty()).then(|| tests.into_iter().collect())
}

fn exit(report: &Report) -> Exit {
    if report.verdicts.flaky > 0 {
        Exit::Found
    } else if !report.complete || report.unscanned > 0 || !report.uncollected.is_empty() {
        Exit::Unscanned
    } else {
        Exit::Clean
    }
}
