//! Who works on which session. Every claim raises the session's fencing number, and every write
//! names the number it holds, so a worker that was only paused finds that it may write no more.

use teamhand_protocol::Route;

use super::{Store, inbox::session_from, sql::sql};
use crate::session::{Session, SessionId, WorkerId};

#[derive(Clone, Debug)]
pub struct Lease {
    pub session: Session,
    pub fence: i64,
    /// How many workers in a row lost the session without making progress.
    pub losses: i64,
    pub(super) summary_version: Option<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("another worker has taken over the session")]
pub struct LeaseLost;

impl Store {
    /// Claims sessions that wait or whose lease has run out, each in its turn.
    pub async fn claim(
        &self,
        worker: &WorkerId,
        route: &Route,
        most: usize,
    ) -> anyhow::Result<Vec<Lease>> {
        let claim = sql("WITH due AS MATERIALIZED (
                SELECT id FROM sessions WHERE route = $3 AND due_at <= NOW_MS
                AND (worker IS NULL OR due_at <= $5)
                ORDER BY turn_at, id LIMIT $4 FOR UPDATE SKIP LOCKED)
            UPDATE sessions SET worker = $1, due_at = NOW_MS + $2, fence = fence + 1,
                losses = CASE WHEN worker IS NULL THEN losses ELSE losses + 1 END
            WHERE id IN (SELECT id FROM due) RETURNING id, owner, place, lineage, fence, losses, summary_version")
        .text(worker)
        .int(self.lease_ms())
        .text(route)
        .int(i64::try_from(most)?)
        .int(self.horizon());
        let rows = claim.rows(self.on()).await?;
        rows.iter()
            .map(|row| {
                let (fence, losses) = (row.int("fence")?, row.int("losses")?);
                let summary_version = row.maybe_text("summary_version")?.map(Into::into);
                Ok(Lease { session: session_from(row)?, fence, losses, summary_version })
            })
            .collect()
    }

    /// Extends the worker's leases on these sessions, and returns those that it still holds.
    pub async fn renew(
        &self,
        worker: &WorkerId,
        sessions: &[SessionId],
    ) -> anyhow::Result<Vec<SessionId>> {
        // A process that is paused with one row locked must not cost this one all its leases.
        let renew = sql("UPDATE sessions SET due_at = NOW_MS + $2 WHERE id IN (
                SELECT id FROM sessions WHERE id IN (SELECT CAST(value AS BIGINT) FROM ID_LIST)
                AND worker = $3 FOR UPDATE SKIP LOCKED)")
        .json(&sessions)?
        .int(self.lease_ms())
        .text(worker);
        if renew.run(self.on()).await? == u64::try_from(sessions.len())? {
            return Ok(sessions.to_vec());
        }
        let held = sql("SELECT id FROM sessions
            WHERE id IN (SELECT CAST(value AS BIGINT) FROM ID_LIST) AND worker = $2");
        held.json(&sessions)?
            .text(worker)
            .rows(self.on())
            .await?
            .iter()
            .map(|row| Ok(SessionId(row.int("id")?)))
            .collect()
    }
}
