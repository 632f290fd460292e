//! Builds and runs SQL statements on SQLite or Postgres, and reads their rows.
//!
//! [`dialect`](super::dialect) says how the text of a statement is written.

use std::marker::PhantomData;

use anyhow::{Context, anyhow, ensure};

use rusqlite::types::Value;
use serde::{Serialize, de::DeserializeOwned};
use sqlx::{
    Row as _,
    postgres::{PgArguments, PgRow},
    query::Query,
};
use teamhand_protocol::PersonId;

use super::{
    LONG_STATEMENT_TIMEOUT, Store,
    audience::Audience,
    dialect::{Dialect, Translated},
    postgres::{PooledConnection, Postgres},
    sqlite::{self, Sqlite, Statement},
};
use crate::domain::{NewerFormat, StoredEvent};

/// Where a statement runs: a pool or an open transaction. The store supplies its timeout.
pub enum On<'a> {
    Sqlite(&'a Sqlite, &'a Store),
    Postgres(&'a Postgres, &'a Store),
    InSqlite(&'a mut sqlite::Transaction, &'a Store),
    InPostgres(&'a mut PooledConnection, &'a Store),
}

/// Arguments of this total size make a statement [lengthy](Sql::lengthy).
const LENGTHY_ARGUMENT_BYTES: usize = 256 * 1024;

enum Argument {
    Integer(Option<i64>),
    Text(Option<String>),
    Bytes(Option<Vec<u8>>),
}

/// A statement with its arguments. `A` is [`Read`] or [`Write`].
pub struct Sql<A> {
    text: &'static str,
    arguments: Vec<Argument>,
    is_lengthy: bool,
    access: PhantomData<A>,
}

/// Marks a statement that changes nothing. On SQLite it does not wait for the write lock.
pub enum Read {}

/// Marks a statement that may change rows. Outside a transaction, it is committed by itself.
pub enum Write {}

pub trait Access {
    const IS_WRITE: bool;
}

impl Access for Read {
    const IS_WRITE: bool = false;
}

impl Access for Write {
    const IS_WRITE: bool = true;
}

impl Sql<Read> {
    pub fn read(text: &'static str) -> Self {
        Self::new(text)
    }
}

impl Sql<Write> {
    pub fn write(text: &'static str) -> Self {
        Self::new(text)
    }

    /// Returns how many rows it changed.
    pub async fn run(self, on: On<'_>) -> anyhow::Result<u64> {
        // Boxed, or every future that awaits a statement would grow by this one's size.
        Ok(Box::pin(self.outcome(on)).await?.1)
    }
}

impl<A: Access> Sql<A> {
    fn new(text: &'static str) -> Self {
        Self { text, arguments: Vec::new(), is_lengthy: false, access: PhantomData }
    }

    pub fn int(mut self, integer: impl Into<Option<i64>>) -> Self {
        self.arguments.push(Argument::Integer(integer.into()));
        self
    }

    pub fn text(self, text: impl ToString) -> Self {
        self.maybe_text(Some(text))
    }

    pub fn maybe_text(mut self, text: Option<impl ToString>) -> Self {
        // Postgres refuses NUL. JSON escapes it, so this touches only ids and labels.
        let storable = |text: String| match text.contains('\0') {
            true => text.replace('\0', "\u{fffd}"),
            false => text,
        };
        self.arguments.push(Argument::Text(text.map(|text| storable(text.to_string()))));
        self
    }

    pub fn bytes(mut self, bytes: impl Into<Option<Vec<u8>>>) -> Self {
        self.arguments.push(Argument::Bytes(bytes.into()));
        self
    }

    pub fn json(mut self, value: &impl Serialize) -> anyhow::Result<Self> {
        self.arguments.push(Argument::Text(Some(serde_json::to_string(value)?)));
        Ok(self)
    }

    /// Binds `$1` to `$3`, for the word `IN_AUDIENCE`.
    pub fn audience(self, audience: &Audience) -> anyhow::Result<Self> {
        Ok(self
            .json(&audience.accounts())?
            .text(audience.room())
            .int(i64::from(audience.sees_other_rooms())))
    }

    /// Binds `IN_AUDIENCE` for the knowledge index, where a collection is in place of an owner.
    pub fn collections(self, names: &impl Serialize) -> anyhow::Result<Self> {
        Ok(self.json(names)?.text("*").int(0))
    }

    /// Marks a statement whose time grows with the store. SQLite runs it on another thread.
    pub fn lengthy(self) -> Self {
        Self { is_lengthy: true, ..self }
    }

    /// The text for one database. Fails unless each parameter has exactly one argument.
    fn translated(&self, dialect: Dialect) -> anyhow::Result<Translated> {
        let translated = dialect.translate(self.text);
        let (wanted, given) = (translated.parameters, self.arguments.len());
        ensure!(
            wanted == given,
            "a statement takes {wanted} arguments, not {given}: {}",
            self.text
        );
        Ok(translated)
    }

