//! Converts one value between a backup's JSON and each database's types.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use sqlx::{Row, postgres::PgRow, sqlite::SqliteRow};
pub use teamhand_db::Value as Cell;

/// A column's type. In a backup, floats are bytes as sqlite-vec lays them out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Integer,
    Text,
    Bytes,
    Floats,
}

pub fn to_json(cell: Cell) -> Value {
    match cell {
        Cell::Integer(integer) => integer.into(),
        Cell::Text(text) => text.into(),
        Cell::Bytes(bytes) => bytes.map(|bytes| BASE64_STANDARD.encode(bytes)).into(),
    }
}

/// None if the value is of another kind.
pub fn from_json(kind: Kind, value: Value) -> Option<Cell> {
    Some(match (kind, value) {
        (Kind::Integer, value) => Cell::Integer(serde_json::from_value(value).ok()?),
        (Kind::Text, value) => Cell::Text(serde_json::from_value(value).ok()?),
        (_, Value::Null) => Cell::Bytes(None),
        (_, value) => Cell::Bytes(Some(BASE64_STANDARD.decode(value.as_str()?).ok()?)),
    })
}

/// A row of either database.
pub trait Cells {
    fn cell(&self, at: usize, kind: Kind) -> sqlx::Result<Cell>;
}

impl Cells for SqliteRow {
    fn cell(&self, at: usize, kind: Kind) -> sqlx::Result<Cell> {
        Ok(match kind {
            Kind::Integer => Cell::Integer(self.try_get(at)?),
            Kind::Text => Cell::Text(self.try_get(at)?),
            Kind::Bytes | Kind::Floats => Cell::Bytes(self.try_get(at)?),
        })
    }
}

impl Cells for PgRow {
    fn cell(&self, at: usize, kind: Kind) -> sqlx::Result<Cell> {
        Ok(match kind {
            Kind::Integer => Cell::Integer(self.try_get(at)?),
            Kind::Text => Cell::Text(self.try_get(at)?),
            Kind::Bytes => Cell::Bytes(self.try_get(at)?),
            Kind::Floats => {
                let floats: Option<Vec<f32>> = self.try_get(at)?;
                Cell::Bytes(floats.map(|it| it.into_iter().flat_map(f32::to_le_bytes).collect()))
            }
        })
    }
}

pub fn floats(bytes: Vec<u8>) -> Vec<f32> {
    bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect()
}
