//! Task-local state that makes rate-limited calls fail instead of sleeping, for a caller with its
//! own retry queue. It also counts the calls that a retry would repeat, to schedule that retry.

use std::cell::Cell;

tokio::task_local! {
    /// The calls that a retry of the current work would have to make again.
    static CALLS_TO_REPEAT: Cell<u32>;
}

/// Runs adapter calls so that none sleeps for a rate limit. One that would returns
/// [`SendError::Throttled`](crate::SendError::Throttled), with the time at which to try again.
pub async fn without_waiting<T>(work: impl Future<Output = T>) -> T {
    CALLS_TO_REPEAT.scope(Cell::new(0), work).await
}

/// Whether a call may sleep for a rate limit. It is false inside [`without_waiting`].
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

/// How many calls a retry of the current work would have to make again.
pub fn calls_to_repeat() -> u32 {
    CALLS_TO_REPEAT.try_with(Cell::get).unwrap_or(0)
}
