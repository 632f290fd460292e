//! Transactions take turns at the one connection that writes, and those that queue together share
//! one sync of the disk.
//!
//! Each is a savepoint in a batch. Whoever opens a batch puts its commit at the back of the queue,
//! which is fair, after those that it wakes have had a moment to join.
//! No transaction's commit returns before its batch is on the disk.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use rusqlite::{Connection, ErrorCode};
use tokio::sync::{Mutex, OwnedMutexGuard, SetOnce};

use super::{
    rows::{Outcome, Statement},
    with,
};
use crate::store::{open::STATEMENT_TIMEOUT, outages::MAX_OUTAGE};

type Ending = Arc<SetOnce<Result<(), BatchFailed>>>;

/// Why a batch, with every transaction in it, was not committed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum BatchFailed {
    #[error("SQLite undid the transaction. Check that the disk has room")]
    Undone,
    #[error("cannot commit: {0}")]
    Refused(Arc<rusqlite::Error>),
}

pub struct Writer {
    connection: Connection,
    batch: Option<Batch>,
}

struct Batch {
    changes_before: u64,
    ending: Ending,
}

impl Writer {
    pub fn new(connection: Connection) -> Self {
        Self { connection, batch: None }
    }

    fn command(&self, text: &str) -> rusqlite::Result<()> {
        self.connection.prepare_cached(text)?.raw_execute().map(drop)
    }

    /// It waits that long for another process to let go of the database.
    fn open_batch(
        &mut self,
        shared: &Arc<Mutex<Self>>,
        patience: Duration,
    ) -> rusqlite::Result<()> {
        self.connection.busy_timeout(patience)?;
        self.command("BEGIN IMMEDIATE")?;
        self.batch =
            Some(Batch { changes_before: self.connection.total_changes(), ending: Arc::default() });
        let shared = shared.clone();
        tokio::spawn(async move {
            tokio::task::yield_now().await;
            let writer = shared.lock_owned().await;
            let has_changes = writer
                .batch
                .as_ref()
                .is_some_and(|it| it.changes_before != writer.connection.total_changes());
            with(writer, has_changes, |writer| writer.end_batch()).await.map(drop)
        });
        Ok(())
    }

    fn end_batch(&mut self) {
        let Some(batch) = self.batch.take() else { return };
        let committed = match self.connection.is_autocommit() {
            true => Err(BatchFailed::Undone),
            false => self.command("COMMIT").map_err(|error| BatchFailed::Refused(error.into())),
        };
        if !self.connection.is_autocommit() {
            self.command("ROLLBACK").ok();
        }
        batch.ending.set(committed).ok();
    }

    /// Between batches it shows only what is on the disk.
    pub fn at_rest(&self) -> Option<&Connection> {
        self.batch.is_none().then_some(&self.connection)
    }

    /// False if a reader kept the log from being emptied.
    pub fn rewrite(&mut self) -> rusqlite::Result<bool> {
        self.end_batch();
        self.connection.busy_timeout(STATEMENT_TIMEOUT)?;
        self.connection.execute_batch("PRAGMA temp_store = FILE; VACUUM")?;
        let is_held_up = |row: &rusqlite::Row| row.get::<_, bool>(0);
        Ok(!self.connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], is_held_up)?)
    }
}

/// A turn at the writer, inside a savepoint.
struct WriteLock {
    writer: OwnedMutexGuard<Writer>,
    is_kept: bool,
}

impl Drop for WriteLock {
    fn drop(&mut self) {
        let undone = if self.is_kept { Ok(()) } else { self.writer.command("ROLLBACK TO turn") };
        if undone.and_then(|()| self.writer.command("RELEASE turn")).is_err() {
            // Half a transaction must not be committed with the others, so they all fail.
            self.writer.command("ROLLBACK").ok();
            self.writer.end_batch();
        }
    }
}

/// Dropping it undoes it. It can read what others of its batch wrote before that is on the disk.
pub struct Transaction {
    /// None once a lengthy statement was given up.
    turn: Option<WriteLock>,
    ending: Ending,
}

impl Transaction {
    /// Another process that has the lock, such as `forget`, is sat out like an outage.
    pub async fn begin(queue: &Arc<Mutex<Writer>>) -> anyhow::Result<Self> {
        let mut writer = queue.clone().lock_owned().await;
        let (since, mut patience) = (Instant::now(), Duration::ZERO);
        while writer.batch.is_none() {
            let shared = queue.clone();
            let opened;
            (opened, writer) =
                with(writer, !patience.is_zero(), move |it| it.open_batch(&shared, patience))
                    .await?;
            match opened {
                Err(error)
                    if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                        && since.elapsed() < MAX_OUTAGE => {}
                opened => opened?,
            }
            patience = Duration::from_secs(1);
        }
        let ending = writer.batch.as_ref().ok_or(BatchFailed::Undone)?.ending.clone();
        writer.command("SAVEPOINT turn")?;
        Ok(Self { turn: Some(WriteLock { writer, is_kept: false }), ending })
    }

    pub async fn run(&mut self, statement: Statement) -> anyhow::Result<Outcome> {
        let turn = self.turn.take().context("the transaction was given up")?;
        // Some errors undo the whole batch, and the statement would then be committed by itself.
        ensure!(!turn.writer.connection.is_autocommit(), BatchFailed::Undone);
        let (outcome, turn) =
            with(turn, statement.is_lengthy, |turn| statement.run(&turn.writer.connection)).await?;
        self.turn = Some(turn);
        Ok(outcome?)
    }

    /// `meanwhile` runs once the next transaction can see this one, before it is on the disk.
    pub async fn commit(mut self, meanwhile: impl FnOnce()) -> anyhow::Result<()> {
        self.turn.take().context("the transaction was given up")?.is_kept = true;
        meanwhile();
        self.undo().await
    }

    /// Waits for the rest of its batch all the same.
    pub async fn undo(self) -> anyhow::Result<()> {
        drop(self.turn);
        Ok(self.ending.wait().await.clone()?)
    }
}
