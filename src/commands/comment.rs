use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use flakelab_common::UserError;
use flakelab_common::files::read_text;
use flakelab_web::{Posted, PullRequest};

use crate::exit::Exit;
use crate::output::{ci, note, text};

#[derive(Args)]
pub struct Comment {
    /// What `--markdown` has written; - is standard input [default: the last run's and hunt's reports in this job]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Gives this job a comment of its own, as in a matrix
    #[arg(long, value_name = "NAME", default_value = "report")]
    name: String,
}

impl Comment {
    pub fn run(self) -> Result<Exit> {
        let Some(pull_request) = PullRequest::of_job() else {
            note(
                "This is no job of a GitHub pull request or a GitLab merge request, so there is nothing to comment on.",
            );
            return Ok(Exit::Clean);
        };
        let kept = ci::REPORTING.map(ci::kept_report).into_iter().filter(|path| path.exists());
        let files = if self.files.is_empty() { kept.collect() } else { self.files };
        let next_step = "Run flakelab run, ingest or hunt first, or give a file that --markdown has written.";
        let read =
            |path: &PathBuf| read_text(if path.as_os_str() == "-" { "/dev/stdin".as_ref() } else { path }, next_step);
        let markdown = files.iter().map(read).collect::<Result<Vec<_>, _>>()?.join("\n");
        if markdown.trim().is_empty() {
            return Err(UserError::new("there is no report to post", next_step).into());
        }
        note(match pull_request.comment(&self.name, &markdown)? {
            Posted::New => "Posted a comment.".into(),
            Posted::Updated => "Updated the comment.".into(),
            Posted::NotAllowed(why) => format!(
                "No comment was posted, since {}. That is usual for a fork. Otherwise, give the job a token that may write to pull requests.",
                text::line(&why)
            ),
        });
        Ok(Exit::Clean)
    }
}
