//! Stores which platform events to drop, although no inbox row marks them as duplicates.
//!
//! Only a digest of the event's key is kept, for the week in which a platform can redeliver it.

use teamhand_protocol::PersonId;
use teamhand_text::digest;

use super::{DAY_MS, Sql, Store, Tx};

/// Ignores the event from now on. Returns false if it was ignored already, or is in the inbox.
pub async fn ignore_event(tx: &mut Tx<'_>, key: &str) -> anyhow::Result<bool> {
    let insert = Sql::write(
        "INSERT INTO ignored_events (digest, created_at) SELECT $1, NOW_MS
        WHERE NOT EXISTS (SELECT 1 FROM inbox WHERE key = $2) ON CONFLICT (digest) DO NOTHING",
    );
    Ok(insert.text(digest([key])).text(key).run(tx.on()).await? == 1)
}

/// Ignores the person's recent messages and clicks. An erasure calls it before it deletes them.
pub async fn ignore_events_of(tx: &mut Tx<'_>, person: &PersonId) -> anyhow::Result<()> {
    let keys = Sql::read(
        "SELECT key FROM inbox WHERE owner = $1 AND created_at > NOW_MS - $2
        UNION ALL SELECT key FROM clicks WHERE owner = $1",
    );
    let keys = keys.text(person).int(7 * DAY_MS).rows(tx.on()).await?;
    let digests: anyhow::Result<Vec<_>> =
        keys.iter().map(|row| Ok(digest([row.text("key")?]))).collect();
    let insert = Sql::write(
        "INSERT INTO ignored_events (digest, created_at)
        SELECT value, NOW_MS FROM ID_LIST WHERE TRUE ON CONFLICT (digest) DO NOTHING",
    );
    insert.json(&digests?)?.run(tx.on()).await.map(drop)
}

/// Whether the event is in the inbox or is ignored.
pub async fn is_known_event(store: &Store, key: &str) -> anyhow::Result<bool> {
    let select = Sql::read(
        "SELECT 1 FROM inbox WHERE key = $1
        UNION ALL SELECT 1 FROM ignored_events WHERE digest = $2",
    );
    Ok(select.text(key).text(digest([key])).row(store.on()).await?.is_some())
}
