//! Runs one text of SQL on either database.
//!
//! Statements are written for Postgres, with five words of our own: `NOW_MS` is the database's wall
//! clock, `TIMER_MS` is the [clock for leases and retries](super::timer), `ID_LIST` unpacks the JSON
//! array in `$1` into a column named `value`, `AMONG_IDS` looks those values up in an index, and
//! `IN_AUDIENCE` is the audience rule. Row locks are left out for SQLite, where a transaction
//! already holds the only write lock.

use std::collections::BTreeMap;

use anyhow::{Context, anyhow};
use parking_lot::RwLock;
use rusqlite::types::Value;
use serde::{Serialize, de::DeserializeOwned};
use sqlx::{
    Row as _,
    postgres::{PgArguments, PgRow},
    query::Query,
};
use teamhand_protocol::PersonId;

use super::{
    LONGEST_STATEMENT, Store,
    audience::Audience,
    postgres::{Link, Postgres},
    sqlite::{self, Sqlite, Statement},
};
use crate::domain::{NewerFormat, StoredEvent};

/// Each with the store, which says how long a statement may take.
pub enum On<'a> {
    Sqlite(&'a Sqlite, &'a Store),
    Postgres(&'a Postgres, &'a Store),
    InSqlite(&'a mut sqlite::Transaction, &'a Store),
    InPostgres(&'a mut Link, &'a Store),
}

/// An argument of this size makes a statement lengthy.
const MANY_BYTES: usize = 256 * 1024;

/// The audience rule, for a table with an `owner` and a `room`. The room `*` marks what its owner
/// has chosen to use everywhere.
const IN_AUDIENCE: &str =
    "(owner IN (SELECT value FROM ID_LIST) AND (room = $2 OR room = '*' OR $3 = 1))";

const STORED_TIMER: &str = "(SELECT timer_ms + NOW_MS - wall_ms FROM timer)";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dialect {
    Sqlite,
    Postgres,
}

