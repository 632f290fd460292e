//! What is done to a store that was restored from a backup, and what it then knows of that.

use jiff::Timestamp;

use crate::{
    domain::{RunId, random_code},
    store::{Store, sql::Sql},
};

/// Leases are released, since whoever held them is not coming back. Every request so far is marked,
/// since the store that was lost may have gone on with it.
pub const AFTER_RESTORE: &[&str] = &[
    "UPDATE sessions SET worker = NULL, due_at = TIMER_MS WHERE worker IS NOT NULL",
    // The old store may have sent it since. After an attempt, adapters look before they send.
    "UPDATE outbox SET due_at = TIMER_MS, attempts = CASE WHEN attempts = 0 THEN 1 ELSE attempts END
        WHERE due_at IS NOT NULL",
    "UPDATE turns SET holder = NULL",
    "DELETE FROM reservations",
    "UPDATE mcp_accounts SET refreshing_until = 0",
    "UPDATE knowledge_spaces SET busy_until = 0",
    "DELETE FROM restores",
    "INSERT INTO restores (restored_at) VALUES (NOW_MS)",
    "UPDATE runs SET predates_restore = 1",
];
/// Redis serves a copy only under the version named here, and has none under a new one.
pub const DISOWN_COPIES: [&str; 2] = [
    "UPDATE memory_versions SET version = $1",
    "UPDATE sessions SET summary_version = $1 WHERE summary_version IS NOT NULL",
];

/// For a store that was restored by other means than an import, which does the same.
pub async fn mark_restored(store: &Store) -> anyhow::Result<()> {
    let mut tx = store.begin().await?;
    for statement in AFTER_RESTORE {
        Sql::write(statement).run(tx.on()).await?;
    }
    for statement in DISOWN_COPIES {
        Sql::write(statement).text(random_code(16)).run(tx.on()).await?;
    }
    tx.commit().await
}

/// It is read once, since no process serves a store while it is being restored.
pub async fn read_restore(store: &Store) -> anyhow::Result<Option<Timestamp>> {
    let row = Sql::read("SELECT restored_at FROM restores").row(store.on()).await?;
    row.map(|row| Ok(Timestamp::from_millisecond(row.int("restored_at")?)?)).transpose()
}

/// A run that is no longer on record is older than any that is, and so counts too.
pub async fn predates_restore(store: &Store, run: &RunId) -> anyhow::Result<bool> {
    let select = Sql::read("SELECT 1 FROM runs WHERE id = $1 AND predates_restore = 0");
    Ok(select.text(run).row(store.on()).await?.is_none())
}
