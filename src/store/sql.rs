//! Runs one text of SQL on either database.
//!
//! Statements are written for Postgres, with four words of our own: `NOW_MS` is the database's
//! clock, `ID_LIST` unpacks the JSON array in `$1` into a column named `value`, `AMONG_IDS` looks
//! those values up in an index, and `IN_AUDIENCE` is the audience rule. Row locks are left out for
//! SQLite, where a transaction already holds the only write lock.

use std::time::Duration;

use anyhow::Context;
use serde::{Serialize, de::DeserializeOwned};
use sqlx::{
    AssertSqlSafe, PgConnection, PgPool, Row as _, SqliteConnection, SqlitePool, postgres::PgRow,
    sqlite::SqliteRow,
};
use teamhand_protocol::PersonId;

use super::outages::within;
use crate::{gateway::Audience, knowledge::Readable};

pub enum On<'a> {
    Sqlite(&'a SqlitePool),
    Postgres(&'a PgPool, Duration),
    InSqlite(&'a mut SqliteConnection),
    InPostgres(&'a mut PgConnection, Duration),
}

/// The audience rule, for a table with an `owner` and a `room`. The room `*` marks what its owner
/// has chosen to use everywhere.
const IN_AUDIENCE: &str =
    "(owner IN (SELECT value FROM ID_LIST) AND (room = $2 OR room = '*' OR $3 = 1))";

fn for_sqlite(text: &str) -> AssertSqlSafe<String> {
    AssertSqlSafe(
        text.replace("IN_AUDIENCE", IN_AUDIENCE)
            .replace("NOW_MS", "CAST(unixepoch('subsec') * 1000 AS INTEGER)")
            .replace("AMONG_IDS", "IN (SELECT value FROM ID_LIST)")
            .replace("ID_LIST", "json_each($1)")
            .replace("json_each_text(", "json_each(")
            .replace(" AS JSON)", " AS TEXT)")
            .replace("FOR UPDATE SKIP LOCKED", "")
            .replace("FOR UPDATE", ""),
    )
}

fn for_postgres(text: &str) -> AssertSqlSafe<String> {
    AssertSqlSafe(
        text.replace("IN_AUDIENCE", IN_AUDIENCE)
            .replace("NOW_MS", "CAST(extract(epoch FROM statement_timestamp()) * 1000 AS BIGINT)")
            .replace("AMONG_IDS", "= ANY (ARRAY(SELECT value FROM ID_LIST))")
            .replace("ID_LIST", "json_array_elements_text(CAST($1 AS JSON))"),
    )
}

enum Argument {
    Integer(Option<i64>),
    Text(Option<String>),
    Bytes(Option<Vec<u8>>),
}

pub struct Sql {
    text: &'static str,
    arguments: Vec<Argument>,
}

pub fn sql(text: &'static str) -> Sql {
    Sql { text, arguments: Vec::new() }
}

macro_rules! query {
    ($dialect:ident, $sql:expr) => {
        $sql.arguments.into_iter().fold(sqlx::query($dialect($sql.text)), |query, argument| {
            match argument {
                Argument::Integer(integer) => query.bind(integer),
                Argument::Text(text) => query.bind(text),
                Argument::Bytes(bytes) => query.bind(bytes),
            }
        })
    };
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
    pub fn collections(self, readable: &Readable) -> anyhow::Result<Self> {
        Ok(self.json(readable)?.text("*").int(0))
    }

    /// Returns how many rows it changed.
    pub async fn run(self, on: On<'_>) -> sqlx::Result<u64> {
        Ok(match on {
            On::Sqlite(db) => query!(for_sqlite, self).execute(db).await?.rows_affected(),
            On::InSqlite(db) => query!(for_sqlite, self).execute(db).await?.rows_affected(),
            On::Postgres(db, limit) => {
                within(limit, query!(for_postgres, self).execute(db)).await?.rows_affected()
            }
            On::InPostgres(db, limit) => {
                within(limit, query!(for_postgres, self).execute(db)).await?.rows_affected()
            }
        })
    }

    pub async fn rows(self, on: On<'_>) -> sqlx::Result<Vec<Row>> {
        let sqlite = |rows: Vec<SqliteRow>| rows.into_iter().map(Row::Sqlite).collect();
        let postgres = |rows: Vec<PgRow>| rows.into_iter().map(Row::Postgres).collect();
        match on {
            On::Sqlite(db) => query!(for_sqlite, self).fetch_all(db).await.map(sqlite),
            On::InSqlite(db) => query!(for_sqlite, self).fetch_all(db).await.map(sqlite),
            On::Postgres(db, limit) => {
                within(limit, query!(for_postgres, self).fetch_all(db)).await.map(postgres)
            }
            On::InPostgres(db, limit) => {
                within(limit, query!(for_postgres, self).fetch_all(db)).await.map(postgres)
            }
        }
    }

    pub async fn row(self, on: On<'_>) -> sqlx::Result<Option<Row>> {
        Ok(self.rows(on).await?.pop())
    }
}

pub enum Row {
    Sqlite(SqliteRow),
    Postgres(PgRow),
}

impl Row {
    pub fn int(&self, column: &str) -> sqlx::Result<i64> {
        match self {
            Self::Sqlite(row) => row.try_get(column),
            Self::Postgres(row) => row.try_get(column),
        }
    }

    pub fn maybe_int(&self, column: &str) -> sqlx::Result<Option<i64>> {
        match self {
            Self::Sqlite(row) => row.try_get(column),
            Self::Postgres(row) => row.try_get(column),
        }
    }

    pub fn maybe_text(&self, column: &str) -> sqlx::Result<Option<&str>> {
        match self {
            Self::Sqlite(row) => row.try_get(column),
            Self::Postgres(row) => row.try_get(column),
        }
    }

    /// Empty for NULL.
    pub fn bytes(&self, column: &str) -> sqlx::Result<Vec<u8>> {
        let bytes: Option<Vec<u8>> = match self {
            Self::Sqlite(row) => row.try_get(column)?,
            Self::Postgres(row) => row.try_get(column)?,
        };
        Ok(bytes.unwrap_or_default())
    }

    pub fn text(&self, column: &str) -> anyhow::Result<&str> {
        self.maybe_text(column)?.with_context(|| format!("the stored {column} is missing"))
    }

    pub fn person(&self, column: &str) -> anyhow::Result<PersonId> {
        self.text(column)?.parse().map_err(anyhow::Error::msg)
    }

    pub fn json<T: DeserializeOwned>(&self, column: &str) -> anyhow::Result<T> {
        // serde's own message can quote the content, which does not belong in a log.
        serde_json::from_str(self.text(column)?).map_err(|error| {
            anyhow::anyhow!("the stored {column} is unreadable at byte {}", error.column())
        })
    }
}
