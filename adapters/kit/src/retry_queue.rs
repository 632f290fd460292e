//! Spreads out the retries of throttled calls that may not wait for a rate limit.

use std::time::Duration;

use teamhand_protocol::rate_limit::calls_to_repeat;
use tokio::time::Instant;

/// Retries are spread over this long at most. Beyond it they share times with earlier ones.
const MAX_SPREAD: Duration = Duration::from_secs(600);
/// Retries are spaced wider than the limit needs, which leaves a share of it to new calls.
const SPACING: f64 = 1.25;

/// Gives each caller that one rate limit refuses a later time than the one before. They then
/// do not all come back for the same free call.
#[derive(Clone, Copy, Debug, Default)]
pub struct RetryQueue {
    last: Option<Instant>,
}

impl RetryQueue {
    /// Returns how long the caller should wait. The limit frees its next call after `wait`, and one
    /// more every `interval`. Work of several calls waits until the limit allows all of them.
    pub fn join(&mut self, wait: Duration, interval: Duration) -> Duration {
        let now = Instant::now();
        let spacing = interval.mul_f64(SPACING);
        let repeats = spacing * calls_to_repeat();
        let behind_others = self.last.map(|last| last + spacing);
        let behind_others = behind_others.filter(|retry_at| *retry_at < now + wait + MAX_SPREAD);
        let retry_at = behind_others.unwrap_or(now).max(now + wait) + repeats;
        self.last = Some(retry_at);
        retry_at - now
    }

    /// Whether some caller's time is still to come, so that later ones have to go behind it.
    pub fn has_pending(&self, now: Instant) -> bool {
        self.last.is_some_and(|last| last > now)
    }
}

#[cfg(test)]
mod tests {
    use teamhand_protocol::{
        Checkpoint,
        rate_limit::{count_call, may_wait, without_waiting},
    };

    use super::*;

    fn seconds(queue: &mut RetryQueue) -> u64 {
        queue.join(Duration::from_secs(10), Duration::from_secs(160)).as_secs_f64().round() as u64
    }

    #[test]
    fn refused_callers_get_turns_in_order_within_the_spread() {
        let mut queue = RetryQueue::default();
        assert_eq!([(); 3].map(|()| seconds(&mut queue)), [10, 210, 410]);
        assert!((0..100).all(|_| seconds(&mut queue) <= 610));
    }

    #[tokio::test]
    async fn work_of_several_calls_waits_for_all_that_it_has_to_repeat() {
        let waits = without_waiting(async {
            count_call();
            count_call();
            let with_repeats = seconds(&mut RetryQueue::default());
            Checkpoint::default().update(|()| {});
            (may_wait(), with_repeats, seconds(&mut RetryQueue::default()))
        });
        assert_eq!((waits.await, may_wait()), ((false, 410, 10), true));
    }
}
