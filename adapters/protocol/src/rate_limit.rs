//! Lets a caller that keeps its own queue have a call return `Throttled` instead of sleeping.

use std::{cell::Cell, time::Duration};

use tokio::time::Instant;

/// Retries are spread over this long at most. Beyond it they share times with earlier ones.
const MAX_SPREAD: Duration = Duration::from_secs(600);
/// Retries are spaced wider than the limit needs, which leaves a share of it to new calls.
const SPACING: f64 = 1.25;

tokio::task_local! {
    /// The calls that a retry of the current work would have to make again.
    static CALLS_TO_REPEAT: Cell<u32>;
}

/// Runs adapter calls so that none sleeps for a rate limit. One that would returns
/// [`SendError::Throttled`](crate::SendError::Throttled), with the time at which to try again.
pub async fn without_waiting<T>(work: impl Future<Output = T>) -> T {
    CALLS_TO_REPEAT.scope(Cell::new(0), work).await
}

/// False inside [`without_waiting`].
pub fn may_wait() -> bool {
    CALLS_TO_REPEAT.try_with(|_| ()).is_err()
}

/// Records that a rate limiter let a call through.
pub fn count_call() {
    CALLS_TO_REPEAT.try_with(|calls| calls.update(|count| count + 1)).ok();
}

/// Records that a retry will not repeat the calls so far.
pub(crate) fn reset_calls() {
    CALLS_TO_REPEAT.try_with(|calls| calls.set(0)).ok();
}

/// Gives each caller that one rate limit refuses a later time than the one before. They then take
/// turns, and do not all come back for the same free call.
#[derive(Clone, Copy, Debug, Default)]
pub struct RetryQueue {
    last: Option<Instant>,
}

impl RetryQueue {
    /// Returns how long the caller should wait. The limit frees its next call after `wait`, and
    /// one more every `interval`. Work of several calls waits until there is room for all of them.
    pub fn join(&mut self, wait: Duration, interval: Duration) -> Duration {
        let now = Instant::now();
        let spacing = interval.mul_f64(SPACING);
        let repeats = spacing * CALLS_TO_REPEAT.try_with(Cell::get).unwrap_or(0);
        let behind_others = self.last.map(|last| last + spacing);
        let behind_others = behind_others.filter(|turn| *turn < now + wait + MAX_SPREAD);
        let turn = behind_others.unwrap_or(now).max(now + wait) + repeats;
        self.last = Some(turn);
        turn - now
    }
}

#[cfg(test)]
mod tests {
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
            reset_calls();
            (may_wait(), with_repeats, seconds(&mut RetryQueue::default()))
        });
        assert_eq!((waits.await, may_wait()), ((false, 410, 10), true));
    }
}
