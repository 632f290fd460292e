//! Keeps what was made of the latest files for a while, so that paging and searching make it once.

use std::{collections::VecDeque, time::Duration};

use parking_lot::Mutex;

use super::LONGEST_TEXT;

const MOST_ENTRIES: usize = 256;
const MOST_BYTES: usize = 2 * LONGEST_TEXT;
const KEPT_FOR: Duration = Duration::from_secs(600);

/// The oldest entry first.
pub struct Cache<K, V>(Mutex<VecDeque<Entry<K, V>>>);

struct Entry<K, V> {
    key: K,
    value: V,
    size: usize,
    expiry: tokio::task::AbortHandle,
}

impl<K: Clone + PartialEq + Send + Sync, V: Clone + Send> Cache<K, V> {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(VecDeque::new()))
    }

    pub fn get(&self, key: &K) -> Option<V> {
        self.0.lock().iter().find(|entry| entry.key == *key).map(|entry| entry.value.clone())
    }

    /// `size` is the value's, in bytes.
    pub fn put(&'static self, key: K, value: V, size: usize) {
        let mut entries = self.0.lock();
        if entries.iter().any(|entry| entry.key == key) {
            return;
        }
        let expired = key.clone();
        let expiry = tokio::spawn(async move {
            tokio::time::sleep(KEPT_FOR).await;
            self.0.lock().retain(|entry| entry.key != expired);
        });
        entries.push_back(Entry { key, value, size, expiry: expiry.abort_handle() });
        while (entries.len() > MOST_ENTRIES
            || entries.iter().map(|it| it.size).sum::<usize>() > MOST_BYTES)
            && let Some(oldest) = entries.pop_front()
        {
            oldest.expiry.abort();
        }
    }
}
