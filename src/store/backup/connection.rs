//! The SQL of a backup's export and import: it reads, locks, migrates and fills tables. It has its
//! own connection, for one long transaction that the pool's timeouts would end. Every name in these
//! statements comes from the migrations, never from a file.

use std::{fs::File, path::Path};

use anyhow::{Context, anyhow, ensure};
use futures::{StreamExt, stream::BoxStream};
use secrecy::ExposeSecret;
use serde_json::Value;
use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection, PgConnection, Postgres, QueryBuilder, Sqlite,
    SqliteConnection, Transaction,
    migrate::{Migrate, MigrateError, Migrator},
};

use super::{
    cells::{Cell, Cells, Kind, floats, to_json},
    schema::Table,
};
use crate::store::{Dialect, StoreConfig, open, sql::translate_standalone};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Export,
    Import,
}

pub struct BackupConnection {
    connection: Either<SqliteConnection, PgConnection>,
    purpose: Purpose,
    _migration_lock: Option<File>,
}

enum Either<S, P> {
    Sqlite(S),
    Postgres(P),
}

/// Expands the same code for each database.
macro_rules! either {
    ($either:expr, $db:ident => $code:expr) => {
        match $either {
            Either::Sqlite($db) => $code,
            Either::Postgres($db) => $code,
        }
    };
}

impl BackupConnection {
    /// Connects. An import takes the migration lock, so a process that starts meanwhile waits.
    pub async fn open(
        config: &StoreConfig,
        data_dir: &Path,
        purpose: Purpose,
    ) -> anyhow::Result<Self> {
        if let Some(url) = &config.database_url {
            let (mut connection, _) = open::connect_to_postgres(url.expose_secret()).await?;
            let no_timeouts =
                "SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0";
            sqlx::raw_sql(no_timeouts).execute(&mut connection).await?;
            if purpose == Purpose::Import {
                connection.lock().await?;
            }
            let connection = Either::Postgres(connection);
            return Ok(Self { connection, purpose, _migration_lock: None });
        }
        let (file, mut lock) = (data_dir.join(open::SQLITE_FILE), None);
        if purpose == Purpose::Import {
            open::make_data_dir(data_dir)?;
            lock = Some(open::lock_for_migrations(data_dir).await?);
        } else {
            ensure!(
                tokio::fs::try_exists(&file).await.unwrap_or(true),
                "there is nothing to export: {} does not exist. Check data_dir and --config.",
                file.display()
            );
        }
        // A row can be a file of 20 MiB.
        let options = open::sqlite_options(&file).row_buffer_size(2);
        let connection =
            options.connect().await.map_err(|error| open::unusable(data_dir, &error))?;
        Ok(Self { connection: Either::Sqlite(connection), purpose, _migration_lock: lock })
    }

    pub async fn begin(&mut self) -> anyhow::Result<BackupTx<'_>> {
        let (sqlite, postgres) = match self.purpose {
            Purpose::Export => ("BEGIN", "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"),
            Purpose::Import => ("BEGIN IMMEDIATE", "BEGIN ISOLATION LEVEL READ COMMITTED"),
        };
        Ok(BackupTx(match &mut self.connection {
            Either::Sqlite(db) => Either::Sqlite(db.begin_with(sqlite).await?),
            Either::Postgres(db) => Either::Postgres(db.begin_with(postgres).await?),
        }))
    }

    pub async fn close(self) -> anyhow::Result<()> {
        Ok(either!(self.connection, db => db.close().await)?)
    }
}

/// The transaction of an export or an import. Dropping it rolls it back.
pub struct BackupTx<'l>(Either<Transaction<'l, Sqlite>, Transaction<'l, Postgres>>);

