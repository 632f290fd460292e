//! Keeps events that share a key, such as a channel, in order of arrival. Others run concurrently.

use std::{collections::HashMap, hash::Hash};

use parking_lot::Mutex;
use tokio::sync::oneshot::{self, error::TryRecvError};

/// One first-in, first-out queue for each key. It stores only a signal from each key's last ticket.
pub struct KeyedQueue<K>(Mutex<HashMap<K, oneshot::Receiver<()>>>);

/// A position in a [`KeyedQueue`]. Dropping it lets the next ticket with the same key go ahead.
pub struct Ticket {
    previous: Option<oneshot::Receiver<()>>,
    _done: oneshot::Sender<()>,
}

impl<K> Default for KeyedQueue<K> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash> KeyedQueue<K> {
    /// Takes the next position for `key`. Call it on arrival, before any task is spawned.
    pub fn enqueue(&self, key: K) -> Ticket {
        let mut last = self.0.lock();
        if last.len() == last.capacity() {
            last.retain(|_, done| done.try_recv() == Err(TryRecvError::Empty));
        }
        let (done, signal) = oneshot::channel();
        Ticket { previous: last.insert(key, signal), _done: done }
    }
}

impl Ticket {
    /// Waits until the previous ticket is dropped. Keep the result until the work is done.
    #[must_use]
    pub async fn wait(mut self) -> Self {
        if let Some(previous) = self.previous.take() {
            previous.await.ok();
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_ticket_waits_only_for_the_previous_one_with_its_key() {
        let queue = KeyedQueue::default();
        let first = queue.enqueue(0).wait().now_or_never().unwrap();
        // Enough other keys to make the queue sweep its finished ones.
        assert!((1..100).all(|key| queue.enqueue(key).wait().now_or_never().is_some()));
        let mut second = Box::pin(queue.enqueue(0).wait());
        assert!((&mut second).now_or_never().is_none());
        drop(first);
        assert!(second.now_or_never().is_some());
    }
}
