//! The committed list of findings that do not fail a hunt.

use std::path::PathBuf;

use flakelab_common::files::{cannot_write, read_text, write_atomically};
use flakelab_common::{UserError, add_new};
use flakelab_diagnosis::Cause;
use flakelab_diagnosis::report::{Explanation, Finding, Verdict};
use flakelab_history::context::Repository;
use flakelab_reports::identity::covers;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

pub const FILE_NAME: &str = "flakelab-accepted.toml";
const HEADING: &str = "# Known findings, which do not fail `flakelab hunt`. Commit this file.\n";
const NEXT_STEP: &str = "Each entry is an [[accepted]] table with the keys test, cause, reason and added.";

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    /// From the root of the repository.
    pub test: String,
    /// Without one, any cause is accepted.
    pub cause: Option<Cause>,
    #[serde(default)]
    pub reason: String,
    #[serde(default, deserialize_with = "date")]
    pub added: Option<Date>,
}

/// With or without quotes.
fn date<'d, D: serde::Deserializer<'d>>(input: D) -> Result<Option<Date>, D::Error> {
    let value = toml::Value::deserialize(input)?;
    value.as_str().map_or_else(|| value.to_string(), String::from).parse().map(Some).map_err(serde::de::Error::custom)
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        (&self.test, self.cause) == (&other.test, other.cause)
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct List {
    accepted: Vec<Entry>,
}

pub struct Accepted {
    path: PathBuf,
    text: String,
    pub entries: Vec<Entry>,
}

impl Accepted {
    pub fn read(repository: &Repository) -> Result<Self, UserError> {
        let path = repository.root.join(FILE_NAME);
        let text = if path.exists() { read_text(&path, NEXT_STEP)? } else { HEADING.into() };
        let list: List = toml::from_str(&text)
            .map_err(|error| UserError::new(format!("{}: {error}", path.display()).trim_end(), NEXT_STEP))?;
        Ok(Self { path, text, entries: list.accepted })
    }

    /// Appends those that are new, and returns them.
    pub fn add(mut self, entries: Vec<Entry>) -> anyhow::Result<Vec<Entry>> {
        let known = self.entries.len();
        add_new(&mut self.entries, entries);
        let new = List { accepted: self.entries.split_off(known) };
        if !new.accepted.is_empty() {
            let tables = format!("\n\n{}", toml::to_string(&new)?);
            let tables = if self.text.contains("\r\n") { tables.replace('\n', "\r\n") } else { tables };
            let text = self.text.trim_end().to_owned() + &tables;
            write_atomically(&self.path, text.as_bytes()).map_err(|error| cannot_write(&self.path, &error))?;
        }
        Ok(new.accepted)
    }

    /// Each cause that is enough by itself has to be accepted. `id` is the test's, from the root.
    pub fn covers(&self, id: &str, finding: &Finding) -> bool {
        let own: Vec<_> = self.entries.iter().filter(|entry| covers(&entry.test, id)).collect();
        let is_accepted = |found: &Explanation| {
            // This hunt may only have failed to explain the known flake.
            let is_unexplained = found.repro.is_none() && finding.verdict != Verdict::DeterministicFail;
            own.iter().any(|entry| is_unexplained || entry.cause.is_none_or(|it| found.causes.contains(&it)))
        };
        finding.explanations().all(is_accepted)
    }
}
