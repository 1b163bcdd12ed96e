//! Removing old runs, and moving a history to another database.

use anyhow::Result;
use flakelab_common::UserError;
use jiff::Timestamp;

use super::Store;
use super::database::{Value, values};
use super::write::revise;

/// Each with a column of numbers by which it can be read a page at a time. The project is every table's first column.
const TABLES: [(&str, Option<&str>); 10] = [
    ("tests", Some("number")),
    ("parts", Some("id")),
    ("timings", Some("part")),
    ("attempts", Some("test")),
    ("commits", None),
    ("reports", None),
    ("diagnoses", None),
    ("owners", None),
    ("quarantine", None),
    ("projects", None),
];
const PAGE: i64 = 500;

impl Store {
    /// Removes the runs from before `cutoff`, and returns how many.
    pub fn prune(&self, project: &str, cutoff: Timestamp, is_dry_run: bool) -> Result<usize> {
        let old = values![project, cutoff.as_millisecond()];
        self.with(|database| {
            let runs = database.write(|database| {
                let runs = database.query("SELECT COUNT(DISTINCT run) FROM parts WHERE project = $1 AND at < $2", &old)?[0].integer(0)?;
                if runs > 0 && !is_dry_run {
                    for table in ["timings", "attempts"] {
                        let sql = format!("DELETE FROM {table} WHERE project = $1 AND part IN (SELECT id FROM parts WHERE project = $1 AND at < $2)");
                        database.query(&sql, &old)?;
                    }
                    for table in ["parts", "reports"] {
                        database.query(&format!("DELETE FROM {table} WHERE project = $1 AND at < $2"), &old)?;
                    }
                    revise(database, project, 0)?;
                }
                Ok(runs as usize)
            })?;
            if runs > 0 && !is_dry_run && database.is_sqlite() {
                database.script("VACUUM")?;
            }
            Ok(runs)
        })
    }

    /// Copies a project into `target` under the name `renamed`, whole or not at all. Returns how many runs it has.
    pub fn copy(&self, project: &str, target: &Self, renamed: &str) -> Result<usize> {
        self.with(|source| {
            source.read(|source| {
                target.with(|target| {
                    target.write(|target| {
                        if !target
                            .query("SELECT revision FROM projects WHERE project = $1", &values![renamed])?
                            .is_empty()
                        {
                            return Err(UserError::new(
                                format!("the target already has a project named {renamed}"),
                                "Give another name with --as.",
                            )
                            .into());
                        }
                        for (table, paged_by) in TABLES {
                            let (filter, pages) = match paged_by {
                                Some(column) => {
                                    let last = source.query(
                                        &format!("SELECT COALESCE(MAX({column}), 0) FROM {table} WHERE project = $1"),
                                        &values![project],
                                    )?;
                                    (
                                        format!("AND {column} >= $2 AND {column} < $2 + {PAGE}"),
                                        last[0].integer(0)? / PAGE,
                                    )
                                }
                                None => ("AND $2 = 0".into(), 0),
                            };
                            for page in 0..=pages {
                                let rows = source.query(
                                    &format!("SELECT * FROM {table} WHERE project = $1 {filter}"),
                                    &values![project, page * PAGE],
                                )?;
                                let renamed = |row: super::database::Row| {
                                    std::iter::once(Value::from(renamed)).chain(row.0.into_iter().skip(1)).collect()
                                };
                                target.insert(table, rows.into_iter().map(renamed).collect())?;
                            }
                        }
                        Ok(target
                            .query("SELECT COUNT(DISTINCT run) FROM parts WHERE project = $1", &values![renamed])?[0]
                            .integer(0)? as usize)
                    })
                })
            })
        })
    }
}
