//! Detects outages, in which the database is down or takes no writes, and retries through them. It
//! then delays takeovers of expired leases, which their holders could not renew. It probes the
//! database by writing the timer, the clock that leases go by.

use std::{
    io::ErrorKind,
    sync::atomic::{AtomicI64, Ordering},
    time::Duration,
};

use anyhow::Context;
use backon::Retryable;
use rusqlite::ErrorCode;
use tokio::time::{Instant, sleep, timeout};

use super::{
    Pool, Store, millis,
    open::STATEMENT_TIMEOUT,
    sql::{On, Sql},
    sqlite::BatchFailed,
    timer::MAX_READING_AGE,
};

pub const MAX_OUTAGE: Duration = Duration::from_secs(600);
const RETRY_INTERVAL: Duration = Duration::from_millis(250);
/// Extra time beyond a lease, for a pool to notice that the database is back.
const RECONNECT_MARGIN: Duration = Duration::from_secs(3);

/// How long the store counts as full after a refused write, since a smaller one may still fit.
const FULL_AFTER_REFUSAL: Duration = Duration::from_secs(3);
/// Limits the readiness check's writes, since anybody can request that check.
const TEST_WRITE_INTERVAL: Duration = Duration::from_millis(500);

/// What this process knows of outages. All fields are times of the timer.
pub struct Outages {
    takeover_cutoff: AtomicI64,
    no_takeovers_until: AtomicI64,
    full_until: AtomicI64,
    next_test_write: AtomicI64,
}

impl Default for Outages {
    fn default() -> Self {
        let [no_takeovers_until, full_until, next_test_write] = Default::default();
        Self { takeover_cutoff: i64::MAX.into(), no_takeovers_until, full_until, next_test_write }
    }
}

/// Why the store cannot take work now.
#[derive(Debug, thiserror::Error)]
pub enum Unavailable {
    #[error("the store does not answer")]
    NoResponse,
    #[error("the store takes no writes: its disk is full, or it is read-only")]
    Full,
}

/// Runs a statement with a timeout, since a dead connection reports nothing for many minutes.
pub async fn with_timeout<T>(
    limit: Duration,
    statement: impl Future<Output = sqlx::Result<T>>,
) -> sqlx::Result<T> {
    let timed_out = || std::io::Error::new(ErrorKind::TimedOut, "Postgres did not answer in time");
    timeout(limit, statement).await.map_err(|_| timed_out())?
}

fn cause(error: &anyhow::Error) -> Option<&sqlx::Error> {
    error.chain().find_map(|cause| cause.downcast_ref())
}

/// Whether the database answers but takes no writes, as when its disk is full.
fn is_write_refusal(error: &anyhow::Error) -> bool {
    use ErrorCode::{CannotOpen, DiskFull, ReadOnly, SystemIoFailure};
    // A full disk, an I/O error such as a quota gives, and a read-only server.
    const CODES: [&str; 3] = ["53100", "58030", "25006"];
    let by_sqlite = |error: &rusqlite::Error| {
        matches!(
            error.sqlite_error_code(),
            Some(DiskFull | SystemIoFailure | ReadOnly | CannotOpen)
        )
    };
    let code = cause(error).and_then(|error| error.as_database_error()?.code());
    code.is_some_and(|code| CODES.contains(&&*code))
        || error.chain().any(|cause| match cause.downcast_ref() {
            Some(BatchFailed::Undone) => true,
            Some(BatchFailed::Refused(error)) => by_sqlite(error),
            None => cause.downcast_ref().is_some_and(by_sqlite),
        })
}

/// Whether the same statement may well succeed a little later.
pub fn is_outage(error: &anyhow::Error) -> bool {
    // Connection faults, shutdowns, too many connections, a transaction left idle, and a deadlock.
    const CODES: [&str; 5] = ["08", "57P0", "53300", "25P03", "40P01"];
    match cause(error) {
        _ if is_write_refusal(error) => true,
        Some(sqlx::Error::Io(_) | sqlx::Error::Tls(_) | sqlx::Error::PoolTimedOut) => true,
        Some(sqlx::Error::Database(error)) => {
            error.code().is_some_and(|code| CODES.iter().any(|start| code.starts_with(start)))
        }
        _ => false,
    }
}

/// Retries until the database is back. An attempt that seemed to fail may have taken effect.
pub async fn retry_outages<T, Attempt: Future<Output = anyhow::Result<T>>>(
    attempt: impl FnMut() -> Attempt,
) -> anyhow::Result<T> {
    let started = Instant::now();
    // A full disk waits for a person, however long that takes.
    let is_worth_retrying = |error: &anyhow::Error| {
        is_write_refusal(error) || is_outage(error) && started.elapsed() < MAX_OUTAGE
    };
    attempt.retry(std::iter::repeat(RETRY_INTERVAL)).when(is_worth_retrying).await
}

