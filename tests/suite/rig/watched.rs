//! `Watched`: a fake platform's state behind a lock, with a way to wait until it meets a condition.

use parking_lot::Mutex;
use tokio::sync::watch;

use super::WAIT_TIMEOUT;

pub struct Watched<S> {
    /// The state. A change that bypasses `change` wakes no waiter.
    pub state: Mutex<S>,
    pub changes: watch::Sender<()>,
    transcript: fn(&S) -> &[String],
}

impl<S> Watched<S> {
    pub fn new(state: S, transcript: fn(&S) -> &[String]) -> Self {
        Self { state: Mutex::new(state), changes: watch::Sender::new(()), transcript }
    }

    /// Changes the state, and wakes every waiter.
    pub fn change<T>(&self, change: impl FnOnce(&mut S) -> T) -> T {
        let result = change(&mut self.state.lock());
        self.changes.send_replace(());
        result
    }

    /// Calls `look` after every change until it returns a value, with no timeout.
    pub async fn until<T>(&self, mut look: impl FnMut(&mut S) -> Option<T>) -> T {
        let mut changes = self.changes.subscribe();
        loop {
            if let Some(found) = look(&mut self.state.lock()) {
                return found;
            }
            changes.changed().await.unwrap();
        }
    }

    /// Like `until`, but panics with the transcript after `WAIT_TIMEOUT`.
    pub async fn wait<T>(&self, what: &str, look: impl FnMut(&mut S) -> Option<T>) -> T {
        tokio::time::timeout(WAIT_TIMEOUT, self.until(look)).await.unwrap_or_else(|_| {
            let so_far = (self.transcript)(&self.state.lock()).join("\n");
            panic!("Waited in vain for {what}. So far:\n{so_far}\n")
        })
    }
}
