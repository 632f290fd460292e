//! Lists the tables of one schema version, by migrating a database in memory. That also leaves out
//! any other tables that share a Postgres database.

use anyhow::{Context, bail};
use serde_json::Value;
use sqlx::{AssertSqlSafe, Connection, SqliteConnection};

use super::cells::{Cell, Kind, from_json};
use crate::store::open;

pub struct Table {
    pub name: String,
    pub columns: Vec<(String, Kind)>,
    /// The auto-increment column.
    pub identity: Option<String>,
    /// How many rows the migrations put in.
    pub seeds: i64,
    refers_to: Vec<String>,
}

impl Table {
    pub fn column_names(&self) -> Vec<String> {
        self.columns.iter().map(|(name, _)| name.clone()).collect()
    }

    /// None if the row does not fit.
    pub fn cells(&self, row: Vec<Value>) -> Option<Vec<Cell>> {
        if row.len() != self.columns.len() {
            return None;
        }
        self.columns.iter().zip(row).map(|((_, kind), value)| from_json(*kind, value)).collect()
    }
}

/// The tables at this version, each after those that it refers to.
pub async fn at(version: i64) -> anyhow::Result<Vec<Table>> {
    let mut db = SqliteConnection::connect("sqlite::memory:").await?;
    // SQLite takes any word for a type, so ours can stay and be read back.
    let types = [open::SQLITE_TYPES[0], "BINARY_DATA", "FLOAT_LIST"];
    open::migrator(types).run_to(version, &mut db).await?;

    let names = "SELECT name FROM sqlite_master
        WHERE type = 'table' AND name NOT IN ('sqlite_sequence', '_sqlx_migrations') ORDER BY name";
    let mut waiting = Vec::new();
    for name in sqlx::query_scalar(names).fetch_all(&mut db).await? {
        waiting.push(describe(&mut db, name).await?);
    }
    let mut tables: Vec<Table> = Vec::new();
    while !waiting.is_empty() {
        let is_placed = |name: &String| tables.iter().any(|table| table.name == *name);
        let next = waiting.iter().position(|table| table.refers_to.iter().all(is_placed));
        tables.push(waiting.remove(next.context("the store's tables refer to each other")?));
    }
    Ok(tables)
}

async fn describe(db: &mut SqliteConnection, name: String) -> anyhow::Result<Table> {
    let (mut columns, mut identity) = (Vec::new(), None);
    let select = sqlx::query_as("SELECT name, type, pk FROM pragma_table_info($1) ORDER BY cid");
    let declared: Vec<(String, String, bool)> = select.bind(&name).fetch_all(&mut *db).await?;
    for (column, word, is_key) in declared {
        let kind = match word.as_str() {
            "INTEGER" if is_key => {
                identity = Some(column.clone());
                Kind::Integer
            }
            "BIGINT" => Kind::Integer,
            "TEXT" => Kind::Text,
            "BINARY_DATA" => Kind::Bytes,
            "FLOAT_LIST" => Kind::Floats,
            _ => bail!("a backup cannot hold {name}.{column}, whose type is {word}"),
        };
        columns.push((column, kind));
    }
    let select = r#"SELECT "table" FROM pragma_foreign_key_list($1) WHERE "table" <> $1"#;
    let refers_to = sqlx::query_scalar(select).bind(&name).fetch_all(&mut *db).await?;
    let count = AssertSqlSafe(format!("SELECT COUNT(*) FROM \"{name}\""));
    let seeds = sqlx::query_scalar(count).fetch_one(db).await?;
    Ok(Table { name, columns, identity, seeds, refers_to })
}
