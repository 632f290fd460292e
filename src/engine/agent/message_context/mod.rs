//! Gathers what comes with a message from the chat platform and the store: the thread so far or the
//! channel's last few messages, the quoted message, and their files, which it downloads and stages.

mod earlier;
mod files;

use teamhand_llm::Image;
use teamhand_protocol::{Adapter, PastMessage, Place, Quote};

use self::earlier::Earlier;
use crate::{
    domain::{Event, UserMessage, fence},
    engine::{
        hooks::Hooks,
        rooms::{Label, Lines, Platforms},
        workspace::{FileChanges, FileTree},
    },
    store::threads,
};

const MAX_MESSAGE_TOKENS: u64 = 1_000;

pub(super) struct ContextGatherer<'a> {
    pub adapter: &'a dyn Adapter,
    pub platforms: Platforms<'a>,
    pub tree: FileTree<'a>,
    pub hooks: &'a Hooks,
    /// The token limit for the thread, and separately for the files' text.
    pub tokens: u64,
    pub sees_images: bool,
    /// What it has gathered so far.
    pub context: MessageContext,
}

#[derive(Default)]
pub(super) struct MessageContext {
    /// Sections of the prompt: each a note from Teamhand, and any untrusted text that follows it.
    pub pieces: Vec<String>,
    pub images: Vec<Image>,
    /// The workspace changes to commit: attachments to save, and files evicted for them.
    pub files: FileChanges,
    /// What the person should be told about their own files.
    pub notices: Vec<String>,
    /// The events to record with it, such as which chat messages the pieces hold.
    pub events: Vec<Event>,
    /// Whether the thread's earlier messages could not be read.
    pub thread_unread: bool,
}

/// Whether anything comes with the message.
pub(super) fn has_context(adapter: &dyn Adapter, place: &Place, message: &UserMessage) -> bool {
    message.in_thread
        || !message.files.is_empty()
        || message.quote.is_some()
        || earlier::is_at_top_of_room(adapter, place, message)
}

impl ContextGatherer<'_> {
    pub async fn gather(mut self, message: &UserMessage) -> MessageContext {
        let quote = self.quote(message).await;
        let mut shown = Vec::new();
        match earlier::read(self.adapter, &self.tree, message, self.tokens).await {
            Ok(mut earlier) => {
                earlier.leave_out(quote.as_ref());
                shown = self.add_earlier(earlier).await;
            }
            Err(error) if message.in_thread => {
                self.context.thread_unread = true;
                tracing::warn!("cannot read a thread: {error:#}");
                self.add_note("The earlier messages of this thread could not be read.");
            }
            Err(error) => {
                tracing::debug!("cannot read a channel: {error:#}");
                self.add_note("The channel's last messages were not fetched. read_room has them.");
            }
        }
        if let Some(quote) = quote {
            shown.push(quote.clone());
            let lines = self.lines(vec![quote], message.in_thread).await.read_at(message.at);
            self.add_lines("The person's message quotes this one:", "quote", lines);
        }
        self.add_files(message, shown.iter().rev().collect()).await;
        self.context
    }

    /// Adds the first message and as many of the newest as fit. Returns those whose files
    /// are to be fetched, oldest first.
    async fn add_earlier(&mut self, earlier: Earlier) -> Vec<PastMessage> {
        let messages = Vec::from_iter(earlier.by_priority().cloned());
        if messages.is_empty() {
            return Vec::new();
        }
        let mut lines = self.lines(messages.clone(), earlier.is_thread).await;
        lines.keep_first(earlier.max_tokens);
        let shown = &messages[..lines.len()];
        lines.reorder(|at| (shown[at].at, std::cmp::Reverse(at)));
        if !earlier.is_thread {
            let heading = "The channel's last messages, which are not addressed to you now:";
            self.add_lines(heading, "channel", lines);
            return Vec::new();
        }
        self.add_lines("Earlier in this thread, and not addressed to you now:", "thread", lines);
        if let Some(cursor) = earlier.rest(&self.tree.session.place, shown) {
            self.add_note(&format!(
                "Older replies are left out above, so you do not know all that was said or decided. \
                 read_room gives them with the cursor {cursor}"
            ));
        }
        let mut shown = shown.to_vec();
        shown.sort_by_key(|past| past.at);
        shown
    }

    async fn lines(&self, messages: Vec<PastMessage>, in_thread: bool) -> Lines {
        let FileTree { session, conversation, .. } = &self.tree;
        let placed = |past: PastMessage| (place_of(&session.place, &past, in_thread), past);
        let reader = (*session, &conversation.preferences.time_zone());
        let (messages, max_tokens) = (messages.into_iter().map(placed), self.tokens / 2);
        let max_tokens = MAX_MESSAGE_TOKENS.min(max_tokens);
        Lines::of(self.platforms, reader, messages.collect(), Label::Id, max_tokens).await
    }

    fn add_lines(&mut self, heading: &str, source: &str, lines: Lines) {
        let (text, mut events) = lines.into_prompt(source);
        self.context.pieces.push(format!("{}\n{text}", fence::note(heading)));
        // Elsewhere no message is ever edited, and no right to a room can be checked.
        events.retain(|it| {
            self.adapter.rooms().is_some() || !matches!(it, Event::MessagesRead { .. })
        });
        self.context.events.extend(events);
    }

    fn add_note(&mut self, note: &str) {
        self.context.pieces.push(fence::note(note));
    }

    /// Adds untrusted text, scrubbed and labelled with its source.
    fn add_data(&mut self, heading: &str, source: &str, mut text: String) {
        self.hooks.after_tool(&mut text);
        let piece = format!("{}\n{}", fence::note(heading), fence::data(source, &text));
        self.context.pieces.push(piece);
    }

    async fn quote(&self, message: &UserMessage) -> Option<PastMessage> {
        let FileTree { store, session, .. } = &self.tree;
        match message.quote.as_ref()? {
            Quote::Message(past) => Some(past.clone()),
            Quote::Own(posted) => threads::own_message(store, &session.place, posted).await.ok()?,
        }
    }
}

fn place_of(here: &Place, past: &PastMessage, in_thread: bool) -> Place {
    if in_thread { here.of_message(&past.id) } else { here.top_level() }
}
