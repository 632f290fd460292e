//! One rate for many keys: counted in this process, and by all replicas together in Redis.

use std::{
    sync::atomic::{AtomicU16, Ordering},
    time::Duration,
};

use governor::{
    DefaultKeyedRateLimiter, Quota, RateLimiter, clock::Clock,
    middleware::StateInformationMiddleware,
};

use crate::store::SharedRate;

pub struct RateLimit {
    name: &'static str,
    quota: Quota,
    /// How many beyond the burst may reserve a later turn.
    max_waiting: u32,
    here: DefaultKeyedRateLimiter<String, StateInformationMiddleware>,
    checks: AtomicU16,
}

impl RateLimit {
    pub fn new(name: &'static str, quota: Quota) -> Self {
        Self::with_max_delay(name, quota, Duration::ZERO)
    }

    /// One that is over the rate still counts if its turn comes within `max_delay`.
    pub fn with_max_delay(name: &'static str, quota: Quota, max_delay: Duration) -> Self {
        let max_waiting = max_delay.div_duration_f64(quota.replenish_interval()) as u32;
        let widened = quota.allow_burst(quota.burst_size().saturating_add(max_waiting));
        let here = RateLimiter::keyed(widened).with_middleware();
        Self { name, quota, max_waiting, here, checks: AtomicU16::new(0) }
    }

    /// The count that replicas share.
    pub fn shared(&self, key: &str) -> SharedRate {
        let step = self.quota.replenish_interval();
        SharedRate::new(self.name, key, step, self.quota.burst_size().get())
            .with_max_delay(step * self.max_waiting)
    }

    /// Counts one, or says how long to wait. It comes after the shared count, and holds when that is away.
    pub fn take_here(&self, key: &str) -> Result<(), Duration> {
        self.reserve_here(key).map(drop)
    }

    /// The same, and says how long to wait for the turn that it has reserved.
    pub fn reserve_here(&self, key: &str) -> Result<Duration, Duration> {
        if self.checks.fetch_add(1, Ordering::Relaxed) == u16::MAX {
            self.here.retain_recent();
        }
        let counted = self.here.check_key(&key.to_owned());
        let state = counted.map_err(|until| until.wait_time_from(self.here.clock().now()))?;
        let waiting = self.max_waiting.saturating_sub(state.remaining_burst_capacity());
        Ok(self.quota.replenish_interval() * waiting)
    }
}
