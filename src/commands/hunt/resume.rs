//! What a hunt writes at the top of its journal, so that `--resume` can make the same choices again.

use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use flakelab_common::UserError;
use flakelab_diagnosis::shard::Shard;
use flakelab_engine::Journal;
use jiff::ZonedDateTime;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Scope;
use crate::commands::lab::LabArgs;
use crate::output::{note, text};
use crate::state::{self, JOURNAL};

const START_AGAIN: &str = "Hunt without --resume.";

/// What the user asked for.
#[derive(Clone, Serialize, Deserialize)]
pub struct Request {
    #[serde(flatten)]
    pub scope: Scope,
    #[serde(flatten)]
    pub lab: LabArgs,
    pub shard: Option<Shard>,
}

#[derive(Serialize, Deserialize)]
pub struct Beginning {
    pub version: String,
    pub request: Request,
    /// Digests of the project's files, and of the list of tests.
    pub code: String,
    pub tests: String,
    pub now: ZonedDateTime,
    pub jobs: usize,
    pub start_up: Duration,
    pub trial_overhead: Duration,
}

impl Beginning {
    /// Of the last hunt here, if that was on this code and `asked` says nothing against it.
    pub fn load(asked: &Request, code: &str) -> Result<Self> {
        let refusal = |cause: String| Err(UserError::new(cause, START_AGAIN).into());
        let header: Value = match Journal::header(Path::new(JOURNAL)) {
            Ok(header) => header,
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return refusal("there is no hunt to resume here".into());
            }
            Err(error) => return refusal(format!("{JOURNAL} cannot be read: {error}")),
        };
        let Some(stored) = Self::deserialize(&header).ok().filter(|stored| stored.version == crate::VERSION) else {
            return refusal("the last hunt was begun by another version of flakelab".into());
        };
        if stored.code != code {
            return refusal("the code has changed since the last hunt began".into());
        }
        let asked = serde_json::to_value(asked)?;
        let is_given = |value: &Value| ![json!(null), json!(false), json!([])].contains(value);
        let mut options = asked.as_object().into_iter().flatten();
        if let Some((option, _)) =
            options.find(|&(option, value)| is_given(value) && header["request"][option] != *value)
        {
            let cause = format!("the last hunt had another value for `{}`", option.replace('_', "-"));
            return Err(UserError::new(cause, "Give --resume by itself, or hunt without it.").into());
        }
        Ok(stored)
    }

    pub fn resume(&self, tests: &str) -> Result<Journal> {
        if self.tests != tests {
            return Err(UserError::new("the tests have changed since the last hunt began", START_AGAIN).into());
        }
        let journal = Journal::open(Path::new(JOURNAL))
            .map_err(|error| UserError::new(format!("{JOURNAL} cannot be read: {error}"), START_AGAIN))?;
        note(format!("Resuming after {}.", text::count(journal.answers(), "finished trial")));
        Ok(journal)
    }

    pub fn begin(&self) -> Journal {
        let journal =
            state::create_folder(Path::new(state::FOLDER)).and_then(|()| Journal::create(Path::new(JOURNAL), self));
        journal.unwrap_or_else(|error| {
            note(format!("This hunt will not be resumable, since {JOURNAL} cannot be written: {error}"));
            Journal::default()
        })
    }
}
