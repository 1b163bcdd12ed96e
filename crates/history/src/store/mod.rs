//! The database: connections, migrations and every query.

mod database;
mod packed;
mod read;
mod team;
mod upkeep;
mod write;

use parking_lot::Mutex;
use std::path::{Path, PathBuf};

use anyhow::Result;
use flakelab_common::UserError;

use self::database::{Database, values};
pub use self::team::{Scope, Token};

/// Only ever added to: a store opens in every later release.
const MIGRATIONS: [&str; 1] = [include_str!("../../migrations/001.sql")];

pub struct Store {
    place: Place,
    idle: Mutex<Vec<Database>>,
}

enum Place {
    File(PathBuf),
    Postgres(String),
}

impl Store {
    /// A `postgres://` URL, or the path of an SQLite file, which is created if need be.
    pub fn open(place: &str) -> Result<Self> {
        let place = if Self::is_postgres(place) { Place::Postgres(place.into()) } else { Place::File(place.into()) };
        let store = Self { place, idle: Mutex::default() };
        store.with(migrate).map_err(|error| match (error.is::<UserError>(), &store.place) {
            (true, _) => error,
            (_, Place::File(path)) => UserError::new(format!("cannot open {}: {error}", path.display()), "Give --db a flakelab history, or a new file in a folder that you can write to.").into(),
            // The URL is left out, as it may hold a password.
            (_, Place::Postgres(_)) => UserError::new(
                format!("cannot use the PostgreSQL database: {error:#}"),
                "Check the URL in --db. For a certificate from your own authority, set SSL_CERT_FILE; for no TLS, add ?sslmode=disable.",
            ).into(),
        })?;
        Ok(store)
    }

    pub fn is_postgres(place: &str) -> bool {
        place.starts_with("postgres://") || place.starts_with("postgresql://")
    }

    pub fn check(&self) -> Result<()> {
        self.with(version).map(drop)
    }

    fn with<T>(&self, work: impl FnOnce(&mut Database) -> Result<T>) -> Result<T> {
        let idle = || self.idle.lock();
        let reused =
            std::iter::from_fn(|| idle().pop()).find_map(|mut database| database.is_alive().then_some(database));
        let mut database = match (reused, &self.place) {
            (Some(database), _) => database,
            (None, Place::File(path)) => Database::sqlite(Path::new(path))?,
            (None, Place::Postgres(url)) => Database::postgres(url)?,
        };
        let result = work(&mut database);
        idle().push(database);
        result
    }

    fn query(&self, sql: &str, parameters: &[database::Value]) -> Result<Vec<database::Row>> {
        self.with(|database| database.query(sql, parameters))
    }
}

fn version(database: &mut Database) -> Result<usize> {
    Ok(database.query("SELECT COUNT(*) FROM flakelab_migrations", &[])?[0].integer(0)? as usize)
}

fn migrate(database: &mut Database) -> Result<()> {
    if version(database).is_ok_and(|version| version == MIGRATIONS.len()) {
        return Ok(());
    }
    database.write(|database| {
        database.script("CREATE TABLE IF NOT EXISTS flakelab_migrations (version BIGINT PRIMARY KEY)")?;
        let done = version(database)?;
        if done > MIGRATIONS.len() {
            return Err(UserError::new("this history was written by a newer flakelab", "Upgrade flakelab.").into());
        }
        for (version, sql) in (1_u32..).zip(MIGRATIONS).skip(done) {
            database.script(sql)?;
            database.insert("flakelab_migrations", vec![values![version]])?;
        }
        Ok(())
    })
}
