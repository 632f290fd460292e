//! Deletes a person's sessions, journal, messages, audit entries and search index rows, but keeps
//! digests of recent event keys to drop redeliveries. It can also rewrite SQLite's file on disk.

use anyhow::ensure;
use teamhand_protocol::PersonId;

use super::{Pool, Sql, Store, Tx, ignored, index};

/// Ordered so that a row is deleted before any row that it refers to.
const ERASE: &[&str] = &[
    "DELETE FROM journal WHERE session_id IN (SELECT id FROM sessions WHERE owner = $1)",
    "DELETE FROM inbox WHERE owner = $1",
    "DELETE FROM sessions WHERE owner = $1",
    "DELETE FROM clicks WHERE owner = $1",
    "DELETE FROM outbox WHERE owner = $1",
    "DELETE FROM refusals WHERE owner = $1",
    "DELETE FROM floors WHERE owner = $1",
    "DELETE FROM audit WHERE owner = $1",
];

/// Locks the accounts' sessions, so that a run of theirs that is under way can store nothing more.
pub async fn lock_sessions(tx: &mut Tx<'_>, accounts: &[PersonId]) -> anyhow::Result<()> {
    let lock = Sql::read(
        "SELECT id FROM sessions WHERE owner IN (SELECT value FROM ID_LIST) ORDER BY id FOR UPDATE",
    );
    lock.json(&accounts)?.rows(tx.on()).await.map(drop)
}

/// Deletes the person's rows, and returns how many. Call it after the layers above have deleted
/// theirs, which refer to these.
pub async fn erase_sessions(tx: &mut Tx<'_>, person: &PersonId) -> anyhow::Result<u64> {
    ignored::ignore_events_of(tx, person).await?;
    index::unindex_owner(tx, person).await?;
    delete_rows(tx, ERASE, person).await
}

/// Runs each statement with the person as `$1`, and says how many rows they changed in all.
pub async fn delete_rows(
    tx: &mut Tx<'_>,
    statements: &[&'static str],
    person: &PersonId,
) -> anyhow::Result<u64> {
    let mut rows = 0;
    for statement in statements {
        rows += Sql::write(statement).text(person).run(tx.on()).await?;
    }
    Ok(rows)
}

/// Rewrites a SQLite database, which leaves deleted bytes in its free pages and in its log.
pub async fn overwrite_deleted_bytes(store: &Store) -> anyhow::Result<()> {
    let Pool::Sqlite(sqlite) = &store.pool else { return Ok(()) };
    ensure!(
        sqlite.rewrite().await?,
        "their rows are deleted, but a reader such as `teamhand export` keeps the bytes in the \
         database's files. Run this again when it has ended."
    );
    Ok(())
}
