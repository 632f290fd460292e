//! Erases one person's data from all tables and from Redis, and records that in the audit log.

use anyhow::Context;
use teamhand_protocol::PersonId;

use crate::{
    engine::feature::Features,
    store::{AuditAction, Store, audit, erasure},
};

pub const REDIS_IS_DOWN: &str =
    "Redis cannot be reached, and may hold copies of theirs. Run this again when it is back";

/// The statements for the engine's tables. A row is deleted before the row that it refers to.
const ERASE: &[&str] = &[
    "DELETE FROM concerns WHERE person = $1 OR approval_id IN (SELECT id FROM approvals WHERE owner = $1)",
    "DELETE FROM edits WHERE owner = $1 OR approval_id IN (SELECT id FROM approvals WHERE owner = $1)",
    "DELETE FROM approvals WHERE owner = $1",
    "DELETE FROM subagents WHERE session_id IN (SELECT id FROM sessions WHERE owner = $1)",
    "DELETE FROM scheduled_runs WHERE owner = $1",
    "DELETE FROM waits WHERE owner = $1",
    "DELETE FROM files WHERE owner = $1",
    "DELETE FROM kept_files WHERE owner = $1",
    "DELETE FROM file_chunks WHERE owner = $1",
    "DELETE FROM file_reservations WHERE owner = $1",
    "DELETE FROM rated_calls WHERE owner = $1",
    "DELETE FROM mcp_accounts WHERE owner = $1",
    "DELETE FROM mcp_sign_ins WHERE owner = $1",
    "DELETE FROM runs WHERE owner = $1",
    "DELETE FROM usage WHERE owner = $1",
    "DELETE FROM reservations WHERE owner = $1",
    "DELETE FROM spending WHERE owner = $1",
];

/// Erases the data of all of a person's accounts, and returns how many rows were deleted.
pub async fn erase_person(
    store: &Store,
    features: &Features,
    accounts: &[PersonId],
) -> anyhow::Result<u64> {
    if let Some(answer) = store.cache.ping().await {
        answer.context(REDIS_IS_DOWN)?;
    }
    let (mut tx, mut rows) = (store.begin().await?, 0);
    erasure::lock_sessions(&mut tx, accounts).await?;
    for account in accounts {
        for feature in features.iter() {
            rows += feature.erase(&mut tx, account).await?;
        }
        rows += erasure::delete_rows(&mut tx, ERASE, account).await?;
        rows += erasure::erase_sessions(&mut tx, account).await?;
    }
    if rows > 0 {
        let erased =
            AuditAction { act: "person_erased", by: None, on: "store", whose: None, run: None };
        audit::audit_action(&mut tx, erased).await?;
    }
    tx.commit().await?;

    // One feature's failure, such as an outage of Redis, must not leave another's rows behind.
    let mut outcome = Ok(());
    for feature in features.iter() {
        outcome = outcome.and(feature.after_erasure(store, accounts).await);
    }
    outcome?;
    for account in accounts {
        store.cache.drop_summaries(account).await.context(REDIS_IS_DOWN)?;
    }
    erasure::overwrite_deleted_bytes(store).await.map(|()| rows)
}
