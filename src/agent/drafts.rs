//! Streams an answer that is slow in coming, as versions of one message in the outbox.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use teamhand_protocol::{Content, Platform, Progress};
use tokio::{sync::Notify, time::Instant};

use super::Work;
use crate::{
    config::Limits,
    session::{Event, random_code},
};

const BETWEEN_DRAFTS: Duration = Duration::from_millis(1_500);
/// The console has no budget of edits to spare.
const BETWEEN_DRAFTS_ON_THE_WEB: Duration = Duration::from_millis(300);
/// Past this an answer is likely to become a file.
const LONGEST_DRAFT: usize = 60_000;

/// The text of the reply that is being written.
pub(super) struct Draft {
    first_after: Duration,
    between: Duration,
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
        let (first_after, between) = match platform {
            Platform::Web => (BETWEEN_DRAFTS_ON_THE_WEB, BETWEEN_DRAFTS_ON_THE_WEB),
            _ => (Duration::from_secs(limits.seconds_before_streaming.into()), BETWEEN_DRAFTS),
        };
        Self { first_after, between, written: Mutex::default(), changed: Notify::new() }
    }

    /// Returns the part that is new to the reader.
    pub fn extend<'t>(&self, chunk: &'t str) -> &'t str {
        let mut written = self.written.lock();
        let chunk = if written.text.is_empty() { chunk.trim_start() } else { chunk };
        if !chunk.is_empty() {
            written.text += chunk;
            written.due.get_or_insert_with(|| Instant::now() + self.first_after);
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
        if written.text.len() <= LONGEST_DRAFT && !std::mem::replace(&mut written.unsent, true) {
            self.changed.notify_one();
        }
    }

    pub fn clear(&self) {
        *self.written.lock() = Written::default();
    }

    /// Waits until a new version should go out, and gives it.
    pub async fn next_version(self: Arc<Self>) -> String {
        loop {
            let due = Some(self.written.lock())
                .filter(|written| written.unsent)
                .and_then(|written| written.due);
            let Some(due) = due else {
                self.changed.notified().await;
                continue;
            };
            tokio::time::sleep_until(due).await;
            let mut written = self.written.lock();
            (written.unsent, written.due) = (false, Some(Instant::now() + self.between));
            return written.text.clone();
        }
    }
}

impl Work<'_> {
    pub(super) fn post_draft(&mut self, text: String) {
        if text.is_empty() || self.state().unattended.is_some() {
            return self.discard_draft();
        }
        // The last version stays, until the answer turns out to be a file.
        if self.adapter.layout().is_some_and(|layout| !layout.fits(&text)) {
            return;
        }
        let slot = self.state().draft_slot.clone().unwrap_or_else(|| {
            let slot = format!("draft/{}", random_code(10));
            self.journal.record(Event::Drafting { slot: Some(slot.clone()) });
            slot
        });
        self.journal.say_in_slot(slot, Content::Draft(text));
    }

    /// What was streamed is no part of the answer.
    pub(super) fn discard_draft(&mut self) {
        self.show(Progress::Discard);
        if self.state().draft_slot.is_some() {
            self.replace_draft(Content::Nothing);
        }
    }

    /// Posts the content, in place of the draft if there is one.
    pub(super) fn replace_draft(&mut self, content: Content) {
        let Some(slot) = self.state().draft_slot.clone() else { return self.journal.say(content) };
        self.journal.say_in_slot(slot, content);
        self.journal.record(Event::Drafting { slot: None });
    }
}
