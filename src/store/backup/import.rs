//! Fills an empty store from a backup, in one transaction: it drops the empty tables, creates the
//! backup's schema, inserts the rows, runs the later migrations, and marks the store as restored.

use std::path::Path;

use anyhow::{Context, bail, ensure};

use super::{
    RowCounts,
    connection::{BackupConnection, BackupTx, Purpose},
    file::{BackupLine, Reader},
    restored::{AFTER_RESTORE, INVALIDATE_CACHE},
    schema::{self, Table},
};
use crate::{
    domain::random_code,
    store::open::{self, StoreConfig},
};

/// SQLite takes 32,766 values in one statement.
const BATCH_VALUES: usize = 4_000;
const BATCH_BYTES: usize = 1 << 20;

const OTHER_SCHEMA: &str = "the backup was made by a build with another schema. Use that build.";

pub async fn import(
    config: &StoreConfig,
    data_dir: &Path,
    path: &Path,
) -> anyhow::Result<RowCounts> {
    let mut file = Reader::open(path)?;
    let mut connection = BackupConnection::open(config, data_dir, Purpose::Import).await?;
    let mut tx = connection.begin().await?;
    clear(&mut tx).await?;
    tx.migrate_to(file.schema).await?;
    let counts = load(&mut file, &mut tx).await?;
    tx.migrate_to(open::SCHEMA_VERSION).await?;
    for statement in AFTER_RESTORE {
        tx.run(statement).await?;
    }
    for statement in INVALIDATE_CACHE {
        tx.execute(statement.replace("$1", &format!("'{}'", random_code(16)))).await?;
    }
    tx.commit().await?;
    connection.close().await?;
    Ok(counts)
}

/// Drops an empty store's tables, which any command may have made with a later schema.
async fn clear(tx: &mut BackupTx<'_>) -> anyhow::Result<()> {
    let tables = schema::at(tx.version().await?).await?;
    for table in &tables {
        tx.lock(table).await?;
        ensure!(
            !tx.has_more_than_seeds(table).await?,
            "the store is not empty: its table {} has rows. Point {} at a new, empty {}, and import \
             before `serve` first runs there.",
            table.name,
            if tx.is_postgres() { "store.database_url" } else { "data_dir" },
            if tx.is_postgres() { "database" } else { "folder" },
        );
    }
    for table in tables.iter().rev() {
        tx.execute(format!("DROP TABLE \"{}\"", table.name)).await?;
    }
    tx.execute("DROP TABLE IF EXISTS _sqlx_migrations".into()).await
}

async fn load(file: &mut Reader, tx: &mut BackupTx<'_>) -> anyhow::Result<RowCounts> {
    let (tables, mut counts) = (schema::at(file.schema).await?, RowCounts::default());
    // The backup has its own copy of what the migrations put in.
    for table in tables.iter().rev().filter(|table| table.seeds > 0) {
        tx.execute(format!("DELETE FROM \"{}\"", table.name)).await?;
    }
    let mut line = file.read()?.0;
    while let BackupLine::Table { name, columns, last_id } = line {
        let is_match = |table: &&Table| table.name == name && table.column_names() == columns;
        let table = tables.iter().find(is_match).context(OTHER_SCHEMA)?;
        tx.set_last_id(table, last_id).await?;
        line = load_rows(file, tx, table, counts.0.entry(name).or_default()).await?;
    }
    if !matches!(line, BackupLine::End { rows } if rows == counts.rows()) {
        bail!(file.damaged());
    }
    ensure!(counts.0.len() == tables.len(), OTHER_SCHEMA);
    Ok(counts)
}

/// Inserts one table's rows, and returns the first line that is not a row.
async fn load_rows(
    file: &mut Reader,
    tx: &mut BackupTx<'_>,
    table: &Table,
    count: &mut u64,
) -> anyhow::Result<BackupLine> {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    loop {
        let (row, length) = match file.read()? {
            (BackupLine::Row(row), length) => (row, length),
            (other, _) => return tx.insert(table, batch).await.map(|()| other),
        };
        batch.push(table.cells(row).ok_or_else(|| file.damaged())?);
        (*count, bytes) = (*count + 1, bytes + length);
        if batch.len() * table.columns.len() >= BATCH_VALUES || bytes >= BATCH_BYTES {
            tx.insert(table, std::mem::take(&mut batch)).await?;
            bytes = 0;
        }
    }
}
