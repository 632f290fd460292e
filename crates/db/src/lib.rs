//! Runs the same SQL on SQLite, with group commit, or on a pool of Postgres connections.
//!
//! It knows no table, and nothing of sessions or people.

mod dialect;
mod errors;
mod postgres;
mod row;
mod sqlite;
mod statement;
mod timer;

use std::{sync::Arc, time::Duration};

pub use self::{
    dialect::{Dialect, Translated},
    errors::{RETRY_INTERVAL, is_outage, is_timeout, is_write_refusal, retry_outages},
    postgres::Postgres,
    row::Row,
    sqlite::Sqlite,
    statement::{Outcome, Statement, Value},
    timer::{Timer, millis},
};

/// The timeout of a statement that somebody waits on, and of any wait for a connection.
pub const SHORT_TIMEOUT: Duration = Duration::from_secs(10);

/// The connections to one database. Clones share them.
#[derive(Clone)]
pub enum Pool {
    Sqlite(Arc<Sqlite>),
    Postgres(Postgres),
}

impl Pool {
    /// Runs a statement by itself. A write is committed before this returns.
    pub async fn run(&self, statement: Statement) -> anyhow::Result<Outcome> {
        match self {
            Self::Sqlite(pool) => pool.run(statement).await,
            Self::Postgres(pool) => pool.acquire(statement.timeout).await?.run(statement).await,
        }
    }

    pub async fn begin(&self, timeout: Duration) -> anyhow::Result<Transaction> {
        Ok(match self {
            Self::Sqlite(pool) => Transaction::Sqlite(sqlite::Savepoint::begin(pool).await?),
            Self::Postgres(pool) => Transaction::Postgres(Box::pin(pool.begin(timeout)).await?),
        })
    }
}

/// An open transaction. Dropping it rolls it back.
pub enum Transaction {
    Sqlite(sqlite::Savepoint),
    Postgres(postgres::PooledConnection),
}

impl Transaction {
    pub async fn run(&mut self, statement: Statement) -> anyhow::Result<Outcome> {
        match self {
            Self::Sqlite(tx) => tx.run(statement).await,
            Self::Postgres(tx) => tx.run(statement).await,
        }
    }

    /// Commits. `on_visible` runs once the next transaction can see this one. On SQLite that is
    /// early enough for a task that it wakes to join the batch, and commit or fail with it.
    pub async fn commit(self, timeout: Duration, on_visible: impl FnOnce()) -> anyhow::Result<()> {
        match self {
            Self::Sqlite(tx) => tx.commit(on_visible).await,
            Self::Postgres(tx) => {
                Ok(Box::pin(tx.end("COMMIT", timeout)).await.map(|()| on_visible())?)
            }
        }
    }

    /// Rolls back, and waits until the rows that it read are on disk. On SQLite they may belong to
    /// an uncommitted batch.
    pub async fn roll_back(self) -> anyhow::Result<()> {
        let Self::Sqlite(tx) = self else { return Ok(()) };
        tx.roll_back().await
    }
}
