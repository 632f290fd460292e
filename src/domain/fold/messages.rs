//! Updates a conversation in memory for the events that append to its messages or rewrite them. A
//! rewrite ends the *epoch*, the period in which the prompt is only appended to.

use teamhand_llm::{Image, Message};

use super::{MAX_RELAYS, keep_last};
use crate::{
    domain::{Conversation, InheritedContext, Said, ThreadPosition, Unattended, fence},
    text::{local_time, urls},
};

const PLAN_FIRST: &str = "Plan first. Write the steps with the todo tool, looking things up if you \
    need to, and sum the plan up in a sentence or two. Change nothing: the person will press Go.";
const MAX_LATEST_REQUESTS: usize = 5;

impl Conversation {
    pub(super) fn push_text(&mut self, text: String) {
        self.push_input(text, Vec::new());
    }

    /// Appends a user-role message for the model to respond to.
    pub(super) fn push_input(&mut self, text: String, images: Vec<Image>) {
        let text = match self.messages.is_empty() {
            true => format!("{}\n{text}", fence::note(&self.introduction)),
            false => text,
        };
        self.update_run(|run| {
            run.read_untrusted |= fence::contains_data(&text) || !images.is_empty()
        });
        self.messages.push(Message::User { text, images });
        self.news = true;
    }

    pub(super) fn push_request(&mut self, said: &Said) {
        let mut heading = local_time(said.at, &self.preferences.time_zone());
        self.planning |= said.plan_first;
        if self.planning {
            heading = format!("{heading}. {PLAN_FIRST}");
        }
        if self.messages.is_empty() {
            self.opening_request = said.text.clone();
        }
        self.add_known_urls(urls(&said.text));
        self.latest_requests.push(said.text.clone());
        keep_last(&mut self.latest_requests, MAX_LATEST_REQUESTS);
        if let Some(message) = said.message.clone() {
            self.last_heard = Some(ThreadPosition { message, at: said.at });
        }
        let relayed = std::mem::take(&mut self.relayed).concat();
        let words = fence::escape_fences(&said.text);
        let text = format!("{relayed}{}\n{}\n{words}", said.context, fence::note(&heading));
        self.push_input(text.trim_start().to_owned(), said.images.clone());
        self.update_run(|run| (run.trail, run.unsent, run.was_resumed) = Default::default());
    }

    pub(super) fn briefed(&mut self, said: &Said, heritage: &InheritedContext) {
        self.push_request(said);
        // A model wrote the task, so the addresses in it do not count as typed.
        let InheritedContext { unattended, known_urls, doubted, .. } = heritage.clone();
        (self.unattended, self.known_urls, self.doubted) = (unattended, known_urls, doubted);
    }

    pub(super) fn fired(&mut self, said: &Said, unattended: &Unattended, typed_urls: &[String]) {
        self.push_request(said);
        (self.unattended, self.known_urls) = (Some(unattended.clone()), typed_urls.to_vec());
    }

    pub(super) fn relay(&mut self, text: &str) {
        let heading = fence::note("Meanwhile a schedule of the person's ran, and posted here:");
        self.relayed.push(format!("{heading}\n{}\n", fence::data("schedule", text)));
        keep_last(&mut self.relayed, MAX_RELAYS);
    }

    /// Adds a note that starts no step, so the model reads it with the person's next message.
    pub(super) fn plan_cancelled(&mut self) {
        let news = self.news;
        self.push_text(fence::note("The person cancelled that plan. Do not carry it out."));
        self.news = news;
    }

    pub(super) fn start_epoch(&mut self, fingerprint: &str) {
        self.epoch += 1;
        self.pinned.get_or_insert_default();
        self.fingerprint = fingerprint.to_owned();
        // Providers refuse signed reasoning once anything before it has changed.
        for message in &mut self.messages {
            if let Message::Assistant(assistant) = message {
                assistant.reasoning = None;
            }
        }
    }

    pub(super) fn compaction_skipped(&mut self, tokens: u64) {
        (self.compaction_wanted, self.compaction_skipped_at) = (None, Some(tokens));
    }

    pub(super) fn remove_newest_input(&mut self) {
        let removed = fence::note("Removed: the model's provider refused this content.");
        let first_is_summary = usize::from(self.summary.is_some());
        for (at, message) in self.messages.iter_mut().enumerate().skip(first_is_summary).rev() {
            match message {
                Message::Assistant(_) => break,
                Message::User { text, images } => {
                    images.clear();
                    self.latest_requests.pop_if(|said| text.ends_with(&fence::escape_fences(said)));
                    text.clone_from(&removed);
                    if at == 0 {
                        text.insert_str(0, &fence::note(&self.introduction));
                        self.opening_request.clear();
                    }
                }
                Message::Tool(result) => {
                    (result.text, result.images) = (removed.clone(), Vec::new())
                }
            }
        }
        // Without a fingerprint, the next request starts an epoch.
        self.fingerprint.clear();
        self.measured = None;
    }
}
