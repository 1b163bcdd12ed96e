//! One module for each format. [`parse`] tells them apart.

pub mod go;
mod jest;
mod junit;
mod playwright;
mod xml;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::Report;

/// Each takes close to 1 kB of memory until it is stored, however short it is in the file.
const MOST_RESULTS: usize = 500_000;

#[derive(Debug, thiserror::Error)]
#[error("line {line}, column {column}: {problem}")]
pub struct Malformed {
    pub line: usize,
    pub column: usize,
    pub problem: String,
}

impl Malformed {
    fn at(text: &str, offset: usize, problem: impl ToString) -> Self {
        let before = &text[..text.floor_char_boundary(offset)];
        let column = before.rsplit('\n').next().map_or(0, |line| line.chars().count());
        Self { line: before.matches('\n').count() + 1, column: column + 1, problem: problem.to_string() }
    }
}

impl From<serde_json::Error> for Malformed {
    fn from(error: serde_json::Error) -> Self {
        let problem = error.to_string();
        let problem = problem.rsplit_once(" at line ").map_or(problem.as_str(), |(problem, _)| problem);
        let problem = if error.is_eof() { "the report ends in the middle" } else { problem };
        Self { line: error.line(), column: error.column(), problem: problem.into() }
    }
}

/// The keys that tell the JSON formats apart.
#[derive(Deserialize)]
struct Keys {
    #[serde(rename = "testResults")]
    jest: Option<IgnoredAny>,
    #[serde(rename = "suites")]
    playwright: Option<IgnoredAny>,
}

pub fn parse(bytes: &[u8]) -> Result<Report, Malformed> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let start = text.trim_start();
    let mut report = if start.starts_with('<') {
        check_size(&text, "<testcase")?;
        junit::parse(&text)?
    } else if text.lines().find(|line| line.trim_start().starts_with('{')).is_some_and(go::is_event) {
        check_size(&text, "\"run\"")?;
        go::parse(&text)?
    } else if start.starts_with('{') {
        check_size(&text, "\"duration\"")?;
        match serde_json::from_str(&text)? {
            Keys { jest: Some(_), .. } => jest::parse(&text)?,
            Keys { playwright: Some(_), .. } => playwright::parse(&text)?,
            _ => return Err(Malformed::at(&text, 0, "this JSON is not from Playwright, Vitest, Jest or go test")),
        }
    } else {
        let problem = if start.is_empty() { "the report is empty" } else { "it does not start as a test report does" };
        return Err(Malformed::at(&text, text.len() - start.len(), problem));
    };
    report.number_namesakes();
    Ok(report)
}

/// `mark` is what the format writes once for each result.
fn check_size(text: &str, mark: &str) -> Result<(), Malformed> {
    let problem = format!("it has more than {MOST_RESULTS} results, so it has to be split into several reports");
    let excess = memchr::memmem::find_iter(text.as_bytes(), mark).nth(MOST_RESULTS);
    excess.map_or(Ok(()), |offset| Err(Malformed::at(text, offset, problem)))
}

/// How many attempts a test's errors come from. An attempt can have several, but a retry fails at the same place.
fn attempts_behind<'a>(errors: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let place =
        |error: &'a str| error.lines().map(str::trim).find(|line| line.starts_with("at ") || line.starts_with('❯'));
    let mut errors = errors.into_iter();
    let first = errors.next();
    first
        .into_iter()
        .chain(errors.filter(|&error| place(error).is_some() && place(error) == first.and_then(place)))
        .collect()
}
