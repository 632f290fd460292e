//! Measures how much work is waiting, on all replicas together.

use teamhand_protocol::Route;

use super::{Sql, Store};

pub struct Backlog {
    /// What waits: `runs` for a worker, `sends` for a platform, or `approvals` for a person.
    pub queue: String,
    pub depth: i64,
    pub oldest_ms: i64,
}

pub async fn backlogs(store: &Store) -> anyhow::Result<Vec<Backlog>> {
    let select = Sql::read("SELECT 'runs' AS queue, COUNT(*) AS depth, COALESCE(TIMER_MS - MIN(due_at), 0) AS age FROM sessions WHERE due_at <= TIMER_MS
        UNION ALL SELECT 'sends', COUNT(*), COALESCE(NOW_MS - MIN(created_at), 0) FROM outbox WHERE due_at IS NOT NULL
        UNION ALL SELECT 'approvals', COUNT(*), COALESCE(NOW_MS - MIN(created_at), 0) FROM approvals
          WHERE closed_at IS NULL AND signature IS NOT NULL");
    let rows = select.lengthy().rows(store.on()).await?;
    let backlogs = rows.iter().map(|row| {
        let queue = row.text("queue")?.into();
        Ok(Backlog { queue, depth: row.int("depth")?, oldest_ms: row.int("age")? })
    });
    backlogs.collect()
}

/// Whether any session of the route needs or has a worker, or any message is still to be sent.
pub async fn is_busy(store: &Store, route: &Route) -> anyhow::Result<bool> {
    let busy = Sql::read(
        "SELECT 1 WHERE
        EXISTS (SELECT 1 FROM sessions WHERE route = $1 AND due_at IS NOT NULL)
        OR EXISTS (SELECT 1 FROM outbox WHERE route = $1 AND due_at IS NOT NULL)",
    );
    Ok(busy.text(route).row(store.on()).await?.is_some())
}
