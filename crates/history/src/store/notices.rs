//! What the webhook has been told, so that several servers tell it once.

use std::collections::HashMap;

use anyhow::Result;
use jiff::Timestamp;

use super::database::{Database, values};
use super::{Store, read};

const DELIVERED: i64 = 0;

impl Store {
    /// Makes `current` the notices that stand, and returns those that the caller is to send. If it has not confirmed
    /// them by `until`, they are handed out again. None are if the project has changed since `revision`: `current` may
    /// then lack what another server has just sent.
    pub fn claim_notices(
        &self,
        project: &str,
        revision: i64,
        current: &[&str],
        until: Timestamp,
    ) -> Result<Vec<String>> {
        let claim = |database: &mut Database| {
            if read::revision(database, project)? != revision {
                return Ok(Vec::new());
            }
            let rows =
                database.query("SELECT notice, held_until FROM notices WHERE project = $1", &values![project])?;
            let mut before: HashMap<_, _> =
                rows.iter().map(|row| Ok((row.text(0)?, row.integer(1)?))).collect::<Result<_>>()?;
            let is_taken = |held_until| held_until == DELIVERED || held_until > Timestamp::now().as_millisecond();
            let due: Vec<_> = current.iter().filter(|&&it| !before.remove(it).is_some_and(is_taken)).collect();
            for &ended in before.keys() {
                database.query("DELETE FROM notices WHERE project = $1 AND notice = $2", &values![project, ended])?;
            }
            due.iter().try_for_each(|notice| hold(database, project, notice, until.as_millisecond()))?;
            Ok(due.into_iter().map(|notice| notice.to_string()).collect())
        };
        self.with(|database| database.write(claim))
    }

    pub fn confirm_notices(&self, project: &str, notices: &[String]) -> Result<()> {
        let confirm =
            |database: &mut Database| notices.iter().try_for_each(|it| hold(database, project, it, DELIVERED));
        self.with(|database| database.write(confirm))
    }
}

fn hold(database: &mut Database, project: &str, notice: &str, until: i64) -> Result<()> {
    let sql = "INSERT INTO notices VALUES ($1, $2, $3) ON CONFLICT (project, notice) DO UPDATE SET held_until = $3";
    database.query(sql, &values![project, notice, until]).map(drop)
}
