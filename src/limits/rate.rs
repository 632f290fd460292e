//! One rate for many keys: counted in this process, and by all replicas together in Redis.

use std::{
    sync::atomic::{AtomicU16, Ordering},
    time::Duration,
};

use governor::{DefaultKeyedRateLimiter, Quota, clock::Clock};

use crate::store::Count;

pub struct Rate {
    name: &'static str,
    quota: Quota,
    here: DefaultKeyedRateLimiter<String>,
    checks: AtomicU16,
}

impl Rate {
    pub fn new(name: &'static str, quota: Quota) -> Self {
        Self { name, quota, here: DefaultKeyedRateLimiter::keyed(quota), checks: AtomicU16::new(0) }
    }

    /// The count that replicas share.
    pub fn shared(&self, key: &str) -> Count {
        Count::new(self.name, key, self.quota.replenish_interval(), self.quota.burst_size().get())
    }

    /// Counts one, or says how long to wait. It comes after the shared count, and holds when that is away.
    pub fn take_here(&self, key: &str) -> Result<(), Duration> {
        if self.checks.fetch_add(1, Ordering::Relaxed) == u16::MAX {
            self.here.retain_recent();
        }
        let refused = self.here.check_key(&key.to_owned());
        refused.map_err(|until| until.wait_time_from(self.here.clock().now()))
    }
}
