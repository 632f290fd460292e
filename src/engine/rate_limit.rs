//! A rate limit for each key, counted in this process, and by all replicas together in Redis.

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
    /// How many requests beyond the burst may reserve a later turn.
    max_waiting: u32,
    local: DefaultKeyedRateLimiter<String, StateInformationMiddleware>,
    checks: AtomicU16,
}

impl RateLimit {
    /// A limit that still accepts a request over the rate if its turn comes within `max_delay`.
    pub fn with_max_delay(name: &'static str, quota: Quota, max_delay: Duration) -> Self {
        let max_waiting = max_delay.div_duration_f64(quota.replenish_interval()) as u32;
        let widened = quota.allow_burst(quota.burst_size().saturating_add(max_waiting));
        let local = RateLimiter::keyed(widened).with_middleware();
        Self { name, quota, max_waiting, local, checks: AtomicU16::new(0) }
    }

    /// The key's rate as replicas share it in Redis.
    pub fn shared(&self, key: &str) -> SharedRate {
        let step = self.quota.replenish_interval();
        let max_delay = step * self.max_waiting;
        SharedRate::new(self.name, key, step, self.quota.burst_size().get(), max_delay)
    }

    /// Counts a request in this process, and says how long to wait: for the turn that it has
    /// reserved, or if refused, to try again. Call it after the shared count. It still applies when
    /// Redis is down.
    pub fn reserve_here(&self, key: &str) -> Result<Duration, Duration> {
        if self.checks.fetch_add(1, Ordering::Relaxed) == u16::MAX {
            self.local.retain_recent();
        }
        let counted = self.local.check_key(&key.to_owned());
        let state = counted.map_err(|until| until.wait_time_from(self.local.clock().now()))?;
        let waiting = self.max_waiting.saturating_sub(state.remaining_burst_capacity());
        Ok(self.quota.replenish_interval() * waiting)
    }
}
