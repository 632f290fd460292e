//! Group commit: transactions queue for the one connection that writes, and those that queue
//! together share one sync of the disk. That connection also vacuums the file.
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

use super::{Sqlite, execute, run_with};
use crate::{Outcome, SHORT_TIMEOUT, Statement, errors::MAX_OUTAGE};

type BatchResult = Arc<SetOnce<Result<(), BatchFailed>>>;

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
    result: BatchResult,
}

impl Writer {
    pub fn new(connection: Connection) -> Self {
        Self { connection, batch: None }
    }

    fn command(&self, text: &str) -> rusqlite::Result<()> {
        self.connection.prepare_cached(text)?.raw_execute().map(drop)
    }

    /// Begins a batch and schedules its commit. Waits up to `timeout` for another process's lock.
    fn open_batch(&mut self, shared: Arc<Mutex<Self>>, timeout: Duration) -> rusqlite::Result<()> {
        self.connection.busy_timeout(timeout)?;
        self.command("BEGIN IMMEDIATE")?;
        self.batch =
            Some(Batch { changes_before: self.connection.total_changes(), result: Arc::default() });

        tokio::spawn(async move {
            tokio::task::yield_now().await;
            let writer = shared.lock_owned().await;
            let changes = writer.connection.total_changes();
            let has_changes = writer.batch.as_ref().is_some_and(|it| it.changes_before != changes);
            run_with(writer, has_changes, |writer| writer.end_batch()).await.map(drop)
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
        batch.result.set(committed).ok();
    }

    /// The connection, if no batch is open. It then shows only what is on the disk.
    pub fn idle_connection(&self) -> Option<&Connection> {
        self.batch.is_none().then_some(&self.connection)
    }

    /// Vacuums the file and empties the log. Returns false if a reader prevented the latter.
    pub fn rewrite(&mut self) -> rusqlite::Result<bool> {
        self.end_batch();
        self.connection.busy_timeout(SHORT_TIMEOUT)?;
        // The copy that a vacuum makes may be too large for memory.
        let vacuumed = self.connection.execute_batch("PRAGMA temp_store = FILE; VACUUM");
        vacuumed.and(self.connection.execute_batch("PRAGMA temp_store = MEMORY"))?;
        let is_held_up = |row: &rusqlite::Row| row.get::<_, bool>(0);
        Ok(!self.connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], is_held_up)?)
    }
}

/// Exclusive use of the writer, inside a savepoint.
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

/// One transaction in a batch. Dropping it rolls it back. It can read what others of its batch
/// wrote before that is on the disk.
pub struct Savepoint {
    /// None once a lengthy statement was cancelled.
    write_lock: Option<WriteLock>,
    result: BatchResult,
}

impl Savepoint {
    /// Joins or opens a batch. While another process has the lock, it retries as in an outage.
    pub(crate) async fn begin(sqlite: &Sqlite) -> anyhow::Result<Self> {
        let mut writer = sqlite.writer.clone().lock_owned().await;
        let (since, mut lock_timeout) = (Instant::now(), Duration::ZERO);
        while writer.batch.is_none() {
            let shared = sqlite.writer.clone();
            let open = move |it: &mut OwnedMutexGuard<Writer>| it.open_batch(shared, lock_timeout);
            let opened;
            (opened, writer) = run_with(writer, !lock_timeout.is_zero(), open).await?;
            match opened {
                Err(error)
                    if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                        && since.elapsed() < MAX_OUTAGE => {}
                opened => opened?,
            }
            lock_timeout = Duration::from_secs(1);
        }
        let result = writer.batch.as_ref().ok_or(BatchFailed::Undone)?.result.clone();
        writer.command("SAVEPOINT turn")?;
        Ok(Self { write_lock: Some(WriteLock { writer, is_kept: false }), result })
    }

    pub(crate) async fn run(&mut self, statement: Statement) -> anyhow::Result<Outcome> {
        let write_lock = self.write_lock.take().context("the transaction was given up")?;
        // Some errors undo the whole batch, and the statement would then be committed by itself.
        ensure!(!write_lock.writer.connection.is_autocommit(), BatchFailed::Undone);
        let is_lengthy = statement.is_lengthy;
        let work = |lock: &mut WriteLock| execute(&lock.writer.connection, statement);
        let (outcome, write_lock) = run_with(write_lock, is_lengthy, work).await?;
        self.write_lock = Some(write_lock);
        Ok(outcome?)
    }

    /// Keeps the changes and waits for the batch to reach the disk. `on_visible` runs in between.
    pub(crate) async fn commit(mut self, on_visible: impl FnOnce()) -> anyhow::Result<()> {
        self.write_lock.take().context("the transaction was given up")?.is_kept = true;
        on_visible();
        self.roll_back().await
    }

    /// Rolls back unless `commit` has kept the changes, and waits for the batch to end.
    pub(crate) async fn roll_back(self) -> anyhow::Result<()> {
        drop(self.write_lock);
        Ok(self.result.wait().await.clone()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sqlite::connect;

    #[test]
    fn temporary_data_is_in_memory_again_after_a_rewrite_even_if_that_fails() {
        const IN_MEMORY: i64 = 2;
        let mut writer = Writer::new(connect(":memory:".as_ref()).unwrap());
        let temp_store = |writer: &Writer| -> i64 {
            writer.connection.query_row("PRAGMA temp_store", [], |row| row.get(0)).unwrap()
        };
        writer.command("CREATE TABLE notes (text)").unwrap();

        assert!(writer.rewrite().unwrap());
        assert_eq!(temp_store(&writer), IN_MEMORY);

        writer.connection.execute_batch("PRAGMA query_only = ON").unwrap();
        writer.rewrite().unwrap_err();
        assert_eq!(temp_store(&writer), IN_MEMORY);
    }
}
