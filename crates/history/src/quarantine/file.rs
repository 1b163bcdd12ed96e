//! The quarantine as a file that people edit too. A change touches only the lines of its own entry.

use std::ops::Range;
use std::path::{Path, PathBuf};

use flakelab_common::UserError;
use flakelab_common::files::{cannot_write, write_atomically};
use toml_edit::{Document, Item, Table, Value};

use super::Entry;

const HEADING: &str = "# These tests still run, but their failures do not fail `flakelab run`. Commit this file.";
const LIST: &str = "quarantine";
const KEYS: [&str; 6] = ["test", "reason", "link", "author", "added", "expires"];
const BOM: &str = "\u{feff}";

pub struct File {
    path: PathBuf,
    has_bom: bool,
    document: Document<String>,
    /// One for each table. A merge may have left a test there twice.
    pub entries: Vec<Entry>,
}

/// A range of the text, and what to put there.
type Edit = (Range<usize>, String);

impl File {
    pub fn read(path: &Path) -> Result<Self, UserError> {
        let bytes = match std::fs::read(path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Vec::new(),
            other => other.map_err(|error| problem(path, &error.to_string()))?,
        };
        let document = Document::parse(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
            .map_err(|error| problem(path, error.to_string().trim_end()))?;
        if let Some((name, _)) = document.iter().find(|(name, item)| *name != LIST || !item.is_array_of_tables()) {
            return Err(problem(path, &format!("`{name}` is not a [[{LIST}]] table")));
        }
        let read = |(nth, table)| entry(table).map_err(|what| problem(path, &format!("entry {nth} {what}")));
        let entries = (1..).zip(tables(&document)).map(read).collect::<Result<_, _>>()?;
        Ok(Self { path: path.into(), has_bom: bytes.starts_with(BOM.as_bytes()), document, entries })
    }

    /// Makes `new` the only entry for `test`.
    pub fn set(&self, test: &str, mut new: Option<&Entry>) -> Result<(), UserError> {
        let mut edits = Vec::new();
        for (table, old) in tables(&self.document).zip(&self.entries).filter(|(_, old)| old.names(test)) {
            edits.extend(new.take().map_or_else(|| self.removal(table), |new| self.change(table, old, new)));
        }
        let mut text = self.document.raw().to_owned();
        edits.sort_by_key(|(range, _)| range.start);
        edits.into_iter().rev().for_each(|(range, replacement)| text.replace_range(range, &replacement));
        if let Some(new) = new {
            let before = Some(text.trim_end()).filter(|text| !text.is_empty()).unwrap_or(HEADING);
            let keys =
                KEYS.into_iter().zip(values(new)).filter_map(|(name, value)| Some(format!("{name} = {}", value?)));
            let lines: Vec<_> = [before.into(), String::new(), format!("[[{LIST}]]")].into_iter().chain(keys).collect();
            text = lines.join(self.line_end()) + self.line_end();
        }
        let text = if self.has_bom { format!("{BOM}{text}") } else { text };
        write_atomically(&self.path, text.as_bytes()).map_err(|error| cannot_write(&self.path, &error))
    }

    /// Comments on lines of their own stay, since one may be a heading, or another entry.
    fn removal(&self, table: &Table) -> Vec<Edit> {
        let start = table.span().unwrap_or_default().start;
        let keys = table.iter().filter_map(|(name, _)| self.lines_of(table, name));
        let mut lines: Vec<_> = std::iter::once(self.whole_lines(start..start)).chain(keys).collect();
        let before = self.document.raw()[..lines[0].start].trim_end_matches([' ', '\t']);
        if before.ends_with(&self.line_end().repeat(2)) {
            lines[0].start = before.len() - self.line_end().len();
        }
        lines.into_iter().map(|lines| (lines, String::new())).collect()
    }

    fn change(&self, table: &Table, old: &Entry, new: &Entry) -> Vec<Edit> {
        let last = table.iter().filter_map(|(name, _)| self.lines_of(table, name)).last().unwrap_or_default();
        let is_cut_short = !self.document.raw()[..last.end].ends_with('\n');
        let mut added = String::from(if is_cut_short { self.line_end() } else { "" });
        let mut edits = Vec::new();
        for ((wanted, _), new) in
            KEYS.into_iter().zip(values(old)).zip(values(new)).filter(|((_, old), new)| old != new)
        {
            match (table.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted)), new) {
                (Some((_, item)), Some(new)) => edits.extend(item.span().map(|span| (span, new))),
                (Some((name, _)), None) => edits.extend(self.lines_of(table, name).map(|lines| (lines, String::new()))),
                (None, Some(new)) => added += &format!("{wanted} = {new}{}", self.line_end()),
                (None, None) => {}
            }
        }
        edits.push((last.end..last.end, added));
        edits
    }

    fn lines_of(&self, table: &Table, name: &str) -> Option<Range<usize>> {
        let (key, item) = table.get_key_value(name)?;
        Some(self.whole_lines(key.span()?.start..item.span()?.end))
    }

    fn whole_lines(&self, range: Range<usize>) -> Range<usize> {
        let text = self.document.raw();
        let start = text[..range.start].rfind('\n').map_or(0, |newline| newline + 1);
        start..text[range.end..].find('\n').map_or(text.len(), |newline| range.end + newline + 1)
    }

    fn line_end(&self) -> &'static str {
        if self.document.raw().contains("\r\n") { "\r\n" } else { "\n" }
    }
}

fn tables(document: &Document<String>) -> impl Iterator<Item = &Table> {
    document.get(LIST).and_then(Item::as_array_of_tables).into_iter().flatten()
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

/// As TOML, in the order of the keys.
fn values(entry: &Entry) -> impl Iterator<Item = Option<String>> {
    let texts = [Some(&entry.test), Some(&entry.reason), entry.link.as_ref(), entry.author.as_ref()];
    let dates = [entry.added, entry.expires].map(|date| date.map(|date| date.to_string()));
    texts.map(|text| text.map(|text| Value::from(text).to_string())).into_iter().chain(dates)
}
