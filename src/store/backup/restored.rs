//! Prepares a restored store for use: releases its leases, requeues unsent messages, invalidates
//! the cache, and marks the existing runs as older than the restore. Also reads those marks.

use jiff::Timestamp;

use crate::{
    domain::{RunId, random_code},
    store::{Sql, Store},
};

/// Releases all leases, since their holders are gone. Marks every run so far, since the lost store
/// may have continued it.
pub const AFTER_RESTORE: &[&str] = &[
    "UPDATE sessions SET worker = NULL, due_at = TIMER_MS WHERE worker IS NOT NULL",
    // Counts one attempt, so adapters check for a duplicate: the old store may have sent it since.
    "UPDATE outbox SET due_at = TIMER_MS, attempts = CASE WHEN attempts = 0 THEN 1 ELSE attempts END
        WHERE due_at IS NOT NULL",
    "UPDATE socket_leases SET holder = NULL",
    "DELETE FROM reservations",
    "UPDATE mcp_accounts SET refreshing_until = 0",
    "UPDATE knowledge_spaces SET busy_until = 0",
    // The old store may have sent these reminders.
    "UPDATE colleague_messages SET remind_at = NULL WHERE remind_at <= NOW_MS",
    "UPDATE room_backfills SET claim = NULL, due_at = 0 WHERE attempts > 0",
    "UPDATE watched_messages SET claimed_until = 0 WHERE due_at IS NOT NULL",
    "DELETE FROM restores",
    "INSERT INTO restores (restored_at) VALUES (NOW_MS)",
    "UPDATE runs SET predates_restore = 1",
];
/// Sets new cache versions, so that Redis serves none of the copies that it has.
pub const INVALIDATE_CACHE: [&str; 2] = [
    "UPDATE memory_versions SET version = $1",
    "UPDATE sessions SET summary_version = $1 WHERE summary_version IS NOT NULL",
];

/// Marks a store that was restored by other means than an import, which does this itself.
pub async fn mark_restored(store: &Store) -> anyhow::Result<()> {
    let mut tx = store.begin().await?;
    for statement in AFTER_RESTORE {
        Sql::write(statement).run(tx.on()).await?;
    }
    for statement in INVALIDATE_CACHE {
        Sql::write(statement).text(random_code(16)).run(tx.on()).await?;
    }
    tx.commit().await
}

/// When the store was restored. It is read once, since no process serves a store during a restore.
pub async fn read_restore(store: &Store) -> anyhow::Result<Option<Timestamp>> {
    let row = Sql::read("SELECT restored_at FROM restores").row(store.on()).await?;
    row.map(|row| Ok(Timestamp::from_millisecond(row.int("restored_at")?)?)).transpose()
}

/// Whether the run is older than the restore. A deleted run is older than any other, so it counts.
pub async fn predates_restore(store: &Store, run: &RunId) -> anyhow::Result<bool> {
    let select = Sql::read("SELECT 1 FROM runs WHERE id = $1 AND predates_restore = 0");
    Ok(select.text(run).row(store.on()).await?.is_none())
}