impl Store {
    /// Checks that the store answers and takes writes.
    pub async fn check_available(&self) -> Result<(), Unavailable> {
        let (outages, now) = (&self.outages, self.timer.now());
        let is_full = || self.timer.now() < outages.full_until.load(Ordering::Relaxed);
        let test = async {
            if !is_full() && now >= outages.next_test_write.load(Ordering::Relaxed) {
                outages.next_test_write.store(now + millis(TEST_WRITE_INTERVAL), Ordering::Relaxed);
                self.write_timer().await?;
            }
            Sql::read("SELECT 1").rows(self.on()).await
        };
        match timeout(STATEMENT_TIMEOUT / 2, test).await {
            _ if is_full() => Err(Unavailable::Full),
            Ok(Ok(_)) => Ok(()),
            _ => Err(Unavailable::NoResponse),
        }
    }

    /// Returns the outcome unchanged. If it is a refused write, marks the store as full.
    pub fn track_write_refusal<T>(&self, outcome: anyhow::Result<T>) -> anyhow::Result<T> {
        if let Some(error) = outcome.as_ref().err().filter(|error| is_write_refusal(error)) {
            let now = self.timer.now();
            let until = now + millis(FULL_AFTER_REFUSAL);
            let last = self.outages.full_until.swap(until, Ordering::Relaxed);
            if now > last + millis(MAX_READING_AGE) {
                tracing::error!(
                    "{}. Work waits until that is mended: {error:#}",
                    Unavailable::Full
                );
            }
            self.suspend_takeovers();
        }
        outcome
    }

    /// Gives holders time to renew leases and claims that expired through no fault of theirs.
    pub fn suspend_takeovers(&self) {
        self.suspend_takeovers_for(self.lease / 3);
    }

    pub fn suspend_takeovers_for(&self, time_to_renew: Duration) {
        let until = self.timer.now() + millis(time_to_renew + RECONNECT_MARGIN);
        self.outages.no_takeovers_until.fetch_max(until, Ordering::Relaxed);
    }

    /// A lease that ended after this time of the timer is not to be taken over yet.
    pub fn takeover_cutoff(&self) -> i64 {
        match self.timer.now() < self.outages.no_takeovers_until.load(Ordering::Relaxed) {
            true => 0,
            false => self.outages.takeover_cutoff.load(Ordering::Relaxed),
        }
    }

    /// Keeps the takeover cutoff just ahead of the timer while Postgres takes writes. Nobody can
    /// renew a lease during an outage, so afterwards the cutoff stays behind until they have had
    /// time to. It also syncs the timer and prunes connections, and never returns.
    pub async fn watch_for_outages(&self) {
        let (Pool::Postgres(pool), Pool::Postgres(renewal_pool)) = (&self.pool, &self.renewal_pool)
        else {
            loop {
                sleep(self.lease / 4).await;
                // A refused write has already been tracked.
                let _ = self.sync_timer(MAX_READING_AGE).await;
            }
        };
        // A living holder's lease always has more than this left.
        let margin = self.lease_ms() / 2;
        let (mut last, mut grace) = (None, None::<std::ops::Range<i64>>);
        loop {
            if self.sync_timer(Duration::ZERO).await.is_err() {
                sleep(RETRY_INTERVAL).await;
                continue;
            }
            let now = self.timer.now();
            if let Some(over) = grace.take_if(|grace| grace.end <= now) {
                self.outages.takeover_cutoff.store(over.start, Ordering::Relaxed);
            }
            let gap = last.replace(now).map_or(0, |last| now - last);
            if gap > margin && grace.is_none() {
                tracing::warn!("the store answers again, after {} s without contact", gap / 1_000);
                grace = Some(now..now + gap.min(millis(self.lease + RECONNECT_MARGIN)));
            }
            if grace.is_none() {
                self.outages.takeover_cutoff.store(now + margin, Ordering::Relaxed);
            }
            pool.prune();
            renewal_pool.prune();
            sleep(self.lease / 4).await;
        }
    }
}

/// The database's wall clock, in milliseconds.
pub async fn clock(on: On<'_>) -> anyhow::Result<i64> {
    Sql::read("SELECT NOW_MS AS now")
        .row(on)
        .await?
        .context("the database told no time")?
        .int("now")
}

/// Whether the database took too long to answer.
pub fn is_timeout(error: &anyhow::Error) -> bool {
    matches!(cause(error), Some(sqlx::Error::Io(io)) if io.kind() == ErrorKind::TimedOut)
}
