//! Exponential back-off between attempts to connect to a platform.

use std::{fmt::Display, mem::replace, time::Duration};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use teamhand_protocol::Misconfigured;
use tokio::time::sleep;
use tracing::{debug, warn};

use crate::Result;

pub(crate) const MIN_DELAY: Duration = Duration::from_millis(250);
const MAX_DELAY: Duration = Duration::from_secs(30);
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(MIN_DELAY)
    .with_max_delay(MAX_DELAY)
    .without_max_times();
/// A connection that lasted this long was healthy, so the back-off starts over.
const HEALTHY_UPTIME: Duration = Duration::from_secs(30);

/// One adapter's back-off, with its name for the log. It also slows a socket that keeps dropping.
pub struct Reconnect {
    platform: &'static str,
    next_delay: Duration,
    later_delays: ExponentialBackoff,
    has_warned: bool,
}

impl Reconnect {
    pub fn new(platform: &'static str) -> Self {
        let later_delays = BACKOFF.build();
        Self { platform, next_delay: Duration::ZERO, later_delays, has_warned: false }
    }

    /// Retries until `attempt` succeeds, or needs the operator.
    pub async fn retry<T, F>(&mut self, attempt: impl Fn() -> F) -> Result<T, Misconfigured>
    where
        F: Future<Output = Result<T>>,
    {
        loop {
            match attempt().await {
                Ok(done) => return Ok(done),
                Err(error) => self.after_failure(&error, error.reconnect_delay()?).await,
            }
        }
    }

    /// Logs a failed attempt, as a warning only the first time, and waits at least `min_wait`.
    pub async fn after_failure(&mut self, cause: impl Display, min_wait: Duration) {
        if replace(&mut self.has_warned, true) {
            debug!("Still not connected to {}: {cause}", self.platform);
        } else {
            warn!("Not connected to {}, and trying again: {cause}", self.platform);
        }
        sleep(self.advance().max(min_wait).max(MIN_DELAY)).await;
    }

    /// Waits at least `min_wait` before replacing a connection that lasted for `uptime`.
    pub async fn after_disconnect(&mut self, uptime: Duration, min_wait: Duration) {
        self.has_warned = false;
        if uptime >= HEALTHY_UPTIME {
            self.restart(Duration::ZERO);
        }
        sleep(self.advance().max(min_wait)).await;
    }

    /// Starts the back-off over, with a next delay of at most `max_delay`.
    pub(crate) fn restart(&mut self, max_delay: Duration) {
        (self.next_delay, self.later_delays) = (self.next_delay.min(max_delay), BACKOFF.build());
    }

    fn advance(&mut self) -> Duration {
        replace(&mut self.next_delay, self.later_delays.next().unwrap_or(MAX_DELAY))
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::ApiError;

    #[tokio::test]
    async fn delays_double_up_to_a_bound_and_start_over_after_a_healthy_connection() {
        let mut reconnect = Reconnect::new("Chat");
        let delays = [(); 10].map(|()| (reconnect.advance().as_secs_f64() * 1e3).round() as u64);
        assert_eq!(delays, [0, 250, 500, 1_000, 2_000, 4_000, 8_000, 16_000, 30_000, 30_000]);
        reconnect.after_disconnect(HEALTHY_UPTIME, Duration::ZERO).await;
        assert_eq!(reconnect.advance(), MIN_DELAY);
    }

    #[tokio::test]
    async fn retrying_ends_at_an_error_that_needs_the_operator() {
        let (attempts, mut reconnect) = (Cell::new(0), Reconnect::new("Chat"));
        let outcome = reconnect.retry(|| async {
            Err::<(), _>(match attempts.replace(attempts.get() + 1) {
                0 => ApiError::Transient("no route".into()),
                _ => ApiError::Denied("bad token".into()),
            })
        });
        assert_eq!((outcome.await.unwrap_err().0.as_str(), attempts.get()), ("bad token", 2));
    }
}
