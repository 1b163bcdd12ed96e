//! Where a hunt's report goes.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use flakelab_common::files::write_atomically;
use flakelab_diagnosis::report::Report;

use crate::exit::Exit;
use crate::output::{self, ci, findings};

#[derive(Args)]
#[command(next_help_heading = "Reports")]
pub struct ReportArgs {
    /// Print one JSON document; `flakelab schema` describes a hunt's
    #[arg(long)]
    pub json: bool,
    /// Append a Markdown report to this file, such as $GITHUB_STEP_SUMMARY
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
    /// Write the findings and their evidence as one web page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Print a GitHub annotation at each finding's test [default: in GitHub Actions]
    #[arg(long)]
    annotations: bool,
}

pub struct ReportSinks<'a> {
    args: &'a ReportArgs,
    markdown: Option<File>,
}

impl ReportArgs {
    /// Done first, so that a bad path does not cost a whole hunt.
    pub fn open(&self) -> Result<ReportSinks<'_>> {
        self.html.as_deref().map(flakelab_common::files::open_to_append).transpose()?;
        Ok(ReportSinks {
            args: self,
            markdown: self.markdown.as_deref().map(flakelab_common::files::open_to_append).transpose()?,
        })
    }
}

impl ReportSinks<'_> {
    /// `took` is None if the hunt did not run here.
    pub fn publish(self, report: &Report, took: Option<Duration>) -> Result<()> {
        let args = self.args;
        if args.json {
            output::json(report)?;
        } else {
            output::print(findings::render(report, took));
        }
        // A shard's findings are annotated when they are merged.
        let is_whole = report.shard.as_ref().is_none_or(|label| label.shard.count == 1);
        if args.annotations || is_whole && std::env::var("GITHUB_ACTIONS").as_deref() == Ok("true") {
            // GitHub reads both streams, and the JSON document must have one to itself.
            let annotations = ci::annotations(report);
            if args.json { output::note(annotations.trim_end()) } else { output::print(annotations) }
        }
        if let Some((mut file, path)) = self.markdown.zip(args.markdown.as_ref()) {
            file.write_all(ci::markdown(report).as_bytes())
                .map_err(|error| flakelab_common::files::cannot_write(path, &error))?;
        }
        if let Some(path) = &args.html {
            write_atomically(path, flakelab_web::hunt_page(report).as_bytes())
                .map_err(|error| flakelab_common::files::cannot_write(path, &error))?;
        }
        Ok(())
    }
}

pub fn exit(report: &Report) -> Exit {
    Exit::of(report.verdicts.flaky > 0, report.is_conclusive())
}
