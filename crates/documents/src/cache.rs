//! A cache for what was parsed from recent files, so that paging and searching parse a file once.
//!
//! It is not `moka`, which frees expired entries only during later calls: an idle process would
//! keep tens of megabytes of people's documents. Here a timer frees each entry when it expires.

use std::{collections::VecDeque, time::Duration};

use parking_lot::Mutex;

use crate::MAX_TEXT_BYTES;

const MAX_ENTRIES: usize = 256;
const MAX_BYTES: usize = 2 * MAX_TEXT_BYTES;
const TIME_TO_LIVE: Duration = Duration::from_secs(600);

/// A cache with limits on entries, bytes and age, which evicts the oldest entry first.
pub struct Cache<K, V>(Mutex<VecDeque<Entry<K, V>>>);

struct Entry<K, V> {
    key: K,
    value: V,
    size: usize,
    expiry: tokio::task::AbortHandle,
}

impl<K: Clone + PartialEq + Send + Sync, V: Clone + Send> Cache<K, V> {
    #[expect(clippy::new_without_default, reason = "it is only ever a static")]
    pub const fn new() -> Self {
        Self(Mutex::new(VecDeque::new()))
    }

    pub fn get(&self, key: &K) -> Option<V> {
        self.0.lock().iter().find(|entry| entry.key == *key).map(|entry| entry.value.clone())
    }

    /// Adds an entry, unless its key is there. `size` is the value's, in bytes.
    pub fn put(&'static self, key: K, value: V, size: usize) {
        let mut entries = self.0.lock();
        if entries.iter().any(|entry| entry.key == key) {
            return;
        }
        let expired = key.clone();
        let expiry = tokio::spawn(async move {
            tokio::time::sleep(TIME_TO_LIVE).await;
            self.0.lock().retain(|entry| entry.key != expired);
        });
        entries.push_back(Entry { key, value, size, expiry: expiry.abort_handle() });
        while (entries.len() > MAX_ENTRIES
            || entries.iter().map(|it| it.size).sum::<usize>() > MAX_BYTES)
            && let Some(oldest) = entries.pop_front()
        {
            oldest.expiry.abort();
        }
    }
}
