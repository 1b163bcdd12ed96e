//! What only a shared store keeps: the quarantine and tokens.

use anyhow::Result;
use flakelab_reports::identity::key;
use jiff::Timestamp;
use serde::Serialize;
use strum::{Display, EnumString};

use super::Store;
use super::database::{Database, Row, values};
use super::write::new_revision;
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

    /// Puts what `change` makes of a test's entry in its place. Nobody else writes in between.
    pub fn edit_quarantine(
        &self,
        project: &str,
        test: &str,
        change: impl FnOnce(Option<Entry>) -> Result<Option<Entry>>,
    ) -> Result<()> {
        let edit = |database: &mut Database| {
            let sql = "DELETE FROM quarantine WHERE project = $1 AND test = $2 RETURNING entry";
            let old = database.query(sql, &values![project, key(test)])?.first().map(|row| row.json(0)).transpose()?;
            if let Some(new) = change(old)? {
                database.insert("quarantine", vec![values![project, key(test), serde_json::to_string(&new)?]])?;
            }
            let sql = "UPDATE projects SET revision = $2 WHERE project = $1";
            database.query(sql, &values![project, new_revision()?]).map(drop)
        };
        self.with(|database| database.write(edit))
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

    /// Takes a token's id or its secret. Returns the id, if there was such a token.
    pub fn revoke_token(&self, token: &str) -> Result<Option<String>> {
        let sql = "UPDATE tokens SET is_revoked = 1 WHERE (id = $1 OR digest = $2) AND is_revoked = 0 RETURNING id";
        self.query(sql, &values![token, digest([token])])?.first().map(|row| Ok(row.text(0)?.into())).transpose()
    }
}
