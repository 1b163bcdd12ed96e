//! tests.csv and baseline.json, in the forms that Tailscale's deflake reads and writes.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use crate::Status;
use flakelab_common::UserError;
use flakelab_common::files::write_atomically;
use flakelab_secrets::{Kind, masked};
use serde::{Deserialize, Serialize};

use flakelab_common::files::cannot_write;
use flakelab_common::files::read_text;

const GIVE_ANOTHER: &str = "Give a file that an earlier run wrote.";
const COLUMNS: [&str; 5] = ["package", "test", "baseline_ms", "pass_count", "status"];
/// A spreadsheet takes a cell that starts with one of these for a formula, unless an apostrophe comes first.
const FORMULA: [char; 7] = ['=', '+', '-', '@', '\t', '\r', '\''];

#[derive(Clone, Default)]
pub struct Table {
    pub rows: Vec<Row>,
    /// Columns that the user added.
    notes: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Row {
    pub package: String,
    pub test: String,
    pub baseline_ms: f64,
    pub pass_count: u32,
    pub status: Status,
    /// Known only in the run that timed it.
    #[serde(skip)]
    pub passed_timing: bool,
    #[serde(skip)]
    notes: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Timed {
    package: String,
    test: String,
    #[serde(rename = "BaselineMS")]
    baseline_ms: f64,
    #[serde(default)]
    pass_count: u32,
    #[serde(default)]
    status: String,
}

impl Row {
    pub fn pending(package: &str, test: &str, baseline_ms: f64) -> Self {
        Self {
            package: package.into(),
            test: test.into(),
            baseline_ms,
            pass_count: 0,
            status: Status::Pending,
            passed_timing: false,
            notes: Vec::new(),
        }
    }

    pub fn id(&self) -> String {
        format!("{}::{}", self.package, self.test)
    }

    pub fn baseline(&self) -> Duration {
        Duration::from_secs_f64(self.baseline_ms.clamp(0.0, 1e9) / 1000.0)
    }
}

impl Table {
    pub fn of(rows: Vec<Row>) -> Self {
        Self { rows, notes: Vec::new() }
    }

    pub fn read_csv(path: &Path) -> Result<Self, UserError> {
        let problem = |what: String| {
            UserError::new(
                format!("{}: {what}", path.display()),
                format!("It needs the columns {}.", COLUMNS.join(", ")),
            )
        };
        let text = read_text(path, GIVE_ANOTHER)?;
        let records = |delimiter: u8| {
            let mut builder = csv::ReaderBuilder::new();
            builder.has_headers(false).flexible(true).delimiter(delimiter).from_reader(text.as_bytes()).into_records()
        };
        let column = |header: &csv::StringRecord, name| {
            header.iter().position(|cell| cell.trim().to_lowercase().replace([' ', '-'], "_") == name)
        };
        // The header shows which separator it has, and how many lines of title come before it.
        let header = [b',', b';', b'\t', b'|'].into_iter().find_map(|delimiter| {
            let mut records = records(delimiter);
            let header =
                records.by_ref().flatten().find(|record| COLUMNS.iter().all(|&name| column(record, name).is_some()))?;
            Some((header, records))
        });
        let (header, records) = header.ok_or_else(|| problem("there is no header row".into()))?;
        let places = COLUMNS.map(|name| column(&header, name).unwrap_or_default());
        let notes = |record: &csv::StringRecord| -> Vec<String> {
            let added = (0..header.len()).filter(|place| !places.contains(place) && !header[*place].trim().is_empty());
            added.map(|place| unguarded(record.get(place).unwrap_or_default()).into()).collect()
        };

        let mut rows = Vec::new();
        for record in records {
            let record = record.map_err(|error| problem(error.to_string()))?;
            let [package, test, baseline, passes, status] =
                places.map(|place| record.get(place).unwrap_or_default().trim());
            if record.iter().all(|cell| cell.trim().is_empty()) || record.iter().eq(header.iter()) {
                continue;
            }
            let line = record.position().map_or(0, csv::Position::line);
            let bad = |column: &str, cell: &str| problem(format!("line {line} has `{cell}` as its {column}"));
            if package.is_empty() || test.is_empty() {
                return Err(problem(format!("line {line} names no package or no test")));
            }
            rows.push(Row {
                package: unguarded(package).into(),
                test: masked(unguarded(test), Kind::Id),
                baseline_ms: number(baseline).ok_or_else(|| bad("baseline_ms", baseline))?,
                pass_count: number(passes)
                    .filter(|count| count.fract() == 0.0)
                    .ok_or_else(|| bad("pass_count", passes))? as u32,
                status: status.replace([' ', '_'], "-").parse().map_err(|_| bad("status", status))?,
                passed_timing: false,
                notes: notes(&record),
            });
        }
        Ok(Self { rows, notes: notes(&header) })
    }

    /// This table with `rows` in place of its own for the same tests, and the others after them.
    pub fn with(&self, rows: &[Row]) -> Self {
        let mut table = self.clone();
        let places: HashMap<_, _> = self.rows.iter().enumerate().map(|(place, row)| (row.id(), place)).collect();
        for row in rows {
            match places.get(&row.id()) {
                Some(&place) => table.rows[place] = Row { notes: self.rows[place].notes.clone(), ..row.clone() },
                None => table.rows.push(row.clone()),
            }
        }
        table
    }

    pub fn check_replaceable(path: &Path) -> Result<(), UserError> {
        if path.metadata().is_ok_and(|file| file.len() > 0) && Self::read_csv(path).is_err() {
            let cause = format!("{} holds something other than results", path.display());
            return Err(UserError::new(cause, "Give another --output."));
        }
        Ok(())
    }

    pub fn write_csv(&self, path: &Path) -> Result<(), UserError> {
        let write = || {
            let mut writer = csv::WriterBuilder::new().flexible(true).from_writer(Vec::new());
            writer.write_record(COLUMNS.into_iter().chain(self.notes.iter().map(String::as_str)).map(guarded))?;
            for row in &self.rows {
                let numbers = [format!("{:.2}", row.baseline_ms), row.pass_count.to_string(), row.status.to_string()];
                writer.write_record(
                    [&row.package, &row.test].into_iter().chain(&numbers).chain(&row.notes).map(|cell| guarded(cell)),
                )?;
            }
            write_atomically(path, &writer.into_inner().map_err(csv::IntoInnerError::into_error)?)
        };
        write().map_err(|error| cannot_write(path, &error))
    }

    pub fn read_baseline(path: &Path) -> Result<Self, UserError> {
        let timed: Vec<Timed> = serde_json::from_str(&read_text(path, GIVE_ANOTHER)?).map_err(|error| {
            UserError::new(format!("{}: {error}", path.display()), "Give the baseline.json that an earlier run wrote.")
        })?;
        Ok(Self::of(
            timed.iter().map(|it| Row::pending(&it.package, &masked(&it.test, Kind::Id), it.baseline_ms)).collect(),
        ))
    }

    pub fn write_baseline(&self, path: &Path) -> Result<(), UserError> {
        let timed = |row: &Row| Timed {
            package: row.package.clone(),
            test: row.test.clone(),
            baseline_ms: row.baseline_ms,
            pass_count: 0,
            status: Status::Pending.to_string(),
        };
        let json =
            serde_json::to_vec_pretty(&self.rows.iter().map(timed).collect::<Vec<_>>()).map_err(std::io::Error::from);
        json.and_then(|json| write_atomically(path, &json)).map_err(|error| cannot_write(path, &error))
    }
}

fn guarded(cell: &str) -> String {
    if cell.starts_with(FORMULA) { format!("'{cell}") } else { cell.into() }
}

fn unguarded(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| rest.starts_with(FORMULA)).unwrap_or(cell)
}

/// flakelab and deflake write at most two decimals, so a separator with three digits after it groups thousands.
fn number(cell: &str) -> Option<f64> {
    let cell: String = cell.chars().filter(|c| !c.is_whitespace() && !"'’".contains(*c)).collect();
    if cell.contains(['e', 'E']) {
        return cell.replace(',', ".").parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0);
    }
    let is_grouping = |whole: &str, rest: &str| {
        rest.len() == 3 && (1..=3).contains(&whole.rsplit([',', '.']).next().map_or(0, str::len)) && whole != "0"
    };
    let (whole, fraction) =
        cell.rsplit_once([',', '.']).filter(|(whole, rest)| !is_grouping(whole, rest)).unwrap_or((&cell, ""));
    format!("0{}.{fraction}0", whole.replace([',', '.'], "")).parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_read_as_spreadsheets_write_them() {
        for (cell, expected) in [
            ("12.50", 12.5),
            ("12,5", 12.5),
            ("1,234.50", 1234.5),
            ("1.234,50", 1234.5),
            ("1 000", 1000.0),
            ("1,000", 1000.0),
            ("0.125", 0.125),
            ("1.2E+3", 1200.0),
            ("", 0.0),
        ] {
            assert_eq!(number(cell), Some(expected), "{cell}");
        }
        assert_eq!([number("-1"), number("n/a")], [None, None]);
    }

    #[test]
    fn names_survive_a_round_trip_without_becoming_formulas() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("tests.csv");
        let names = ["=cmd|' /C calc'!A0", "'quoted", "a,\"b\"", "-k"];
        Table::of(names.map(|name| Row::pending("p", name, 1.0)).into()).write_csv(&path).unwrap();
        assert!(std::fs::read_to_string(&path).unwrap().contains("p,'=cmd"));
        assert_eq!(Table::read_csv(&path).unwrap().rows.iter().map(|row| row.test.as_str()).collect::<Vec<_>>(), names);
    }

    #[test]
    fn a_file_from_a_spreadsheet_keeps_its_added_column() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("tests.csv");
        std::fs::write(&path, "\u{feff}My tests;;\r\n\r\nStatus;Test;Package;Baseline ms;Pass count;Owner\r\nPASS;TestA;p;1,50;20;kim\r\n;;;;;\r\n").unwrap();
        Table::read_csv(&path).unwrap().write_csv(&path).unwrap();
        assert_eq!(
            std::fs::read_to_string(&path).unwrap(),
            "package,test,baseline_ms,pass_count,status,Owner\np,TestA,1.50,20,pass,kim\n"
        );
    }
}
