//! Which parts are judged: the latest, and the few older ones that show where a long regression began.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use roaring::RoaringBitmap;

use super::database::{Database, Row, values};
use super::packed;
use crate::ledger::{self, Origin, Part};

const LATEST: u32 = 10_000;
const COLUMNS: &str = "SELECT id, run, context, passed, skipped, failed FROM parts WHERE project = $1";

pub fn parts(database: &mut Database, project: &str) -> Result<Vec<Part>> {
    let mut parts = page(database, project, (i64::MAX, 0))?;
    if parts.len() == LATEST as usize {
        for id in beginnings(database, project, &parts)? {
            parts.push(part(&database.query(&format!("{COLUMNS} AND id = $2"), &values![project, id])?[0])?);
        }
    }
    Ok(parts)
}

/// The parts before this time and id, the latest first.
fn page(database: &mut Database, project: &str, (at, id): (i64, i64)) -> Result<Vec<Part>> {
    let sql = format!("{COLUMNS} AND (at, id) < ($2, $3) ORDER BY at DESC, id DESC LIMIT $4");
    database.query(&sql, &values![project, at, id, LATEST])?.iter().map(part).collect()
}

fn part(row: &Row) -> Result<Part> {
    let Origin { context, errors } = row.json(2)?;
    Ok(Part {
        id: row.integer(0)?,
        run: row.integer(1)?,
        first_try: row.integer(0)?,
        context,
        errors,
        passed: packed::unpack_set(row.bytes(3)?)?,
        skipped: packed::unpack_set(row.bytes(4)?)?,
        failed: packed::unpack_failed(row.bytes(5)?),
        ..Part::default()
    })
}

/// For each test that fails on the main branch throughout `latest`: its last pass, and its first failure after that.
fn beginnings(database: &mut Database, project: &str, latest: &[Part]) -> Result<HashSet<i64>> {
    let trunk = ledger::trunk(latest);
    let is_on_line = |part: &&Part| [&trunk, ""].contains(&&*part.context.branch) && part.speaks_for_its_commit();
    let mut open = HashMap::<_, RoaringBitmap>::new();
    for part in latest.iter().filter(is_on_line) {
        open.entry(part.context.environment.as_str()).or_default().extend(part.broken());
    }
    for part in latest.iter().filter(is_on_line) {
        open.entry(&part.context.environment).and_modify(|tests| *tests -= &part.passed);
    }

    let place = |part: &Part| (part.context.at.as_millisecond(), part.id);
    let (mut found, mut first_failures, mut before) = (HashSet::new(), HashMap::new(), latest.last().map(place));
    while let Some(end) = before.filter(|_| open.values().any(|tests| !tests.is_empty())) {
        let older = page(database, project, end)?;
        for part in older.iter().filter(is_on_line) {
            let Some((&environment, tests)) = open.get_key_value(part.context.environment.as_str()) else { continue };
            first_failures
                .extend(part.broken().filter(|&it| tests.contains(it)).map(|it| ((environment, it), part.id)));
            for test in tests & &part.passed {
                found.extend(first_failures.remove(&(environment, test)).into_iter().chain([part.id]));
            }
            open.entry(environment).and_modify(|tests| *tests -= &part.passed);
        }
        before = older.last().map(place);
    }
    Ok(found)
}
