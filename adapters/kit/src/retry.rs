//! Retries storing an event for as long as the store or the platform is unavailable.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use futures::FutureExt;
use teamhand_protocol::NotStored;
use tokio::time::timeout;
use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};
use tracing::warn;

const STORE_TIMEOUT: Duration = Duration::from_secs(30);
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(100))
    .with_max_delay(Duration::from_secs(2))
    .without_max_times();

/// Retries an adapter's events through an outage, since a platform may never resend them.
#[derive(Clone, Default)]
pub struct Retrier {
    /// Counts the events that are being retried, with one token each. Clones share the count.
    held: TaskTracker,
}

impl Retrier {
    /// Tries until the event is stored, or fails with [`NotStored::Rejected`].
    pub async fn store<T, F>(&self, attempt: impl Fn() -> F) -> Result<T, NotStored>
    where
        F: Future<Output = Result<T, NotStored>>,
    {
        let timed_out = |_| Err(NotStored::Outage("the store did not answer in time".into()));
        let attempt = || timeout(STORE_TIMEOUT, attempt()).map(|it| it.unwrap_or_else(timed_out));
        let mut held = None;
        let hold = |cause: &NotStored, _| _ = held.get_or_insert_with(|| self.hold(cause));
        attempt.retry(BACKOFF).when(|it| matches!(it, NotStored::Outage(_))).notify(hold).await
    }

    fn hold(&self, cause: &NotStored) -> TaskTrackerToken {
        if !self.is_holding() {
            warn!(%cause, "Events are held until they can be stored");
        }
        self.held.token()
    }

    /// Whether any event would be lost if the process ended now.
    pub fn is_holding(&self) -> bool {
        !self.held.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[tokio::test]
    async fn only_an_outage_is_retried_and_the_event_counts_as_held_meanwhile() {
        let (retrier, tries) = (Retrier::default(), Cell::new(0));
        let outcome = retrier.store(|| async {
            assert_eq!(retrier.is_holding(), tries.get() > 0);
            match tries.replace(tries.get() + 1) {
                0 | 1 => Err::<(), _>(NotStored::Outage("away".into())),
                _ => Err(NotStored::Rejected("malformed".into())),
            }
        });
        assert!(matches!(outcome.await, Err(NotStored::Rejected(_))));
        assert_eq!((tries.get(), retrier.is_holding()), (3, false));
    }
}
