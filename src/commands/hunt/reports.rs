//! Where a hunt's report goes.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, ValueEnum};
use flakelab_common::files::{cannot_write, open_to_append, write_atomically};
use flakelab_diagnosis::report::Report;

use crate::exit::Exit;
use crate::output::ci::{self, CiArgs};
use crate::output::{self, findings};

#[derive(Args)]
#[command(next_help_heading = "Reports")]
pub struct ReportArgs {
    /// Print one JSON document; `flakelab schema` describes a hunt's
    #[arg(long)]
    pub json: bool,
    /// Write the findings and their evidence as one web page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// The verdicts that fail a hunt
    #[arg(long, value_name = "LIST", value_delimiter = ',', ignore_case = true, default_value = "flaky,inconclusive")]
    fail_on: Vec<Failing>,
    #[command(flatten)]
    ci: CiArgs,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Failing {
    Flaky,
    #[value(alias = "environment_dependent")]
    EnvironmentDependent,
    #[value(aliases = ["deterministic_fail", "deterministic-fail"])]
    Broken,
    Inconclusive,
    #[value(alias = "never")]
    None,
}

impl ReportArgs {
    /// Done first, so that a bad path does not cost a whole hunt.
    pub fn check(&self) -> Result<()> {
        self.html.as_deref().map(open_to_append).transpose()?;
        Ok(self.ci.check()?)
    }

    /// `took` is None if the hunt did not run here.
    pub fn publish(&self, report: &Report, took: Option<Duration>) -> Result<()> {
        if self.json {
            output::json(report)?;
        } else {
            output::print(findings::render(report, took));
        }
        // A shard's findings are annotated when they are merged.
        let is_whole = report.shard.as_ref().is_none_or(|label| label.shard.count == 1);
        self.ci.annotate(is_whole, self.json, || ci::hunt::annotations(report));
        self.ci.write("hunt", || ci::hunt::markdown(report))?;
        if let Some(path) = &self.html {
            write_atomically(path, flakelab_web::hunt_page(report).as_bytes())
                .map_err(|error| cannot_write(path, &error))?;
        }
        Ok(())
    }

    pub fn exit(&self, report: &Report) -> Exit {
        let (verdicts, fails) = (&report.verdicts, |(verdict, count)| count > 0 && self.fail_on.contains(&verdict));
        let found = [
            (Failing::Flaky, verdicts.flaky),
            (Failing::EnvironmentDependent, verdicts.environment_dependent),
            (Failing::Broken, verdicts.deterministic_fail),
        ];
        Exit::of(
            found.into_iter().any(fails),
            report.is_whole() && !fails((Failing::Inconclusive, verdicts.inconclusive)),
        )
    }
}
