//! Builds SQL statements, runs them on the store, and reads our types from their rows.
//!
//! A statement is written once, and [`Dialect`] translates it. Besides the placeholders that it
//! knows, such as `NOW_MS` and `ID_LIST`, a statement may use [`IN_AUDIENCE`].

use std::{marker::PhantomData, ops::Deref};

use anyhow::{anyhow, ensure};
use serde::{Serialize, de::DeserializeOwned};
use teamhand_db::{Dialect, Outcome, Pool, Row, Statement, Transaction, Value};
use teamhand_protocol::PersonId;

use super::{Audience, LONG_TIMEOUT, Store};
use crate::domain::{NewerFormat, StoredEvent};

/// The filter on who may read a row: `$1` lists the owners, `$2` is the room, and `$3` = 1 allows
/// every room. The room `*` marks what its owner has chosen to use everywhere.
const IN_AUDIENCE: &str =
    "(owner IN (SELECT value FROM ID_LIST) AND (room = $2 OR room = '*' OR $3 = 1))";
/// Arguments of this total size make a statement [lengthy](Sql::lengthy).
const LENGTHY_ARGUMENT_BYTES: usize = 256 * 1024;

/// Where a statement runs: a pool or an open transaction. The store supplies its timeout.
pub enum On<'a> {
    Pool(&'a Pool, &'a Store),
    Transaction(&'a mut Transaction, &'a Store),
}

/// A statement with its arguments. `A` is [`Read`] or [`Write`].
pub struct Sql<A> {
    text: &'static str,
    arguments: Vec<Value>,
    is_lengthy: bool,
    is_write: bool,
    access: PhantomData<A>,
}

/// Marks a statement that changes nothing. On SQLite it does not wait for the write lock.
pub enum Read {}

/// Marks a statement that may change rows. Outside a transaction, it is committed by itself.
pub enum Write {}

impl Sql<Read> {
    pub fn read(text: &'static str) -> Self {
        Self::new(text, false)
    }
}

impl Sql<Write> {
    pub fn write(text: &'static str) -> Self {
        Self::new(text, true)
    }

    /// Returns how many rows it changed.
    pub async fn run(self, on: On<'_>) -> anyhow::Result<u64> {
        // Boxed, or every future that awaits a statement would grow by this one's size.
        Ok(Box::pin(self.outcome(on)).await?.changed)
    }
}

impl<A> Sql<A> {
    fn new(text: &'static str, is_write: bool) -> Self {
        Self { text, arguments: Vec::new(), is_lengthy: false, is_write, access: PhantomData }
    }

    pub fn int(mut self, integer: impl Into<Option<i64>>) -> Self {
        self.arguments.push(Value::Integer(integer.into()));
        self
    }

    /// Binds 1 for true, and 0 for false.
    pub fn flag(self, flag: bool) -> Self {
        self.int(i64::from(flag))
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
        self.arguments.push(Value::Text(text.map(|text| storable(text.to_string()))));
        self
    }

    pub fn bytes(mut self, bytes: impl Into<Option<Vec<u8>>>) -> Self {
        self.arguments.push(Value::Bytes(bytes.into()));
        self
    }

    pub fn json(mut self, value: &impl Serialize) -> anyhow::Result<Self> {
        self.arguments.push(Value::Text(Some(serde_json::to_string(value)?)));
        Ok(self)
    }

    /// Binds `$1` to `$3` of `IN_AUDIENCE` to the owners and rooms that the audience may read.
    pub fn audience(self, audience: &Audience) -> anyhow::Result<Self> {
        Ok(self.json(&audience.accounts())?.text(audience.room()).flag(audience.sees_other_rooms()))
    }

    /// Binds `IN_AUDIENCE` for the knowledge index, where a collection is in place of an owner.
    pub fn collections(self, names: &impl Serialize) -> anyhow::Result<Self> {
        Ok(self.json(names)?.text("*").int(0))
    }

    /// Marks a statement whose time grows with the store. SQLite runs it on another thread.
    pub fn lengthy(self) -> Self {
        Self { is_lengthy: true, ..self }
    }

    /// Runs the statement. Fails unless each parameter has exactly one argument.
    async fn outcome(self, on: On<'_>) -> anyhow::Result<Outcome> {
        let (On::Pool(_, store) | On::Transaction(_, store)) = on;
        let Self { text, arguments, is_lengthy, is_write, .. } = self;
        let translated = store.dialect().translate_cached(text, expand_audience);
        let (wanted, given) = (translated.parameters, arguments.len());
        ensure!(wanted == given, "a statement takes {wanted} arguments, not {given}: {text}");

        let bytes = arguments.iter().map(|argument| match argument {
            Value::Text(Some(text)) => text.len(),
            Value::Bytes(Some(bytes)) => bytes.len(),
            _ => 0,
        });
        let is_large = bytes.sum::<usize>() >= LENGTHY_ARGUMENT_BYTES;
        let (timer, timeout) = (store.timer.clone(), store.timeout);
        let is_lengthy = is_lengthy || is_large || timeout == LONG_TIMEOUT;
        let statement = Statement { translated, arguments, timer, timeout, is_lengthy, is_write };
        store.track_write_refusal(match on {
            On::Pool(pool, _) => pool.run(statement).await,
            On::Transaction(tx, _) => tx.run(statement).await,
        })
    }

    pub async fn rows(self, on: On<'_>) -> anyhow::Result<Vec<SqlRow>> {
        Ok(Box::pin(self.outcome(on)).await?.rows.into_iter().map(SqlRow).collect())
    }

    pub async fn row(self, on: On<'_>) -> anyhow::Result<Option<SqlRow>> {
        Ok(self.rows(on).await?.pop())
    }
}

fn expand_audience(text: &str) -> String {
    text.replace("IN_AUDIENCE", IN_AUDIENCE)
}

/// Translates a statement that runs without an open store, and so reads the timer's table.
pub fn translate_standalone(dialect: Dialect, text: &str) -> String {
    dialect.translate(&expand_audience(text), "(SELECT timer_ms + NOW_MS - wall_ms FROM timer)")
}

/// A row, from which our own types can be read as well as numbers, text and bytes.
pub struct SqlRow(Row);

impl Deref for SqlRow {
    type Target = Row;

    fn deref(&self) -> &Row {
        &self.0
    }
}

impl SqlRow {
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
