//! Updates a conversation in memory for the events that append to its messages or rewrite them. A
//! rewrite ends the *epoch*, the period in which the prompt is only appended to.

use teamhand_llm::{Image, Message};
use teamhand_text::digest;

use super::{MAX_RELAYS, keep_last};
use crate::{
    domain::{
        AddressKey, AddressOrigin, Conversation, InheritedContext, RequestMessage, ThreadPosition,
        Unattended, fence,
    },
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
        self.unread_input = true;
    }

    /// Appends the person's own message.
    pub(super) fn requested(&mut self, request: &RequestMessage) {
        self.push_request(request);
        self.addresses.add(AddressOrigin::Chosen, &AddressKey::all_in(&request.text));
        // Nobody else has seen a slash command.
        if request.message.is_some() {
            self.update_run(|run| {
                _ = run.request_digest.get_or_insert_with(|| digest([&request.text]))
            });
        }
    }

    fn push_request(&mut self, request: &RequestMessage) {
        let mut heading = local_time(request.at, &self.preferences.time_zone());
        self.planning |= request.plan_first;
        if self.planning {
            heading = format!("{heading}. {PLAN_FIRST}");
        }
        if self.messages.is_empty() {
            self.opening_request = request.text.clone();
        }
        self.add_known_urls(urls(&request.text));
        self.latest_requests.push(request.text.clone());
        keep_last(&mut self.latest_requests, MAX_LATEST_REQUESTS);
        self.asked_in = None;
        if let Some(message) = request.message.clone() {
            self.request_read(&message, &request.text);
            self.last_message = Some(ThreadPosition { message, at: request.at });
        }
        let relayed = std::mem::take(&mut self.relayed).concat();
        let words = fence::escape_fences(&request.text);
        let text = format!("{relayed}{}\n{}\n{words}", request.context, fence::note(&heading));
        self.push_input(text.trim_start().to_owned(), request.images.clone());
        self.update_run(|run| (run.recent_steps, run.unsent, run.was_resumed) = Default::default());
    }

    /// Appends a subagent's task, and takes over what it inherits from its parent.
    pub(super) fn briefed(&mut self, request: &RequestMessage, inherited: &InheritedContext) {
        self.push_request(request);
        self.thread.used_sign_in = inherited.used_sign_in;
        self.addresses = inherited.addresses.clone();
        // A model wrote the task, so the addresses in it do not count as typed.
        let InheritedContext { unattended, known_urls, uncertain, .. } = inherited.clone();
        (self.unattended, self.known_urls, self.uncertain) = (unattended, known_urls, uncertain);
    }

    pub(super) fn triggered(
        &mut self,
        request: &RequestMessage,
        unattended: &Unattended,
        typed_urls: &[String],
    ) {
        self.push_request(request);
        (self.unattended, self.known_urls) = (Some(unattended.clone()), typed_urls.to_vec());
        self.addresses.add(AddressOrigin::Chosen, &AddressKey::all_in(&typed_urls.join(" ")));
    }

    /// Keeps a scheduled run's answer, for the model to read with the person's next message.
    pub(super) fn relay(&mut self, text: &str) {
        let heading = fence::note("Meanwhile a schedule of the person's ran, and posted here:");
        self.relayed.push(format!("{heading}\n{}\n", fence::data("schedule", text)));
        keep_last(&mut self.relayed, MAX_RELAYS);
    }

    /// Adds a note that starts no step, so the model reads it with the person's next message.
    pub(super) fn plan_cancelled(&mut self) {
        let unread_input = self.unread_input;
        self.push_text(fence::note("The person cancelled that plan. Do not carry it out."));
        self.unread_input = unread_input;
    }

    pub(super) fn start_epoch(&mut self, fingerprint: &str) {
        self.epoch += 1;
        self.pinned.get_or_insert_default();
        self.fingerprint = fingerprint.to_owned();
        // Drops all reasoning, since providers refuse it once anything before it has changed.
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
                    self.latest_requests
                        .pop_if(|request| text.ends_with(&fence::escape_fences(request)));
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
        self.end_epoch();
    }

    /// Makes the next request start an epoch, since the prompt's earlier text has changed.
    pub(super) fn end_epoch(&mut self) {
        self.fingerprint.clear();
        self.measured = None;
    }
}
