//! Sits out the times when the database is away, so that they cost no work and no lease.

use std::{io::ErrorKind, sync::atomic::Ordering, time::Duration};

use anyhow::Context;
use tokio::time::{Instant, sleep, timeout};

use super::{
    Afterwards, Bell, Change, Lease, Pool, Store, millis,
    sql::{On, sql},
};
use crate::session::{RunId, random_code};

pub(super) const LONGEST_OUTAGE: Duration = Duration::from_secs(600);
const BETWEEN_TRIES: Duration = Duration::from_millis(250);
/// Beyond a lease, for a pool to notice that the database is back.
const TIME_TO_RECONNECT: Duration = Duration::from_secs(3);

/// Tells one commit from another, for a worker that never heard whether its own went through.
pub struct Stamp(pub(super) String);

impl Default for Stamp {
    fn default() -> Self {
        Self(random_code(12))
    }
}

/// A connection that has gone dead reports nothing for many minutes.
pub(super) async fn within<T>(
    limit: Duration,
    statement: impl Future<Output = sqlx::Result<T>>,
) -> sqlx::Result<T> {
    let silent = || std::io::Error::new(ErrorKind::TimedOut, "Postgres did not answer in time");
    timeout(limit, statement).await.map_err(|_| silent())?
}

fn cause(error: &anyhow::Error) -> Option<&sqlx::Error> {
    error.chain().find_map(|cause| cause.downcast_ref())
}

/// Whether the same statement may well succeed a little later.
pub fn is_outage(error: &anyhow::Error) -> bool {
    // Connection faults, shutdowns, too many connections, a transaction left idle, and a deadlock.
    const CODES: [&str; 5] = ["08", "57P0", "53300", "25P03", "40P01"];
    match cause(error) {
        Some(sqlx::Error::Io(_) | sqlx::Error::Tls(_) | sqlx::Error::PoolTimedOut) => true,
        Some(sqlx::Error::Database(error)) => {
            error.code().is_some_and(|code| CODES.iter().any(|start| code.starts_with(start)))
        }
        _ => false,
    }
}

/// Tries until the database is back. An attempt that seemed to fail may have taken effect.
pub async fn sit_out<T, Attempt: Future<Output = anyhow::Result<T>>>(
    mut attempt: impl FnMut() -> Attempt,
) -> anyhow::Result<T> {
    let started = Instant::now();
    loop {
        match attempt().await {
            Err(error) if is_outage(&error) && started.elapsed() < LONGEST_OUTAGE => {}
            settled => return settled,
        }
        sleep(BETWEEN_TRIES).await;
    }
}

impl Store {
    /// Commits once, however many tries that takes.
    pub async fn commit_patiently(
        &self,
        lease: &Lease,
        run: Option<&RunId>,
        change: &Change,
        afterwards: Afterwards,
    ) -> anyhow::Result<Option<crate::limits::Verdict>> {
        let (_turn, mut was_tried) = (self.commits.acquire().await?, false);
        Box::pin(sit_out(|| {
            let is_in_doubt = std::mem::replace(&mut was_tried, true);
            async move {
                if is_in_doubt && self.has_committed(lease, &change.stamp).await? {
                    return Ok(None);
                }
                self.commit(lease, run, change, afterwards).await
            }
        }))
        .await
    }

    async fn has_committed(&self, lease: &Lease, stamp: &Stamp) -> anyhow::Result<bool> {
        // The lock waits for an earlier try that the database is still working on.
        let select =
            sql("SELECT last_commit FROM sessions WHERE id = $1 AND fencing_token = $2 FOR UPDATE");
        let row = select.int(lease.session.id.0).int(lease.fence).row(self.on()).await?;
        let Some(row) = row else { return Ok(false) };
        Ok(row.maybe_text("last_commit")? == Some(&stamp.0))
    }

    /// Ends a lease whose work met an outage, for any worker to go on with at once. Only a
    /// time-out counts against the run, since the run's own statement may be what takes too long.
    pub async fn give_back(&self, lease: &Lease, outage: &anyhow::Error) -> anyhow::Result<()> {
        let timed_out =
            matches!(cause(outage), Some(sqlx::Error::Io(io)) if io.kind() == ErrorKind::TimedOut);
        sql("UPDATE sessions SET worker = NULL, due_at = NOW_MS, losses = losses + $3
            WHERE id = $1 AND fencing_token = $2 AND worker IS NOT NULL")
        .int(lease.session.id.0)
        .int(lease.fence)
        .int(i64::from(timed_out))
        .run(self.on())
        .await?;
        self.bells.ring(&Bell::Work(lease.session.place.route()));
        Ok(())
    }

    /// A lease that ended after this time on the database's clock is not to be taken over yet.
    pub(super) fn horizon(&self) -> i64 {
        self.horizon.load(Ordering::Relaxed)
    }

    /// Keeps the horizon just ahead of the clock for as long as Postgres answers. Nobody can renew
    /// a lease while it is away, so afterwards the horizon stays behind until they have had time to.
    /// It also retires connections, and never returns.
    pub async fn watch_for_outages(&self) {
        let (Pool::Postgres(pool), Pool::Postgres(lifeline)) = (&self.pool, &self.lifeline) else {
            return std::future::pending().await;
        };
        // A living holder's lease always has more than this left.
        let margin = self.lease_ms() / 2;
        let (mut last, mut grace) = (None, None::<std::ops::Range<i64>>);
        loop {
            let Ok(now) = clock(self.on_lifeline()).await else {
                sleep(BETWEEN_TRIES).await;
                continue;
            };
            if let Some(over) = grace.take_if(|grace| grace.end <= now) {
                self.horizon.store(over.start, Ordering::Relaxed);
            }
            let gap = last.replace(now).map_or(0, |last| now - last);
            if gap > margin && grace.is_none() {
                tracing::warn!("the store answers again, after {} s without contact", gap / 1_000);
                grace = Some(now..now + gap.min(millis(self.lease + TIME_TO_RECONNECT)));
            }
            if grace.is_none() {
                self.horizon.store(now + margin, Ordering::Relaxed);
            }
            pool.prune();
            lifeline.prune();
            sleep(self.lease / 4).await;
        }
    }
}

pub(super) async fn clock(on: On<'_>) -> anyhow::Result<i64> {
    sql("SELECT NOW_MS AS now").row(on).await?.context("the database told no time")?.int("now")
}
