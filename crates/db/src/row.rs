//! Reads a row of either database by its columns' names.

use std::sync::Arc;

use anyhow::Context;
use rusqlite::types::{Value, ValueRef};
use sqlx::{Row as _, postgres::PgRow};

pub enum Row {
    /// The columns' names, which a statement's rows share, and their values.
    Sqlite(Arc<[Box<str>]>, Vec<Value>),
    Postgres(PgRow),
}

impl Row {
    pub fn int(&self, column: &str) -> anyhow::Result<i64> {
        self.maybe_int(column)?.with_context(|| format!("the stored {column} is missing"))
    }

    /// Whether the column is 1.
    pub fn flag(&self, column: &str) -> anyhow::Result<bool> {
        Ok(self.int(column)? == 1)
    }

    pub fn text(&self, column: &str) -> anyhow::Result<&str> {
        self.maybe_text(column)?.with_context(|| format!("the stored {column} is missing"))
    }

    pub fn maybe_int(&self, column: &str) -> anyhow::Result<Option<i64>> {
        Ok(match self {
            Self::Sqlite(names, values) => find(names, values, column)?.as_i64_or_null()?,
            Self::Postgres(row) => row.try_get(column)?,
        })
    }

    pub fn maybe_text(&self, column: &str) -> anyhow::Result<Option<&str>> {
        Ok(match self {
            Self::Sqlite(names, values) => find(names, values, column)?.as_str_or_null()?,
            Self::Postgres(row) => row.try_get(column)?,
        })
    }

    /// The column's bytes. Empty for NULL.
    pub fn bytes(&self, column: &str) -> anyhow::Result<Vec<u8>> {
        let bytes: Option<&[u8]> = match self {
            Self::Sqlite(names, values) => find(names, values, column)?.as_bytes_or_null()?,
            Self::Postgres(row) => row.try_get(column)?,
        };
        Ok(bytes.unwrap_or_default().into())
    }
}

fn find<'r>(names: &[Box<str>], values: &'r [Value], column: &str) -> anyhow::Result<ValueRef<'r>> {
    let at = names.iter().position(|name| **name == *column);
    at.map(|at| (&values[at]).into()).with_context(|| format!("there is no column {column}"))
}
