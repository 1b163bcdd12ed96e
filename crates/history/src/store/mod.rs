//! The database: connections, migrations and every query.

mod database;
mod migrations;
mod notices;
mod packed;
mod postgres;
mod read;
mod team;
mod upkeep;
mod window;
mod write;

use parking_lot::Mutex;
use std::path::{Path, PathBuf};

use anyhow::Result;
use flakelab_common::UserError;

use self::database::Database;
pub use self::team::{Scope, Token};

pub struct Store {
    place: Place,
    idle: Mutex<Vec<Database>>,
}

enum Place {
    File(PathBuf),
    Postgres(String),
}

impl Store {
    pub const IN_MEMORY: &str = ":memory:";

    /// A `postgres://` URL, or the path of an SQLite file, which is created if need be.
    pub fn open(place: &str) -> Result<Self> {
        let place = if Self::is_postgres(place) { Place::Postgres(place.into()) } else { Place::File(place.into()) };
        let store = Self { place, idle: Mutex::default() };
        store.check().map_err(|error| match (error.is::<UserError>(), &store.place) {
            (true, _) => error,
            (_, Place::File(path)) => UserError::new(format!("cannot open {}: {error}", path.display()), "Give --db a flakelab history, or a new file in a folder that you can write to.").into(),
            // The URL is left out, as it may hold a password.
            (_, Place::Postgres(_)) => UserError::new(
                format!("cannot use the PostgreSQL database: {error:#}"),
                "Check the URL in --db. For a certificate from your own authority, add ?sslrootcert=FILE; for no TLS, add ?sslmode=disable.",
            ).into(),
        })?;
        Ok(store)
    }

    pub fn is_postgres(place: &str) -> bool {
        place.starts_with("postgres://") || place.starts_with("postgresql://")
    }

    pub fn check(&self) -> Result<()> {
        self.with(migrations::version).map(drop)
    }

    /// Lets go of an SQLite file until it is used again, so that it can be replaced meanwhile.
    pub fn rest(&self) {
        if matches!(&self.place, Place::File(path) if path != Path::new(Self::IN_MEMORY)) {
            let idle = std::mem::take(&mut *self.idle.lock());
            drop(idle);
        }
    }

    fn connect(&self) -> Result<Database> {
        let mut database = match &self.place {
            Place::File(path) => Database::sqlite(path)?,
            Place::Postgres(url) => Database::Postgres(postgres::connect(url)?.into()),
        };
        migrations::apply(&mut database)?;
        Ok(database)
    }

    fn with<T>(&self, work: impl FnOnce(&mut Database) -> Result<T>) -> Result<T> {
        let idle = || self.idle.lock();
        let reused =
            std::iter::from_fn(|| idle().pop()).find_map(|mut database| database.is_alive().then_some(database));
        let mut database = reused.map_or_else(|| self.connect(), Ok)?;
        let result = work(&mut database);
        idle().push(database);
        result
    }

    fn query(&self, sql: &str, parameters: &[database::Value]) -> Result<Vec<database::Row>> {
        self.with(|database| database.query(sql, parameters))
    }
}
