//! Spaces out the retries of scheduled runs that cannot start yet.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use teamhand_protocol::Route;
use tokio::time::Instant;

/// Allows ten retries a second, which is as many as any platform's directory has to spare.
const MIN_RETRY_INTERVAL: Duration = Duration::from_millis(100);

/// The end of each platform's queue of retries. Without it, every waiting run would be claimed
/// again each time the platform's rate limit allows one more request.
#[derive(Default)]
pub struct RetrySpacing(Mutex<HashMap<Route, Instant>>);

impl RetrySpacing {
    /// Queues a retry, and returns its delay, which is `at_least` plus its wait in the queue.
    pub fn delay(&self, route: Route, at_least: Duration) -> Duration {
        let (now, mut ends) = (Instant::now(), self.0.lock());
        let end = ends.entry(route).or_insert(now);
        *end = now.max(*end) + MIN_RETRY_INTERVAL;
        at_least.saturating_add(*end - now)
    }
}
