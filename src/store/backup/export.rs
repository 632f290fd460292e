//! Writes one snapshot of the store to a file. It takes no lock that a writer would wait for, and
//! does not migrate, so a new binary can back up a store that an old one is serving.

use std::path::Path;

use anyhow::ensure;
use futures::TryStreamExt;

use super::{
    RowCounts,
    connection::{BackupConnection, Purpose},
    file::{BackupLine, Writer},
    schema,
};
use crate::store::open::StoreConfig;

pub async fn export(
    config: &StoreConfig,
    data_dir: &Path,
    path: &Path,
) -> anyhow::Result<RowCounts> {
    let mut connection = BackupConnection::open(config, data_dir, Purpose::Export).await?;
    let mut tx = connection.begin().await?;
    let version = tx.version().await?;
    ensure!(version > 0, "there is nothing to export: this store has never been used.");

    let (mut file, mut counts) = (Writer::create(path, version)?, RowCounts::default());
    for table in schema::at(version).await? {
        let (name, columns) = (table.name.clone(), table.column_names());
        file.write(&BackupLine::Table { name, columns, last_id: tx.last_id(&table).await? })?;
        let count = counts.0.entry(table.name.clone()).or_default();
        let mut rows = tx.rows(&table);
        while let Some(row) = rows.try_next().await? {
            file.write(&BackupLine::Row(row))?;
            *count += 1;
        }
    }
    tx.commit().await?;
    connection.close().await?;
    file.write(&BackupLine::End { rows: counts.rows() })?;
    file.finish()?;
    Ok(counts)
}