impl BackupTx<'_> {
    pub fn is_postgres(&self) -> bool {
        matches!(self.0, Either::Postgres(_))
    }

    /// Translates and runs one of the program's own statements, with no arguments.
    pub async fn run(&mut self, statement: &'static str) -> anyhow::Result<()> {
        let dialect = if self.is_postgres() { Dialect::Postgres } else { Dialect::Sqlite };
        self.execute(translate_standalone(dialect, statement)).await
    }

    pub async fn commit(self) -> anyhow::Result<()> {
        Ok(either!(self.0, tx => tx.commit().await)?)
    }

    pub async fn execute(&mut self, statement: String) -> anyhow::Result<()> {
        let statement = sqlx::raw_sql(AssertSqlSafe(statement));
        Ok(either!(&mut self.0, tx => statement.execute(&mut **tx).await.map(drop))?)
    }

    async fn number(&mut self, select: String) -> anyhow::Result<i64> {
        let select = AssertSqlSafe(select);
        Ok(either!(&mut self.0, tx => sqlx::query_scalar(select).fetch_one(&mut **tx).await)?)
    }

    fn migrator(&self) -> Migrator {
        open::migrator(if self.is_postgres() { open::POSTGRES_TYPES } else { open::SQLITE_TYPES })
    }

    /// How many migrations the store has had, all of which have to be this build's.
    pub async fn version(&mut self) -> anyhow::Result<i64> {
        let is_set_up = match self.0 {
            Either::Sqlite(_) => {
                "SELECT COUNT(*) FROM sqlite_master WHERE name = '_sqlx_migrations'"
            }
            Either::Postgres(_) => "SELECT COUNT(to_regclass('_sqlx_migrations'))",
        };
        if self.number(is_set_up.into()).await? == 0 {
            return Ok(0);
        }
        let ours = self.migrator();
        let applied =
            either!(&mut self.0, tx => tx.list_applied_migrations("_sqlx_migrations").await)?;
        for migration in &applied {
            let version = migration.version;
            let own = ours.iter().find(|own| own.version == version);
            let own = own.ok_or_else(|| open::explain(MigrateError::VersionMissing(version)))?;
            if own.checksum != migration.checksum {
                return Err(open::explain(MigrateError::VersionMismatch(version)));
            }
        }
        Ok(applied.last().map_or(0, |migration| migration.version))
    }

    pub async fn migrate_to(&mut self, version: i64) -> anyhow::Result<()> {
        let migrator = self.migrator();
        either!(&mut self.0, tx => migrator.run_to(version, &mut **tx).await).map_err(open::explain)
    }

    /// Locks the table on Postgres. SQLite's one write lock covers it already.
    pub async fn lock(&mut self, table: &Table) -> anyhow::Result<()> {
        let Either::Postgres(_) = self.0 else { return Ok(()) };
        self.execute(format!("LOCK TABLE \"{}\"", table.name)).await
    }

    pub async fn has_more_than_seeds(&mut self, table: &Table) -> anyhow::Result<bool> {
        let beyond = format!("SELECT 1 FROM \"{}\" LIMIT 1 OFFSET {}", table.name, table.seeds);
        Ok(self.number(format!("SELECT COUNT(*) FROM ({beyond}) AS beyond")).await? > 0)
    }

    pub async fn last_id(&mut self, Table { name, identity, .. }: &Table) -> anyhow::Result<i64> {
        let Some(id) = identity else { return Ok(0) };
        let last = match self.0 {
            Either::Sqlite(_) => format!("(SELECT seq FROM sqlite_sequence WHERE name = '{name}')"),
            Either::Postgres(_) => format!("pg_sequence_last_value({})", sequence(name, id)),
        };
        self.number(format!("SELECT COALESCE({last}, 0)")).await
    }

    pub async fn set_last_id(&mut self, table: &Table, last: i64) -> anyhow::Result<()> {
        let Table { name, identity, .. } = table;
        let Some(id) = identity.as_ref().filter(|_| last > 0) else { return Ok(()) };
        self.execute(match self.0 {
            Either::Sqlite(_) => format!(
                "DELETE FROM sqlite_sequence WHERE name = '{name}';
                INSERT INTO sqlite_sequence (name, seq) VALUES ('{name}', {last})"
            ),
            Either::Postgres(_) => format!("SELECT setval({}, {last})", sequence(name, id)),
        })
        .await
    }

    /// Streams the rows in the order of their ids, so that a row can refer to an earlier one.
    pub fn rows<'t>(&'t mut self, table: &'t Table) -> BoxStream<'t, anyhow::Result<Vec<Value>>> {
        let columns = table.column_names().join("\", \"");
        let order = table.identity.as_ref().map(|id| format!("ORDER BY \"{id}\""));
        let (name, order) = (&table.name, order.unwrap_or_default());
        let select = format!("SELECT \"{columns}\" FROM \"{name}\" {order}");
        either!(&mut self.0, tx => {
            let rows = sqlx::query(AssertSqlSafe(select)).fetch(&mut **tx);
            rows.map(move |row| {
                let (row, kinds) = (row?, table.columns.iter().enumerate());
                let values = kinds.map(|(at, (_, kind))| row.cell(at, *kind).map(to_json));
                values.collect::<Result<_, _>>().with_context(|| format!("cannot read {}", table.name))
            })
            .boxed()
        })
    }

    pub async fn insert(&mut self, table: &Table, rows: Vec<Vec<Cell>>) -> anyhow::Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let (name, columns) = (&table.name, table.column_names().join("\", \""));
        let head = format!("INSERT INTO \"{name}\" (\"{columns}\") ");
        // The databases differ only in how they take floats.
        macro_rules! insert {
            ($db:ty, $tx:ident, $floats:expr) => {{
                let mut insert = QueryBuilder::<$db>::new(head);
                insert.push_values(rows, |mut values, row| {
                    for (cell, (_, kind)) in row.into_iter().zip(&table.columns) {
                        match (cell, kind) {
                            (Cell::Integer(integer), _) => values.push_bind(integer),
                            (Cell::Text(text), _) => values.push_bind(text),
                            (Cell::Bytes(it), Kind::Floats) => values.push_bind(it.map($floats)),
                            (Cell::Bytes(bytes), _) => values.push_bind(bytes),
                        };
                    }
                });
                insert.build().execute(&mut **$tx).await.map(drop)
            }};
        }
        let inserted = match &mut self.0 {
            Either::Sqlite(tx) => insert!(Sqlite, tx, std::convert::identity),
            Either::Postgres(tx) => insert!(Postgres, tx, floats),
        };
        inserted.map_err(|error| anyhow!("the store did not take the rows of {name}: {error}"))
    }
}

fn sequence(table: &str, column: &str) -> String {
    format!("CAST(pg_get_serial_sequence('{table}', '{column}') AS regclass)")
}
