//! Answers that are kept for a while, in bounded memory.

use std::{collections::HashMap, hash::Hash, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::OnceCell, time::Instant};

const MOST_ENTRIES: usize = 10_000;

/// Keeps each value for `SECONDS`.
pub struct Cache<K, V, const SECONDS: u64>(Mutex<HashMap<K, Entry<V>>>);

struct Entry<V> {
    expires: Instant,
    /// Callers who ask at once share one look-up.
    value: Arc<OnceCell<V>>,
}

impl<K, V, const SECONDS: u64> Default for Cache<K, V, SECONDS> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone, const SECONDS: u64> Cache<K, V, SECONDS> {
    pub fn get(&self, key: &K) -> Option<V> {
        let entries = self.0.lock();
        entries.get(key).filter(|entry| entry.expires > Instant::now())?.value.get().cloned()
    }

    pub fn put(&self, key: K, value: V) {
        Self::insert(&mut self.0.lock(), key, Some(value));
    }

    /// A failure is not kept.
    pub async fn get_or_fetch<E>(
        &self,
        key: K,
        fetch: impl Future<Output = Result<V, E>>,
    ) -> Result<V, E> {
        let value = {
            let mut entries = self.0.lock();
            match entries.get(&key).filter(|entry| entry.expires > Instant::now()) {
                Some(entry) => entry.value.clone(),
                None => Self::insert(&mut entries, key, None),
            }
        };
        value.get_or_try_init(|| fetch).await.cloned()
    }

    fn insert(entries: &mut HashMap<K, Entry<V>>, key: K, value: Option<V>) -> Arc<OnceCell<V>> {
        let now = Instant::now();
        if entries.len() >= MOST_ENTRIES {
            // Dropping the older half spares the next insertions a sweep each.
            let mut ends: Vec<_> = entries.values().map(|entry| entry.expires).collect();
            let median = *ends.select_nth_unstable(MOST_ENTRIES / 2).1;
            entries.retain(|_, entry| entry.expires > median);
        } else if entries.len() == entries.capacity() {
            entries.retain(|_, entry| entry.expires > now);
        }
        let value = Arc::new(OnceCell::new_with(value));
        let expires = now + Duration::from_secs(SECONDS);
        entries.insert(key, Entry { expires, value: value.clone() });
        value
    }
}
