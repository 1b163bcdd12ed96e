//! What only a shared store keeps: the quarantine, tokens, and what the webhook has been told.

use anyhow::Result;
use flakelab_reports::identity::key;
use jiff::Timestamp;
use serde::Serialize;
use strum::{Display, EnumString};

use super::Store;
use super::database::{Row, values};
use crate::quarantine::Entry;
use flakelab_common::digest;

/// Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Display, EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Scope {
    Read,
    Ingest,
    Admin,
}

#[derive(Clone, Debug, Serialize)]
pub struct Token {
    pub id: String,
    pub project: String,
    pub scope: Scope,
    pub name: String,
    pub created: Timestamp,
}

const LIVE_TOKENS: &str = "SELECT id, project, scope, name, at FROM tokens WHERE is_revoked = 0";

fn token(row: &Row) -> Result<Token> {
    let created = Timestamp::from_millisecond(row.integer(4)?)?;
    Ok(Token {
        id: row.text(0)?.into(),
        project: row.text(1)?.into(),
        scope: row.text(2)?.parse()?,
        name: row.text(3)?.into(),
        created,
    })
}

impl Store {
    pub fn quarantine(&self, project: &str) -> Result<Vec<Entry>> {
        self.query("SELECT entry FROM quarantine WHERE project = $1 ORDER BY test", &values![project])?
            .iter()
            .map(|row| row.json(0))
            .collect()
    }

    pub fn add_to_quarantine(&self, project: &str, entry: &Entry) -> Result<()> {
        let sql = "INSERT INTO quarantine VALUES ($1, $2, $3) ON CONFLICT (project, test) DO UPDATE SET entry = $3";
        self.query(sql, &values![project, key(&entry.test), serde_json::to_string(entry)?]).map(drop)
    }

    pub fn remove_from_quarantine(&self, project: &str, test: &str) -> Result<()> {
        self.query("DELETE FROM quarantine WHERE project = $1 AND test = $2", &values![project, key(test)]).map(drop)
    }

    /// Returns the secret, which is not stored. It is random enough that a plain hash protects it.
    pub fn create_token(&self, project: &str, scope: Scope, name: &str) -> Result<String> {
        let mut random = [0; 32];
        getrandom::fill(&mut random)?;
        let secret = format!("flk_{}{}", digest([&random[..16]]), digest([&random[16..]]));
        let row = values![
            project,
            &secret[..12],
            digest([&secret]),
            scope.to_string(),
            name,
            Timestamp::now().as_millisecond(),
            0_u32
        ];
        self.with(|database| database.insert("tokens", vec![row]))?;
        Ok(secret)
    }

    pub fn find_token(&self, secret: &str) -> Result<Option<Token>> {
        self.query(&format!("{LIVE_TOKENS} AND digest = $1"), &values![digest([secret])])?
            .first()
            .map(token)
            .transpose()
    }

    pub fn tokens(&self) -> Result<Vec<Token>> {
        self.query(&format!("{LIVE_TOKENS} ORDER BY project, at"), &[])?.iter().map(token).collect()
    }

    /// Revoked ones count, so that revoking the last token does not open the server.
    pub fn has_had_tokens(&self) -> Result<bool> {
        Ok(!self.query("SELECT id FROM tokens LIMIT 1", &[])?.is_empty())
    }

    /// Returns whether there was such a token.
    pub fn revoke_token(&self, id: &str) -> Result<bool> {
        Ok(!self
            .query("UPDATE tokens SET is_revoked = 1 WHERE id = $1 AND is_revoked = 0 RETURNING id", &values![id])?
            .is_empty())
    }

    /// Makes `current` the notices that stand, and returns those that did not stand before. Of several servers,
    /// only one gets each.
    pub fn claim_notices(&self, project: &str, current: &[String]) -> Result<Vec<String>> {
        self.with(|database| {
            database.write(|database| {
                let rows =
                    database.query("DELETE FROM notices WHERE project = $1 RETURNING notice", &values![project])?;
                let before = rows.iter().map(|row| row.text(0)).collect::<Result<std::collections::HashSet<_>>>()?;
                database.insert("notices", current.iter().map(|notice| values![project, notice.as_str()]).collect())?;
                Ok(current.iter().filter(|notice| !before.contains(notice.as_str())).cloned().collect())
            })
        })
    }

    /// For a notice that could not be delivered, so that it is tried again.
    pub fn release_notice(&self, project: &str, notice: &str) -> Result<()> {
        self.query("DELETE FROM notices WHERE project = $1 AND notice = $2", &values![project, notice]).map(drop)
    }
}
