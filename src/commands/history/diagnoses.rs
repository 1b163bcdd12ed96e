//! Keeps what `hunt`, `stress` and `verify` have found. That is not their job, so failing to is only mentioned.

use std::collections::HashSet;

use anyhow::Result;
use flakelab_diagnosis::report::Finding;
use flakelab_history::Context;
use flakelab_history::context::{self, Repository};
use flakelab_history::views::{Diagnosis, Occasion};
use flakelab_reports::identity::key;

use super::{Access, HistoryArgs, from_root, repository};
use crate::output::{note, text};

/// Tests are named from the working directory.
#[derive(Default)]
pub struct News<'a> {
    pub findings: &'a [(String, Finding)],
    /// The tests that were shown to be sound.
    pub cleared: &'a [String],
    /// Whether what a finding blames was tried on those. Without it, everything was.
    pub was_tried: Option<&'a dyn Fn(&Finding) -> bool>,
}

impl HistoryArgs {
    pub fn remember(&self, command: &str, news: News) {
        if let Err(error) = self.try_to_remember(command, news) {
            note(format!("The findings were not added to the history: {}", text::line(&error.to_string())));
        }
    }

    fn try_to_remember(&self, command: &str, News { findings, cleared, was_tried }: News) -> Result<()> {
        let repository = repository()?;
        let mut old =
            if cleared.is_empty() { Vec::new() } else { self.open(&repository, Access::Read)?.diagnoses()? };
        if !old.is_empty() {
            let cleared: HashSet<_> = cleared.iter().map(|test| key(&from_root(&repository, test))).collect();
            old.retain(|it| {
                cleared.contains(&key(&it.test)) && was_tried.is_none_or(|was_tried| was_tried(&it.finding))
            });
        }
        if old.is_empty() && findings.is_empty() {
            return Ok(());
        }
        let by = occasion(command, &repository);
        // What nobody could bring about on demand may stay away by luck.
        old.retain(|it| it.finding.explanation.repro.is_some() || it.by.commit != by.commit || by.commit.is_empty());
        let cleared = old.into_iter().map(|diagnosis| Diagnosis { cleared: Some(by.clone()), ..diagnosis });
        let new = findings.iter().map(|(test, finding)| Diagnosis {
            test: from_root(&repository, test),
            by: by.clone(),
            finding: finding.clone(),
            cleared: None,
        });
        self.open(&repository, Access::Write)?.record_diagnoses(&cleared.chain(new).collect::<Vec<_>>())
    }
}

fn occasion(command: &str, repository: &Repository) -> Occasion {
    let (Context { commit, at, .. }, _) = context::detect(Context::default(), repository, true);
    Occasion { command: command.into(), at, commit }
}
