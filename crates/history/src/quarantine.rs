//! The tests whose failures do not fail a build, and the file that lists them.

use std::path::{Path, PathBuf};

use anyhow::Result;
use flakelab_common::UserError;
use flakelab_reports::identity::key;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use toml_edit::{ArrayOfTables, DocumentMut, Item, Table};

pub const FILE_NAME: &str = "flakelab-quarantine.toml";
const HEADING: &str = "# These tests still run, but their failures do not fail `flakelab run`. Commit this file.\n\n";
const LIST: &str = "quarantine";
const KEYS: [&str; 6] = ["test", "reason", "link", "author", "added", "expires"];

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
    pub fn has_expired(&self) -> bool {
        self.expires.is_some_and(|last_day| last_day < today())
    }

    pub fn names(&self, id: &str) -> bool {
        key(id) == key(&self.test)
    }

    /// A test covers its parametrised cases and its subtests, and nothing else.
    pub fn covers(&self, id: &str) -> bool {
        let is_go_test = |name: &str| ["Test", "Example", "Fuzz"].iter().any(|kind| name.starts_with(kind));
        let is_go = id.split_once("::").is_some_and(|(_, name)| is_go_test(name) && !name.contains(' '));
        let is_pytest = id.contains(".py::");
        key(id)
            .strip_prefix(&key(&self.test))
            .is_some_and(|rest| rest.is_empty() || is_pytest && rest.starts_with('[') || is_go && rest.starts_with('/'))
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

/// Edits keep the user's comments and layout.
pub struct File {
    path: PathBuf,
    document: DocumentMut,
}

impl File {
    pub fn read(path: &Path) -> Result<Self, UserError> {
        let bytes = match std::fs::read(path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Vec::new(),
            other => other.map_err(|error| problem(path, &error.to_string()))?,
        };
        let document = encoding_rs::UTF_8
            .decode(&bytes)
            .0
            .parse()
            .map_err(|error| problem(path, format!("{error}").trim_end()))?;
        Ok(Self { path: path.into(), document })
    }

    pub fn entries(&self) -> Result<Vec<Entry>, UserError> {
        if let Some((name, _)) = self.document.iter().find(|(name, item)| *name != LIST || !item.is_array_of_tables()) {
            return Err(problem(&self.path, &format!("`{name}` is not a [[{LIST}]] table")));
        }
        let tables = self.document.get(LIST).and_then(Item::as_array_of_tables).into_iter().flatten();
        (1..)
            .zip(tables)
            .map(|(nth, table)| entry(table).map_err(|what| problem(&self.path, &format!("entry {nth} {what}"))))
            .collect()
    }

    /// Takes `test` out, and puts `replacement` in if there is one.
    pub fn set(mut self, test: &str, replacement: Option<&Entry>) -> Result<(), UserError> {
        let is_new = self.document.is_empty() && self.document.to_string().trim().is_empty();
        let list = self.document.entry(LIST).or_insert(ArrayOfTables::new().into());
        let mut heading = String::from(if is_new { HEADING } else { "" });
        if let Some(list) = list.as_array_of_tables_mut() {
            let is_other = |table: &Table| entry(table).is_ok_and(|old| key(&old.test) != key(test));
            let mut replacement = replacement.map(table);
            if let Some((place, old)) = list.iter().enumerate().find(|(_, table)| !is_other(table)) {
                // The comments above an entry belong to it, but those at the top belong to the file.
                let comments = old.decor().prefix().and_then(|prefix| prefix.as_str()).unwrap_or_default();
                match &mut replacement {
                    _ if place == 0 => heading = comments.into(),
                    Some(new) => new.decor_mut().set_prefix(comments),
                    None => {}
                }
            }
            list.retain(is_other);
            list.extend(replacement);
        }
        let text = heading + self.document.to_string().trim_start_matches('\n');
        flakelab_common::files::write_atomically(&self.path, text.as_bytes()).map_err(|error| {
            UserError::new(format!("cannot write {}: {error}", self.path.display()), "Check its folder's permissions.")
        })
    }
}

fn problem(path: &Path, what: &str) -> UserError {
    UserError::new(
        format!("{}: {what}", path.display()),
        format!("Each entry is a [[{LIST}]] table with the keys {}.", KEYS.join(", ")),
    )
}

fn entry(table: &Table) -> Result<Entry, String> {
    if let Some((name, _)) = table.iter().find(|(name, _)| !KEYS.contains(&name.to_lowercase().as_str())) {
        return Err(format!("has the unknown key `{name}`"));
    }
    let text = |wanted: &str| {
        let value = table.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted))?.1.as_value()?;
        Some(value.as_str().map_or_else(|| value.clone().decorated("", "").to_string(), |text| text.trim().into()))
    };
    let date = |name| {
        text(name)
            .map(|date| date.parse().map_err(|_| format!("has `{date}` as `{name}`, which should be like 2027-01-31")))
            .transpose()
    };
    Ok(Entry {
        test: text("test").filter(|test| !test.is_empty()).ok_or("names no test")?,
        reason: text("reason").unwrap_or_default(),
        link: text("link"),
        author: text("author"),
        added: date("added")?,
        expires: date("expires")?,
    })
}

fn table(entry: &Entry) -> Table {
    let texts = [Some(&entry.test), Some(&entry.reason), entry.link.as_ref(), entry.author.as_ref()]
        .map(|text| text.map(toml_edit::value));
    let dates = [entry.added, entry.expires]
        .map(|date| date.and_then(|date| date.to_string().parse::<toml_edit::Datetime>().ok()).map(toml_edit::value));
    KEYS.into_iter().zip(texts.into_iter().chain(dates)).filter_map(|(name, value)| Some((name, value?))).collect()
}
