//! The tests whose failures do not fail a build.

mod file;

use std::path::Path;

use flakelab_common::UserError;
use flakelab_reports::identity::{covers, key};
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

pub use self::file::File;

pub const FILE_NAME: &str = "flakelab-quarantine.toml";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    pub test: String,
    pub reason: String,
    pub link: Option<String>,
    pub author: Option<String>,
    pub added: Option<Date>,
    /// The last day, in UTC, on which it is muted.
    pub expires: Option<Date>,
}

pub fn today() -> Date {
    jiff::tz::TimeZone::UTC.to_datetime(jiff::Timestamp::now()).date()
}

impl Entry {
    pub fn mutes(&self, id: &str) -> bool {
        !self.has_expired() && self.covers(id)
    }

    pub fn has_expired(&self) -> bool {
        self.expires.is_some_and(|last_day| last_day < today())
    }

    pub fn last_day(&self) -> Date {
        self.expires.unwrap_or(Date::MAX)
    }

    /// An entry that has expired can be edited, but none is made so.
    pub fn check_last_day(&self, old: Option<&Self>) -> Result<(), UserError> {
        if !self.has_expired() || old.is_some_and(|old| old.expires == self.expires) {
            return Ok(());
        }
        let cause = format!("{} has passed already, so the test would not be muted", self.last_day());
        Err(UserError::new(cause, format!("Give a last day from {} on, or none.", today())))
    }

    pub fn names(&self, id: &str) -> bool {
        key(id) == key(&self.test)
    }

    pub fn covers(&self, id: &str) -> bool {
        covers(&self.test, id)
    }
}

/// A pattern for the `place::name` of the tests that are muted today, where a file has its whole path.
pub fn pattern(entries: &[Entry], root: &Path) -> Option<String> {
    // A key has a dot for each separator.
    let of_entry = |entry: &Entry| {
        regex::escape(&key(&entry.test)).replace(r"\.", r"(?:\.py::|::|[./])").replace(flakelab_secrets::MASK, ".+")
    };
    let tests: Vec<_> = entries.iter().filter(|entry| !entry.has_expired()).map(of_entry).collect();
    let root = regex::escape(root.to_string_lossy().trim_end_matches('/'));
    (!tests.is_empty()).then(|| format!("^(?:{root}/)?(?:{})$", tests.join("|")))
}
