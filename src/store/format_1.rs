//! Migrates the journal of format 1, whose events have no kind and no version.

use super::{Sql, Store};

/// Each batch is its own transaction, so a crash loses one batch's work and nothing else.
const BATCH_EVENTS: i64 = 2_000;

/// Fills in each event's kind and version. Its text stays: it starts with its type, and is version
/// 1 of that kind. Replicas that start together share the work, and none returns before it is done.
pub async fn migrate_journal(store: &Store) -> anyhow::Result<()> {
    let is_pending =
        || Sql::read("SELECT 1 FROM journal WHERE kind IS NULL LIMIT 1").row(store.on());
    if is_pending().await?.is_none() {
        return Ok(());
    }
    tracing::info!("migrating the journal");
    while is_pending().await?.is_some() {
        let update = Sql::write(
            r#"WITH batch AS MATERIALIZED (SELECT session_id, seq FROM journal WHERE kind IS NULL
                ORDER BY session_id, seq LIMIT $1 FOR UPDATE)
            UPDATE journal SET
                kind = substr(event, 10, strpos(substr(event, 10, 40) || '"', '"') - 1),
                version = CASE WHEN substr(event, 1, 9) = '{"type":"' THEN 1 ELSE 0 END
            WHERE (session_id, seq) IN (SELECT session_id, seq FROM batch)"#,
        );
        update.int(BATCH_EVENTS).run(store.on()).await?;
    }
    tracing::info!("the journal is migrated");
    Ok(())
}
