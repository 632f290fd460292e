//! Claims, renews and releases leases, which give one worker a session for a time. Every claim
//! raises the session's fencing token, and every write checks it, so a worker that was only paused
//! cannot write after a takeover.

use teamhand_db::is_timeout;
use teamhand_protocol::Route;

use super::{Sql, SqlRow, Store, Wakeup, inbox::session_from};
use crate::domain::{Queue, Session, SessionId, WorkerId};

#[derive(Clone, Debug)]
pub struct Lease {
    pub session: Session,
    pub fencing_token: i64,
    /// How many workers in a row lost the session without making progress.
    pub losses: i64,
    /// A schedule or a webhook made the session, and its run has not begun.
    pub is_new_scheduled_run: bool,
    /// The cache version of the compaction from which the state is rebuilt, if there is one.
    pub summary_version: Option<String>,
}

impl Queue {
    /// Reads the queue from a row's `is_unattended` column.
    pub fn of(row: &SqlRow) -> anyhow::Result<Self> {
        Ok(if row.flag("is_unattended")? { Self::Unattended } else { Self::People })
    }

    pub fn wakeup(self, route: Route) -> Wakeup {
        match self {
            Self::People => Wakeup::Work(route),
            Self::Unattended => Wakeup::UnattendedWork(route),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("another worker has taken over the session")]
pub struct LeaseLost;

macro_rules! claim_in_order {
    ($order:literal) => {
        concat!("WITH due AS MATERIALIZED (
                SELECT id FROM sessions WHERE route = $3 AND is_unattended = $7 AND due_at <= TIMER_MS
                AND (worker IS NULL OR due_at <= $5 AND (worker <> $1 OR $6 = 1))
                AND strpos(skipped_by, $1) = 0
                ORDER BY ", $order, " LIMIT $4 FOR UPDATE SKIP LOCKED)
            UPDATE sessions SET worker = $1, due_at = TIMER_MS + $2, fencing_token = fencing_token + 1,
                losses = CASE WHEN worker IS NULL THEN losses ELSE losses + 1 END
            WHERE id IN (SELECT id FROM due)
            RETURNING id, owner, place, lineage, fencing_token, losses, summary_version,
                (SELECT session_id FROM scheduled_runs WHERE session_id = sessions.id AND sessions.last_seq = 0) AS new_run")
    };
}

/// Claims sessions that are due or whose lease has expired, in queue order. Without `retakes_own`,
/// the worker's own leases are left for it to renew.
pub async fn claim(
    store: &Store,
    worker: &WorkerId,
    route: &Route,
    queue: Queue,
    limit: usize,
    retakes_own: bool,
) -> anyhow::Result<Vec<Lease>> {
    let claim = Sql::write(match queue {
        Queue::People => claim_in_order!("turn_at, id"),
        // The index has this order, so thousands that are due need no sorting.
        Queue::Unattended => claim_in_order!("due_at"),
    });
    let claim = claim.text(worker).int(store.lease_ms()).text(route).int(i64::try_from(limit)?);
    let claim = claim.int(store.takeover_cutoff()).flag(retakes_own);
    claim.flag(queue == Queue::Unattended).rows(store.on()).await?.iter().map(lease_from).collect()
}

fn lease_from(row: &SqlRow) -> anyhow::Result<Lease> {
    Ok(Lease {
        session: session_from(row)?,
        fencing_token: row.int("fencing_token")?,
        losses: row.int("losses")?,
        is_new_scheduled_run: row.maybe_int("new_run")?.is_some(),
        summary_version: row.maybe_text("summary_version")?.map(Into::into),
    })
}

/// Releases a session that only a newer build can read. No loss is counted, and this worker does
/// not claim it again.
pub async fn leave_to_newer(store: &Store, lease: &Lease) -> anyhow::Result<()> {
    let release = Sql::write("UPDATE sessions SET skipped_by = skipped_by || ' ' || worker, worker = NULL, due_at = TIMER_MS
        WHERE id = $1 AND fencing_token = $2 AND worker IS NOT NULL");
    release.int(lease.session.id.0).int(lease.fencing_token).run(store.on()).await.map(drop)
}

/// Extends the worker's leases on these sessions. Returns those that it still holds, and whether
/// any of them was locked just then, and is not extended.
pub async fn renew(
    store: &Store,
    worker: &WorkerId,
    sessions: &[SessionId],
) -> anyhow::Result<(Vec<SessionId>, bool)> {
    // Skips locked rows, so that a paused process that holds one cannot cost us all our leases.
    let renew = Sql::write(
        "UPDATE sessions SET due_at = TIMER_MS + $2 WHERE id IN (
            SELECT id FROM sessions WHERE id IN (SELECT CAST(value AS BIGINT) FROM ID_LIST)
            AND worker = $3 FOR UPDATE SKIP LOCKED)",
    );
    let renew = renew.json(&sessions)?.int(store.lease_ms()).text(worker);
    let extended = usize::try_from(renew.run(store.on_renewal_pool()).await?)?;
    if extended == sessions.len() {
        return Ok((sessions.to_vec(), false));
    }
    let held = Sql::read(
        "SELECT id FROM sessions
        WHERE id IN (SELECT CAST(value AS BIGINT) FROM ID_LIST) AND worker = $2",
    );
    let rows = held.json(&sessions)?.text(worker).rows(store.on_renewal_pool()).await?;
    let held = rows.iter().map(|row| row.int("id").map(SessionId));
    Ok((held.collect::<Result<_, _>>()?, rows.len() > extended))
}

/// Releases a lease after an outage, for any worker to claim at once. Only a timeout counts as a
/// loss, since the run's own statement may be what takes too long.
pub async fn release_after_outage(
    store: &Store,
    lease: &Lease,
    outage: &anyhow::Error,
) -> anyhow::Result<()> {
    let release = Sql::write(
        "UPDATE sessions SET worker = NULL, due_at = TIMER_MS, losses = losses + $3
        WHERE id = $1 AND fencing_token = $2 AND worker IS NOT NULL",
    );
    let release = release.int(lease.session.id.0).int(lease.fencing_token);
    release.flag(is_timeout(outage)).run(store.on()).await?;
    store.wakeups.notify(&Wakeup::Work(lease.session.place.route()));
    Ok(())
}
