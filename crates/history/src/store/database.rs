//! One way to talk to SQLite and PostgreSQL, so that each query is written once.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use postgres::types::{ToSql, Type};
use rusqlite::types::{Assign, ValueRef};

/// How long a writer waits for the others.
const PATIENCE: Duration = Duration::from_secs(120);
/// Rows in one `INSERT`.
const BATCH: usize = 500;

#[derive(Clone, Debug)]
pub enum Value {
    Integer(i64),
    Text(String),
    Bytes(Vec<u8>),
}

pub struct Row(pub Vec<Value>);

/// A list of parameters, each converted to a [`Value`].
macro_rules! values {
    ($($value:expr),* $(,)?) => { Vec::from([$(crate::store::database::Value::from($value)),*]) };
}
pub(crate) use values;

pub enum Database {
    Sqlite(rusqlite::Connection),
    Postgres(Box<postgres::Client>),
}

impl Database {
    pub fn sqlite(path: &Path) -> Result<Self> {
        let connection = rusqlite::Connection::open(path)?;
        connection.busy_timeout(PATIENCE)?;
        // Turning the log on takes a lock that SQLite does not wait for, and several processes may be at it.
        let began = std::time::Instant::now();
        while let Err(error) = connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL") {
            if error.sqlite_error_code() != Some(rusqlite::ErrorCode::DatabaseBusy) || began.elapsed() > PATIENCE {
                return Err(error.into());
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(Self::Sqlite(connection))
    }

    /// Parameters are written `$1`, `$2` and so on.
    pub fn query(&mut self, sql: &str, parameters: &[Value]) -> Result<Vec<Row>> {
        match self {
            Self::Sqlite(connection) => {
                let mut statement = connection.prepare_cached(&sql.replace('$', "?"))?;
                let columns = statement.column_count();
                let read = |row: &rusqlite::Row| {
                    (0..columns).map(|column| Ok(row.get_ref(column)?.into())).collect::<rusqlite::Result<_>>().map(Row)
                };
                Ok(statement
                    .query_map(rusqlite::params_from_iter(parameters), read)?
                    .collect::<rusqlite::Result<_>>()?)
            }
            Self::Postgres(client) => {
                let parameters: Vec<_> = parameters.iter().map(Value::for_postgres).collect();
                client.query_typed(sql, &parameters)?.iter().map(Row::from_postgres).collect()
            }
        }
    }

    pub fn script(&mut self, sql: &str) -> Result<()> {
        match self {
            Self::Sqlite(connection) => Ok(connection.execute_batch(sql)?),
            Self::Postgres(client) => Ok(client.batch_execute(sql)?),
        }
    }

    /// Adds the rows whose keys are not in the table yet.
    pub fn insert(&mut self, table: &str, rows: Vec<Vec<Value>>) -> Result<()> {
        for batch in rows.chunks(BATCH) {
            let width = batch[0].len();
            let marks = |row: usize| {
                format!(
                    "({})",
                    (1..=width).map(|column| format!("${}", row * width + column)).collect::<Vec<_>>().join(",")
                )
            };
            let tuples: Vec<_> = (0..batch.len()).map(marks).collect();
            self.query(
                &format!("INSERT INTO {table} VALUES {} ON CONFLICT DO NOTHING", tuples.join(",")),
                &batch.concat(),
            )?;
        }
        Ok(())
    }

    /// One writer at a time, among all processes and servers. What it did is on disk when this returns.
    pub fn write<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let begin =
            if self.is_sqlite() { "BEGIN IMMEDIATE" } else { "BEGIN; SELECT pg_advisory_xact_lock(1718378859)" };
        self.transaction(begin, work)
    }

    /// Every query sees the same moment.
    pub fn read<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let begin = if self.is_sqlite() { "BEGIN" } else { "BEGIN ISOLATION LEVEL REPEATABLE READ" };
        self.transaction(begin, work)
    }

    fn transaction<T>(&mut self, begin: &str, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.script(begin)?;
        let result = work(self).and_then(|done| self.script("COMMIT").map(|()| done));
        if result.is_err() {
            let _ = self.script("ROLLBACK");
        }
        result
    }

    pub fn is_sqlite(&self) -> bool {
        matches!(self, Self::Sqlite(_))
    }

    /// A PostgreSQL server may have restarted since the connection was last used.
    pub fn is_alive(&mut self) -> bool {
        self.is_sqlite() || self.script("").is_ok()
    }
}

impl Value {
    fn for_postgres(&self) -> (&(dyn ToSql + Sync), Type) {
        match self {
            Self::Integer(value) => (value, Type::INT8),
            Self::Text(value) => (value, Type::TEXT),
            Self::Bytes(value) => (value, Type::BYTEA),
        }
    }
}

impl rusqlite::ToSql for Value {
    fn to_sql(&self, slot: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Integer(value) => rusqlite::ToSql::to_sql(value, slot),
            Self::Text(value) => rusqlite::ToSql::to_sql(value, slot),
            Self::Bytes(value) => rusqlite::ToSql::to_sql(value, slot),
        }
    }
}

impl From<ValueRef<'_>> for Value {
    fn from(value: ValueRef) -> Self {
        match value {
            ValueRef::Integer(value) => Self::Integer(value),
            ValueRef::Text(value) => Self::Text(String::from_utf8_lossy(value).into()),
            other => Self::Bytes(other.as_blob().unwrap_or_default().into()),
        }
    }
}

impl From<i64> for Value {
    fn from(value: i64) -> Self {
        Self::Integer(value)
    }
}

impl From<u32> for Value {
    fn from(value: u32) -> Self {
        Self::Integer(value.into())
    }
}

impl From<&str> for Value {
    fn from(value: &str) -> Self {
        // PostgreSQL's text cannot hold a NUL.
        Self::Text(value.replace('\0', "\u{fffd}"))
    }
}

impl From<String> for Value {
    fn from(value: String) -> Self {
        value.as_str().into()
    }
}

impl From<Vec<u8>> for Value {
    fn from(value: Vec<u8>) -> Self {
        Self::Bytes(value)
    }
}

impl Row {
    fn from_postgres(row: &postgres::Row) -> Result<Self> {
        let value = |(place, column): (usize, &postgres::Column)| match *column.type_() {
            Type::INT8 => row.try_get(place).map(Value::Integer),
            Type::BYTEA => row.try_get(place).map(Value::Bytes),
            _ => row.try_get(place).map(Value::Text),
        };
        Ok(Self(row.columns().iter().enumerate().map(value).collect::<Result<_, _>>()?))
    }

    pub fn integer(&self, column: usize) -> Result<i64> {
        let Value::Integer(value) = &self.0[column] else { bail!("the store is damaged: a number is missing") };
        Ok(*value)
    }

    pub fn text(&self, column: usize) -> Result<&str> {
        let Value::Text(value) = &self.0[column] else { bail!("the store is damaged: a text is missing") };
        Ok(value)
    }

    pub fn bytes(&self, column: usize) -> Result<&[u8]> {
        let Value::Bytes(value) = &self.0[column] else { bail!("the store is damaged: a list is missing") };
        Ok(value)
    }

    pub fn json<T: serde::de::DeserializeOwned>(&self, column: usize) -> Result<T> {
        serde_json::from_str(self.text(column)?).context("the store is damaged")
    }
}
