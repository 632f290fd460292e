//! Collects an answer as it is written, and says when the next version of it should go out.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use teamhand_protocol::Platform;
use tokio::{sync::Notify, time::Instant};

use crate::domain::Limits;

const DRAFT_INTERVAL: Duration = Duration::from_millis(1_500);
/// The console has no rate limit on edits, so its drafts update faster.
const CONSOLE_DRAFT_INTERVAL: Duration = Duration::from_millis(300);
/// Drafts stop at this size, since such an answer is likely to become a file.
const MAX_DRAFT_BYTES: usize = 60_000;

/// The text of the reply that is being written.
pub struct Draft {
    first_delay: Duration,
    interval: Duration,
    written: Mutex<Written>,
    changed: Notify,
}

#[derive(Default)]
struct Written {
    text: String,
    /// When the next version may go out. None until there is text.
    due: Option<Instant>,
    unsent: bool,
}

impl Draft {
    pub fn new(limits: &Limits, platform: Platform) -> Self {
        let (first_delay, interval) = match platform {
            Platform::Web => (CONSOLE_DRAFT_INTERVAL, CONSOLE_DRAFT_INTERVAL),
            _ => (Duration::from_secs(limits.seconds_before_streaming.into()), DRAFT_INTERVAL),
        };
        Self { first_delay, interval, written: Mutex::default(), changed: Notify::new() }
    }

    /// Appends a chunk, and returns the part that is new to the reader.
    pub fn extend<'t>(&self, chunk: &'t str) -> &'t str {
        let mut written = self.written.lock();
        let chunk = if written.text.is_empty() { chunk.trim_start() } else { chunk };
        if !chunk.is_empty() {
            written.text += chunk;
            written.due.get_or_insert_with(|| Instant::now() + self.first_delay);
            self.mark_changed(&mut written);
        }
        chunk
    }

    pub fn restart(&self) {
        let mut written = self.written.lock();
        written.text.clear();
        self.mark_changed(&mut written);
    }

    fn mark_changed(&self, written: &mut Written) {
        if written.text.len() <= MAX_DRAFT_BYTES && !std::mem::replace(&mut written.unsent, true) {
            self.changed.notify_one();
        }
    }

    pub fn clear(&self) {
        *self.written.lock() = Written::default();
    }

    /// Waits until a new version should go out, and returns it.
    pub async fn next_version(self: Arc<Self>) -> String {
        loop {
            let due = Some(self.written.lock()).filter(|it| it.unsent).and_then(|it| it.due);
            let Some(due) = due else {
                self.changed.notified().await;
                continue;
            };
            tokio::time::sleep_until(due).await;
            let mut written = self.written.lock();
            (written.unsent, written.due) = (false, Some(Instant::now() + self.interval));
            return written.text.clone();
        }
    }
}
