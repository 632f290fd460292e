//! Holds an event for as long as it cannot be stored through no fault of its own.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use tokio::time::{sleep, timeout};
use tracing::warn;

use crate::NotStored;

const STORE_TIMEOUT: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const MAX_PAUSE: Duration = Duration::from_secs(2);

/// Retries an adapter's events through an outage. No platform can be relied on to deliver one again.
#[derive(Default)]
pub struct Retrier {
    held: AtomicUsize,
}

/// Counts one event as held until it is dropped.
struct Held<'a>(&'a AtomicUsize);

impl Retrier {
    /// Tries until the event is stored, or fails with [`NotStored::Rejected`].
    pub async fn store<T, F>(&self, attempt: impl Fn() -> F) -> Result<T, NotStored>
    where
        F: Future<Output = Result<T, NotStored>>,
    {
        let (mut pause, mut held) = (FIRST_PAUSE, None);
        loop {
            let cause = match timeout(STORE_TIMEOUT, attempt()).await {
                Ok(Err(NotStored::Outage(cause))) => cause,
                Ok(outcome) => return outcome,
                Err(_) => "the store did not answer in time".into(),
            };
            held.get_or_insert_with(|| {
                if self.held.fetch_add(1, Ordering::Relaxed) == 0 {
                    warn!(%cause, "Events are held until they can be stored");
                }
                Held(&self.held)
            });
            sleep(pause).await;
            pause = (pause * 2).min(MAX_PAUSE);
        }
    }

    /// Whether any event would be lost if the process ended now.
    pub fn is_holding(&self) -> bool {
        self.held.load(Ordering::Relaxed) > 0
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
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
