//! Only ever added to: a store opens in every later release.

use std::collections::HashMap;

use anyhow::Result;
use flakelab_common::UserError;
use flakelab_reports::Attempt;

use super::database::{Database, values};
use super::{packed, write};
use crate::signature;

/// What SQL alone cannot do.
type Conversion = fn(&mut Database) -> Result<()>;

const MIGRATIONS: [(&str, Conversion); 2] = [
    (include_str!("../../migrations/001.sql"), |_| Ok(())),
    (include_str!("../../migrations/002.sql"), add_signatures),
];

pub fn version(database: &mut Database) -> Result<usize> {
    Ok(database.query("SELECT COUNT(*) FROM flakelab_migrations", &[])?[0].integer(0)? as usize)
}

pub fn apply(database: &mut Database) -> Result<()> {
    if version(database).is_ok_and(|version| version == MIGRATIONS.len()) {
        return Ok(());
    }
    database.write(|database| {
        database.script("CREATE TABLE IF NOT EXISTS flakelab_migrations (version BIGINT PRIMARY KEY)")?;
        let done = version(database)?;
        if done > MIGRATIONS.len() {
            return Err(UserError::new("this history was written by a newer flakelab", "Upgrade flakelab.").into());
        }
        for (version, (sql, convert)) in (1_u32..).zip(MIGRATIONS).skip(done) {
            database.script(sql)?;
            convert(database)?;
            database.insert("flakelab_migrations", vec![values![version]])?;
        }
        Ok(())
    })
}

fn add_signatures(database: &mut Database) -> Result<()> {
    for project in database.query("SELECT project FROM projects", &[])? {
        let (project, mut signatures) = (project.text(0)?, HashMap::new());
        for test in database.query("SELECT DISTINCT test FROM attempts WHERE project = $1", &values![project])? {
            let (test, sql) =
                (test.integer(0)?, "SELECT part, attempts FROM attempts WHERE project = $1 AND test = $2");
            for row in database.query(sql, &values![project, test])? {
                signatures.insert((row.integer(0)?, test), signature::of_attempts(&row.json::<Vec<Attempt>>(1)?));
            }
        }
        let sql = "SELECT id, failed FROM parts WHERE project = $1 AND LENGTH(failed) > 0";
        for row in database.query(sql, &values![project])? {
            let part = row.integer(0)?;
            let signed = packed::unpack::<5>(row.bytes(1)?).flat_map(|numbers| {
                numbers.into_iter().chain([signatures.get(&(part, numbers[0])).map_or(0, |&it| it.into())])
            });
            let sql = "UPDATE parts SET failed = $3 WHERE project = $1 AND id = $2";
            database.query(sql, &values![project, part, packed::pack(signed)])?;
        }
        write::revise(database, project, 0)?;
    }
    Ok(())
}