impl Dialect {
    /// For a statement that runs without an open store, and so reads the timer off its row.
    pub fn of(self, text: &'static str) -> &'static str {
        self.with_timer(text, None)
    }

    /// Each statement of the program is translated once, and found again by its address. `timer` is
    /// the number of the parameter that holds the timer's time.
    fn with_timer(self, text: &'static str, timer: Option<usize>) -> &'static str {
        type Key = (usize, usize, Dialect, Option<usize>);
        static KNOWN: RwLock<BTreeMap<Key, &str>> = RwLock::new(BTreeMap::new());
        let key = (text.as_ptr().addr(), text.len(), self, timer);
        let known = KNOWN.read().get(&key).copied();
        known.unwrap_or_else(|| {
            KNOWN.write().entry(key).or_insert_with(|| self.translate(text, timer).leak())
        })
    }

    fn translate(self, text: &str, timer: Option<usize>) -> String {
        let timer = timer.map_or(STORED_TIMER.into(), |number| format!("${number}"));
        let text = text.replace("IN_AUDIENCE", IN_AUDIENCE).replace("TIMER_MS", &timer);
        match self {
            Self::Sqlite => text
                .replace("NOW_MS", "CAST(unixepoch('subsec') * 1000 AS INTEGER)")
                .replace("AMONG_IDS", "IN (SELECT value FROM ID_LIST)")
                .replace("ID_LIST", "json_each($1)")
                .replace("json_each_text(", "json_each(")
                .replace("strpos(", "instr(")
                .replace(" AS JSON)", " AS TEXT)")
                .replace("FOR UPDATE SKIP LOCKED", "")
                .replace("FOR UPDATE", "")
                .replace('$', "?"),
            Self::Postgres => text
                .replace(
                    "NOW_MS",
                    "CAST(extract(epoch FROM statement_timestamp()) * 1000 AS BIGINT)",
                )
                .replace("AMONG_IDS", "= ANY (ARRAY(SELECT value FROM ID_LIST))")
                .replace("ID_LIST", "json_array_elements_text(CAST($1 AS JSON))"),
        }
    }
}

enum Argument {
    Integer(Option<i64>),
    Text(Option<String>),
    Bytes(Option<Vec<u8>>),
}

pub struct Sql {
    text: &'static str,
    arguments: Vec<Argument>,
    is_lengthy: bool,
}

pub fn sql(text: &'static str) -> Sql {
    Sql { text, arguments: Vec::new(), is_lengthy: false }
}

impl Sql {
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

    /// The same for the index of knowledge, where a collection stands in the place of an owner.
    pub fn collections(self, names: &impl Serialize) -> anyhow::Result<Self> {
        Ok(self.json(names)?.text("*").int(0))
    }

    /// Marks one whose time grows with the store. SQLite runs it on another thread.
    pub fn lengthy(self) -> Self {
        Self { is_lengthy: true, ..self }
    }

    /// The timer's time is bound after the arguments, if the statement reads it.
    fn timer_parameter(&self) -> Option<usize> {
        self.text.contains("TIMER_MS").then_some(self.arguments.len() + 1)
    }

    fn for_sqlite(self, store: &Store) -> Statement {
        let parameter = self.timer_parameter();
        let mut bytes = 0;
        let arguments = self.arguments.into_iter().map(|argument| match argument {
            Argument::Integer(integer) => integer.into(),
            Argument::Text(text) => text.inspect(|it| bytes += it.len()).into(),
            Argument::Bytes(data) => data.inspect(|it| bytes += it.len()).into(),
        });
        let arguments: Vec<Value> = arguments.collect();
        let is_lengthy =
            self.is_lengthy || bytes >= MANY_BYTES || store.time_limit == LONGEST_STATEMENT;
        let (text, timer) = (
            Dialect::Sqlite.with_timer(self.text, parameter),
            parameter.map(|_| store.timer.clone()),
        );
        Statement { text, arguments, timer, is_lengthy }
    }

    fn for_postgres(mut self, store: &Store) -> Query<'static, sqlx::Postgres, PgArguments> {
        let parameter = self.timer_parameter();
        self.arguments.extend(parameter.map(|_| Argument::Integer(Some(store.timer.now()))));
        let query = sqlx::query(Dialect::Postgres.with_timer(self.text, parameter));
        self.arguments.into_iter().fold(query, |query, argument| match argument {
            Argument::Integer(integer) => query.bind(integer),
            Argument::Text(text) => query.bind(text),
            Argument::Bytes(bytes) => query.bind(bytes),
        })
    }

    /// The rows, and how many it changed.
    async fn outcome(self, on: On<'_>) -> anyhow::Result<(Vec<SqlRow>, u64)> {
        let sqlite = |sqlite::Outcome { rows, changed }| {
            (rows.into_iter().map(SqlRow::Sqlite).collect(), changed)
        };
        let postgres = |outcome: sqlx::Result<(Vec<PgRow>, u64)>| {
            let (rows, changed) = outcome?;
            anyhow::Ok((rows.into_iter().map(SqlRow::Postgres).collect(), changed))
        };
        let (store, outcome) = match on {
            On::Sqlite(db, store) => (store, db.run(self.for_sqlite(store)).await.map(sqlite)),
            On::InSqlite(db, store) => (store, db.run(self.for_sqlite(store)).await.map(sqlite)),
            On::Postgres(db, store) => {
                let mut link = db.link(store.time_limit).await?;
                (store, postgres(link.run(self.for_postgres(store), store.time_limit).await))
            }
            On::InPostgres(db, store) => {
                (store, postgres(db.run(self.for_postgres(store), store.time_limit).await))
            }
        };
        store.note_outcome(outcome)
    }

    /// Returns how many rows it changed.
    pub async fn run(self, on: On<'_>) -> anyhow::Result<u64> {
        // Boxed, since every future that awaits a statement would have to make room for it.
        Ok(Box::pin(self.outcome(on)).await?.1)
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

    /// Empty for NULL.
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

    /// Fails with [`NewerFormat`] if the value has a variant that this build lacks.
    pub fn json<T: DeserializeOwned>(&self, column: &str) -> anyhow::Result<T> {
        // serde's own message can quote the content, which does not belong in a log.
        serde_json::from_str(self.text(column)?).map_err(|error| {
            match error.to_string().starts_with("unknown variant") {
                true => NewerFormat.into(),
                false => anyhow!("the stored {column} is unreadable at byte {}", error.column()),
            }
        })
    }

    /// From the journal's `kind`, `version` and `event`.
    pub fn event(&self) -> anyhow::Result<StoredEvent> {
        let (kind, json) = (self.text("kind")?.into(), self.text("event")?.into());
        Ok(StoredEvent { kind, version: self.int("version")?, json })
    }
}
