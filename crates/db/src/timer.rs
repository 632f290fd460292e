//! A clock in milliseconds that never goes back: `TIMER_MS` in SQL.

use std::{
    sync::atomic::{AtomicI64, Ordering},
    time::{Duration, Instant},
};

/// Runs on the monotonic clock, so a jump of the wall clock does not move it.
pub struct Timer {
    started: Instant,
    /// Its time at `started`.
    origin: AtomicI64,
}

impl Timer {
    pub fn start() -> Self {
        Self { started: Instant::now(), origin: AtomicI64::new(0) }
    }

    pub fn now(&self) -> i64 {
        self.origin.load(Ordering::Relaxed) + millis(self.started.elapsed())
    }

    /// Moves the timer forward to `time`, and returns how far it moved.
    pub fn advance_to(&self, time: i64) -> i64 {
        let origin = time - millis(self.started.elapsed());
        (origin - self.origin.fetch_max(origin, Ordering::Relaxed)).max(0)
    }
}

/// The duration in milliseconds, capped so that a time can be added to it.
pub fn millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX / 2)
}
