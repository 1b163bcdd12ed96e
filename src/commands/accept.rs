use anyhow::Result;
use clap::Args;
use flakelab_common::UserError;
use flakelab_diagnosis::Cause;
use flakelab_history::quarantine::today;
use serde_json::json;

use super::history::{from_root, repository};
use super::hunt::accepted::{Accepted, Entry, FILE_NAME};
use super::hunt::last::LastHunt;
use crate::exit::Exit;
use crate::output::{self, text};

#[derive(Args)]
pub struct Accept {
    /// The test's id, or a part of one that the last hunt found [default: all that it found]
    test: Option<String>,
    /// The same as naming no test
    #[arg(long, conflicts_with = "test")]
    all: bool,
    /// Accept only this cause [default: those that the last hunt found, or else any]
    #[arg(long, value_name = "CAUSE", value_parser = cause)]
    cause: Option<Cause>,
    /// Why, for whoever finds it there
    #[arg(long, value_name = "TEXT")]
    reason: String,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

fn cause(name: &str) -> Result<Cause, &'static str> {
    serde_json::from_value(name.to_lowercase().into())
        .map_err(|_| "expected a cause as a hunt prints it, such as polluted or hash-seed")
}

impl Accept {
    pub fn run(self) -> Result<Exit> {
        let repository = repository()?;
        let last = LastHunt::load();
        let found = match &self.test {
            None => last?.found,
            Some(query) => {
                last.map(|last| last.found).unwrap_or_default().into_iter().filter(|it| it.is_meant_by(query)).collect()
            }
        };
        let entry = |test: &str, cause| Entry {
            test: from_root(&repository, test),
            cause,
            reason: self.reason.clone(),
            added: Some(today()),
        };
        let mut entries = Vec::new();
        for found in &found {
            let causes = found.causes.iter().copied().map(Some).chain(found.causes.is_empty().then_some(None));
            entries.extend(
                causes.filter(|&own| self.cause.is_none() || self.cause == own).map(|own| entry(&found.selector, own)),
            );
        }
        match &self.test {
            Some(test) if entries.is_empty() && test.contains("::") => entries.push(entry(test, self.cause)),
            _ if entries.is_empty() => {
                return Err(UserError::new(
                    "the last hunt has no such finding",
                    "Run flakelab hunt, or give a test's whole id.",
                )
                .into());
            }
            Some(query) if found.iter().any(|it| it.function != found[0].function) => {
                return Err(UserError::new(
                    format!("{query} matches several tests of the last hunt"),
                    "Give the whole id.",
                )
                .into());
            }
            _ => {}
        }
        let added = Accepted::read(&repository)?.add(entries)?;
        let words = match added.len() {
            0 => "That has been accepted already.\n".into(),
            count => format!("Accepted {}. Commit {FILE_NAME}.\n", text::count(count, "finding")),
        };
        output::report(self.json, json!({ "schema": 1, "accepted": added }), words)
    }
}
