//! Token buckets that replicas share in the table `rations`, such as for a chat webhook's rate
//! limit.

use std::time::Duration;

use teamhand_protocol::Route;
use teamhand_text::digest;

use super::{Dialect, Sql, Store, millis};

const MINUTE: Duration = Duration::from_secs(60);

/// Takes a token from a bucket that holds `per_minute` and refills at that rate. Returns false if
/// it is empty. On SQLite, which has no replicas, it always succeeds without a write.
pub async fn take_token(
    store: &Store,
    route: &Route,
    bucket: &str,
    per_minute: u32,
) -> anyhow::Result<bool> {
    let Dialect::Postgres = store.dialect() else { return Ok(true) };
    let take = Sql::write(
        "INSERT INTO rations (key, full_at) VALUES ($1, TIMER_MS + $2)
        ON CONFLICT (key) DO UPDATE SET full_at = GREATEST(rations.full_at, TIMER_MS) + $2
        WHERE rations.full_at + $2 <= TIMER_MS + $3",
    );
    let take = take.text(digest([route.as_str(), bucket])).int(millis(MINUTE / per_minute.max(1)));
    Ok(take.int(millis(MINUTE)).run(store.on()).await? == 1)
}

pub async fn prune_rate_buckets(store: &Store) -> anyhow::Result<()> {
    Sql::write("DELETE FROM rations WHERE full_at < TIMER_MS").run(store.on()).await.map(drop)
}
