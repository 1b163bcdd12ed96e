//! Reading runs back.

use std::collections::HashMap;

use anyhow::Result;
use flakelab_reports::Attempt;
use jiff::Timestamp;

use super::database::{Database, Row, Value, values};
use super::{Store, packed, window};
use crate::Commit;
use crate::ledger::Ledger;
use crate::views::Diagnosis;

impl Store {
    pub fn projects(&self) -> Result<Vec<String>> {
        self.query("SELECT project FROM projects ORDER BY project", &[])?
            .iter()
            .map(|row| row.text(0).map(String::from))
            .collect()
    }

    /// Another number after each change, and 0 before the first.
    pub fn revision(&self, project: &str) -> Result<i64> {
        self.with(|database| revision(database, project))
    }

    pub(crate) fn ledger(&self, project: &str) -> Result<Ledger> {
        let commit = |row: &Row| {
            let parents = row.text(1)?.split_whitespace().map(String::from).collect();
            Ok(Commit { id: row.text(0)?.into(), parents, at: Timestamp::from_millisecond(row.integer(2)?)? })
        };
        let read = |database: &mut Database| {
            let commits =
                database.query("SELECT id, parents, at FROM commits WHERE project = $1", &values![project])?;
            let commits = commits.iter().map(commit).collect::<Result<_>>()?;
            let diagnoses = open_diagnoses(database, project)?.into_iter();
            let diagnosed = diagnoses.filter_map(|(test, diagnosis)| Some((test, diagnosis.in_brief()?))).collect();
            let owners = database.query("SELECT test, owners FROM owners WHERE project = $1", &values![project])?;
            let owners = owners.iter().map(|row| Ok((row.integer(0)? as u32, row.json(1)?))).collect::<Result<_>>()?;
            let ledger = Ledger::new(names(database, project)?, window::parts(database, project)?, commits);
            Ok(Ledger { diagnosed, owners, ..ledger })
        };
        self.with(|database| database.read(read))
    }

    pub(crate) fn open_diagnoses(&self, project: &str) -> Result<Vec<Diagnosis>> {
        Ok(self.with(|database| open_diagnoses(database, project))?.into_iter().map(|(_, it)| it).collect())
    }

    /// For each of `parts`: its tests in running order, with their durations.
    pub(crate) fn timings(&self, project: &str, parts: &[i64]) -> Result<HashMap<i64, Vec<(u32, u32)>>> {
        let rows =
            self.among("SELECT part, timings FROM timings WHERE project = $1 AND part", values![project], parts)?;
        rows.iter().map(|row| Ok((row.integer(0)?, packed::unpack_timings(row.bytes(1)?).collect()))).collect()
    }

    /// By part: the attempts of one test.
    pub(crate) fn attempts_of_test(
        &self,
        project: &str,
        test: u32,
        parts: &[i64],
    ) -> Result<HashMap<i64, Vec<Attempt>>> {
        let rows = self.among(
            "SELECT part, attempts FROM attempts WHERE project = $1 AND test = $2 AND part",
            values![project, test],
            parts,
        )?;
        rows.iter().map(|row| Ok((row.integer(0)?, row.json(1)?))).collect()
    }

    /// By test: the attempts in one part.
    pub(crate) fn attempts_in_part(
        &self,
        project: &str,
        part: i64,
        tests: &[i64],
    ) -> Result<HashMap<i64, Vec<Attempt>>> {
        let rows = self.among(
            "SELECT test, attempts FROM attempts WHERE project = $1 AND part = $2 AND test",
            values![project, part],
            tests,
        )?;
        rows.iter().map(|row| Ok((row.integer(0)?, row.json(1)?))).collect()
    }

    pub(crate) fn diagnoses(&self, project: &str, test: u32) -> Result<Vec<Diagnosis>> {
        let sql = "SELECT diagnosis FROM diagnoses WHERE project = $1 AND test = $2 ORDER BY command";
        self.query(sql, &values![project, test])?.iter().map(|row| row.json(0)).collect()
    }

    /// Ends a query with `IN` and a list of numbers.
    fn among(&self, sql: &str, parameters: Vec<Value>, numbers: &[i64]) -> Result<Vec<Row>> {
        let list = numbers.iter().map(i64::to_string).collect::<Vec<_>>().join(",");
        if numbers.is_empty() { Ok(Vec::new()) } else { self.query(&format!("{sql} IN ({list})"), &parameters) }
    }
}

pub(super) fn revision(database: &mut Database, project: &str) -> Result<i64> {
    let rows = database.query("SELECT revision FROM projects WHERE project = $1", &values![project])?;
    rows.first().map_or(Ok(0), |row| row.integer(0))
}

/// Each with the number of its test. A hunt's comes after that of `stress`.
fn open_diagnoses(database: &mut Database, project: &str) -> Result<Vec<(u32, Diagnosis)>> {
    let sql = "SELECT test, diagnosis FROM diagnoses WHERE project = $1 ORDER BY test, command DESC";
    let rows = database.query(sql, &values![project])?;
    let mut all: Vec<(_, Diagnosis)> =
        rows.iter().map(|row| Ok((row.integer(0)? as u32, row.json(1)?))).collect::<Result<_>>()?;
    all.retain(|(_, diagnosis)| diagnosis.cleared.is_none());
    Ok(all)
}

/// By number.
pub(super) fn names(database: &mut Database, project: &str) -> Result<Vec<String>> {
    let rows = database.query("SELECT name FROM tests WHERE project = $1 ORDER BY number", &values![project])?;
    rows.iter().map(|row| row.text(0).map(String::from)).collect()
}