    fn for_sqlite(self, store: &Store) -> anyhow::Result<Statement> {
        let Translated { text, reads_timer, .. } = self.translated(Dialect::Sqlite)?;
        let mut bytes = 0;
        let arguments = self.arguments.into_iter().map(|argument| match argument {
            Argument::Integer(integer) => integer.into(),
            Argument::Text(text) => text.inspect(|it| bytes += it.len()).into(),
            Argument::Bytes(data) => data.inspect(|it| bytes += it.len()).into(),
        });
        let arguments: Vec<Value> = arguments.collect();
        let is_lengthy = self.is_lengthy
            || bytes >= LENGTHY_ARGUMENT_BYTES
            || store.statement_timeout == LONG_STATEMENT_TIMEOUT;
        let timer = reads_timer.then(|| store.timer.clone());
        Ok(Statement { text, arguments, timer, is_lengthy, is_write: A::IS_WRITE })
    }

    fn for_postgres(
        mut self,
        store: &Store,
    ) -> anyhow::Result<Query<'static, sqlx::Postgres, PgArguments>> {
        let Translated { text, reads_timer, .. } = self.translated(Dialect::Postgres)?;
        self.arguments.extend(reads_timer.then(|| Argument::Integer(Some(store.timer.now()))));
        Ok(self.arguments.into_iter().fold(sqlx::query(text), |query, argument| match argument {
            Argument::Integer(integer) => query.bind(integer),
            Argument::Text(text) => query.bind(text),
            Argument::Bytes(bytes) => query.bind(bytes),
        }))
    }

    /// Runs the statement, and returns its rows and how many it changed.
    async fn outcome(self, on: On<'_>) -> anyhow::Result<(Vec<SqlRow>, u64)> {
        let sqlite = |sqlite::Outcome { rows, changed }| {
            (rows.into_iter().map(SqlRow::Sqlite).collect(), changed)
        };
        let postgres = |outcome: sqlx::Result<(Vec<PgRow>, u64)>| {
            let (rows, changed) = outcome?;
            anyhow::Ok((rows.into_iter().map(SqlRow::Postgres).collect(), changed))
        };
        let (store, outcome) = match on {
            On::Sqlite(db, store) => (store, db.run(self.for_sqlite(store)?).await.map(sqlite)),
            On::InSqlite(db, store) => (store, db.run(self.for_sqlite(store)?).await.map(sqlite)),
            On::Postgres(db, store) => {
                let mut connection = db.acquire(store.statement_timeout).await?;
                (
                    store,
                    postgres(
                        connection.run(self.for_postgres(store)?, store.statement_timeout).await,
                    ),
                )
            }
            On::InPostgres(db, store) => {
                (store, postgres(db.run(self.for_postgres(store)?, store.statement_timeout).await))
            }
        };
        store.track_write_refusal(outcome)
    }

    pub async fn rows(self, on: On<'_>) -> anyhow::Result<Vec<SqlRow>> {
        Ok(Box::pin(self.outcome(on)).await?.0)
    }

    pub async fn row(self, on: On<'_>) -> anyhow::Result<Option<SqlRow>> {
        Ok(self.rows(on).await?.pop())
    }
}

pub enum SqlRow {
    Sqlite(sqlite::Row),
    Postgres(PgRow),
}

impl SqlRow {
    pub fn int(&self, column: &str) -> anyhow::Result<i64> {
        self.maybe_int(column)?.with_context(|| format!("the stored {column} is missing"))
    }

    pub fn maybe_int(&self, column: &str) -> anyhow::Result<Option<i64>> {
        Ok(match self {
            Self::Sqlite(row) => row.get(column)?.as_i64_or_null()?,
            Self::Postgres(row) => row.try_get(column)?,
        })
    }

    pub fn maybe_text(&self, column: &str) -> anyhow::Result<Option<&str>> {
        Ok(match self {
            Self::Sqlite(row) => row.get(column)?.as_str_or_null()?,
            Self::Postgres(row) => row.try_get(column)?,
        })
    }

    /// The column's bytes. Empty for NULL.
    pub fn bytes(&self, column: &str) -> anyhow::Result<Vec<u8>> {
        let bytes: Option<&[u8]> = match self {
            Self::Sqlite(row) => row.get(column)?.as_bytes_or_null()?,
            Self::Postgres(row) => row.try_get(column)?,
        };
        Ok(bytes.unwrap_or_default().into())
    }

    pub fn text(&self, column: &str) -> anyhow::Result<&str> {
        self.maybe_text(column)?.with_context(|| format!("the stored {column} is missing"))
    }

    pub fn person(&self, column: &str) -> anyhow::Result<PersonId> {
        self.text(column)?.parse().map_err(anyhow::Error::msg)
    }

    /// Parses the column. Fails with [`NewerFormat`] if it has a variant that this build lacks.
    pub fn json<T: DeserializeOwned>(&self, column: &str) -> anyhow::Result<T> {
        // serde's own message can quote the content, which does not belong in a log.
        serde_json::from_str(self.text(column)?).map_err(|error| {
            match error.to_string().starts_with("unknown variant") {
                true => NewerFormat.into(),
                false => anyhow!("the stored {column} is unreadable at byte {}", error.column()),
            }
        })
    }

    /// Reads an event from the journal's columns `kind`, `version` and `event`.
    pub fn event(&self) -> anyhow::Result<StoredEvent> {
        let (kind, json) = (self.text("kind")?.into(), self.text("event")?.into());
        Ok(StoredEvent { kind, version: self.int("version")?, json })
    }
}
