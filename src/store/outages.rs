//! Tracks outages, in which the database is down or takes no writes. After one it delays takeovers
//! of expired leases, which their holders could not renew. It probes the database by writing the
//! timer, the clock that leases go by.

use std::{
    sync::atomic::{AtomicI64, Ordering::Relaxed},
    time::Duration,
};

use anyhow::Context;
use teamhand_db::{Pool, RETRY_INTERVAL, SHORT_TIMEOUT, is_write_refusal};
use tokio::time::{sleep, timeout};

use super::{On, Sql, Store, millis, timer::MAX_READING_AGE};

/// Extra time beyond a lease, for a pool to notice that the database is back.
const RECONNECT_MARGIN: Duration = Duration::from_secs(3);

/// How long the store counts as full after a refused write, since a smaller one may still fit.
const FULL_AFTER_REFUSAL: Duration = Duration::from_secs(3);
/// Limits the readiness check's writes, since anybody can request that check.
const TEST_WRITE_INTERVAL: Duration = Duration::from_millis(500);

/// What this process knows of outages. All fields are times of the timer.
#[derive(Default)]
pub struct Outages {
    takeover_cutoff: AtomicI64,
    no_takeovers_until: AtomicI64,
    full_until: AtomicI64,
    next_test_write: AtomicI64,
}

impl Outages {
    pub fn new() -> Self {
        Self { takeover_cutoff: i64::MAX.into(), ..Self::default() }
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

impl Store {
    /// Checks that the store answers and takes writes.
    pub async fn check_available(&self) -> Result<(), Unavailable> {
        let (outages, now) = (&self.outages, self.timer.now());
        let is_full = || self.timer.now() < outages.full_until.load(Relaxed);
        let test = async {
            if !is_full() && now >= outages.next_test_write.load(Relaxed) {
                outages.next_test_write.store(now + millis(TEST_WRITE_INTERVAL), Relaxed);
                self.write_timer().await?;
            }
            Sql::read("SELECT 1").rows(self.on()).await
        };
        match timeout(SHORT_TIMEOUT / 2, test).await {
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
            let last = self.outages.full_until.swap(until, Relaxed);
            if now > last + millis(MAX_READING_AGE) {
                let full = Unavailable::Full;
                tracing::error!("{full}. Work waits until that is mended: {error:#}");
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
        self.outages.no_takeovers_until.fetch_max(until, Relaxed);
    }

    /// A lease that ended after this time of the timer is not to be taken over yet.
    pub fn takeover_cutoff(&self) -> i64 {
        match self.timer.now() < self.outages.no_takeovers_until.load(Relaxed) {
            true => 0,
            false => self.outages.takeover_cutoff.load(Relaxed),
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
                self.outages.takeover_cutoff.store(over.start, Relaxed);
            }
            let gap = last.replace(now).map_or(0, |last| now - last);
            if gap > margin && grace.is_none() {
                tracing::warn!("the store answers again, after {} s without contact", gap / 1_000);
                grace = Some(now..now + gap.min(millis(self.lease + RECONNECT_MARGIN)));
            }
            if grace.is_none() {
                self.outages.takeover_cutoff.store(now + margin, Relaxed);
            }
            pool.prune();
            renewal_pool.prune();
            sleep(self.lease / 4).await;
        }
    }
}

/// The database's wall clock, in milliseconds.
pub async fn clock(on: On<'_>) -> anyhow::Result<i64> {
    let row = Sql::read("SELECT NOW_MS AS now").row(on).await?;
    row.context("the database told no time")?.int("now")
}
