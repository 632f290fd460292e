//! Keeps the latest outcomes for a while, so that paging and searching convert a document once.
//! The key is the content's hash: only somebody who can read the file can find its text.

use std::{collections::VecDeque, time::Duration};

use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::{Kind, LONGEST_TEXT, child::Outcome};

const MOST_ENTRIES: usize = 256;
const MOST_BYTES: usize = 2 * LONGEST_TEXT;
const KEPT_FOR: Duration = Duration::from_secs(600);

type Key = (Kind, [u8; 32]);

struct Entry {
    key: Key,
    outcome: Outcome,
    expiry: tokio::task::AbortHandle,
}

/// The oldest first.
static ENTRIES: Mutex<VecDeque<Entry>> = Mutex::new(VecDeque::new());

pub fn key(kind: Kind, bytes: &[u8]) -> Key {
    (kind, Sha256::digest(bytes).into())
}

pub fn get(key: &Key) -> Option<Outcome> {
    ENTRIES.lock().iter().find(|entry| entry.key == *key).map(|entry| entry.outcome.clone())
}

pub fn put(key: Key, outcome: Outcome) {
    let expiry = tokio::spawn(async move {
        tokio::time::sleep(KEPT_FOR).await;
        ENTRIES.lock().retain(|entry| entry.key != key);
    });
    let size = |entry: &Entry| entry.outcome.as_ref().map_or(0, |it| it.markdown.len());
    let mut entries = ENTRIES.lock();
    entries.push_back(Entry { key, outcome, expiry: expiry.abort_handle() });
    while (entries.len() > MOST_ENTRIES || entries.iter().map(size).sum::<usize>() > MOST_BYTES)
        && let Some(oldest) = entries.pop_front()
    {
        oldest.expiry.abort();
    }
}
