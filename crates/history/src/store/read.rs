//! Reading runs back.

use std::collections::HashMap;

use anyhow::Result;
use flakelab_reports::Attempt;
use jiff::Timestamp;

use super::database::{Database, Row, Value, values};
use super::{Store, packed};
use crate::Commit;
use crate::ledger::{Ledger, Part};
use crate::views::Diagnosis;

/// Older parts stay stored, but are not judged.
const MOST_PARTS: u32 = 10_000;

impl Store {
    pub fn projects(&self) -> Result<Vec<String>> {
        self.query("SELECT project FROM projects ORDER BY project", &[])?
            .iter()
            .map(|row| row.text(0).map(String::from))
            .collect()
    }

    pub(crate) fn revision(&self, project: &str) -> Result<i64> {
        self.query("SELECT revision FROM projects WHERE project = $1", &values![project])?
            .first()
            .map_or(Ok(0), |row| row.integer(0))
    }

    pub(crate) fn ledger(&self, project: &str) -> Result<Ledger> {
        let part = |row: &Row| {
            let (passed, skipped) = (packed::unpack_set(row.bytes(3)?)?, packed::unpack_set(row.bytes(4)?)?);
            Ok(Part::new(
                row.integer(0)?,
                row.integer(1)?,
                row.json(2)?,
                passed,
                skipped,
                packed::unpack_failed(row.bytes(5)?),
            ))
        };
        let commit = |row: &Row| {
            let parents = row.text(1)?.split_whitespace().map(String::from).collect();
            Ok(Commit { id: row.text(0)?.into(), parents, at: Timestamp::from_millisecond(row.integer(2)?)? })
        };
        self.with(|database| {
            database.read(|database| {
                let sql = "SELECT id, run, context, passed, skipped, failed FROM parts WHERE project = $1 ORDER BY at DESC, id DESC LIMIT $2";
                let parts = database.query(sql, &values![project, MOST_PARTS])?.iter().map(part).collect::<Result<_>>()?;
                let commits = database.query("SELECT id, parents, at FROM commits WHERE project = $1", &values![project])?;
                Ok(Ledger::new(names(database, project)?, parts, commits.iter().map(commit).collect::<Result<_>>()?))
            })
        })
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

/// By number.
pub(super) fn names(database: &mut Database, project: &str) -> Result<Vec<String>> {
    let rows = database.query("SELECT name FROM tests WHERE project = $1 ORDER BY number", &values![project])?;
    rows.iter().map(|row| row.text(0).map(String::from)).collect()
}
