//! Gathers what comes with a message from the chat platform and the store: the thread so far, the
//! quoted message, and their files, which it downloads and stages for the person's workspace.

mod files;

use std::time::Duration;

use teamhand_llm::Image;
use teamhand_protocol::{Adapter, History, PastMessage, Quote, RoomKind};
use teamhand_text::one_line;
use tokio::time::timeout;

use crate::{
    domain::{Session, ThreadPosition, UserMessage},
    engine::workspace::{FileChanges, FileTree},
    store::threads,
    text::tokens,
};

const THREAD_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_MESSAGE_TOKENS: u64 = 1_000;

pub(super) struct ContextGatherer<'a> {
    pub adapter: &'a dyn Adapter,
    pub tree: FileTree<'a>,
    pub session: &'a Session,
    /// The person's last message, after which the model has not seen the thread.
    pub since: Option<ThreadPosition>,
    /// The token limit for the thread, and separately for the files' text.
    pub tokens: u64,
    pub sees_images: bool,
}

#[derive(Default)]
pub(super) struct MessageContext {
    pub pieces: Vec<Piece>,
    pub images: Vec<Image>,
    /// The workspace changes to commit: attachments to save, and files evicted for them.
    pub files: FileChanges,

    /// What the person should be told about their own files.
    pub notices: Vec<String>,
    /// Whether the thread's earlier messages could not be read.
    pub thread_unread: bool,
}

/// A section of the prompt: a note from Teamhand, and any untrusted text that it introduces.
pub(super) struct Piece {
    pub heading: String,
    /// The label of the text's source, and the text.
    pub data: Option<(&'static str, String)>,
}

impl ContextGatherer<'_> {
    pub async fn gather(&self, user_message: &UserMessage) -> MessageContext {
        let mut context = MessageContext::default();
        let thread = timeout(THREAD_TIMEOUT, self.thread(user_message))
            .await
            .map_err(anyhow::Error::from)
            .flatten()
            .unwrap_or_else(|error| {
                context.thread_unread = true;
                tracing::warn!("cannot read a thread: {error:#}");
                context.note("The earlier messages of this thread could not be read.".into());
                History::default()
            });
        let quote = self.quote(user_message).await;

        let shown = self.messages_that_fit(&thread, quote.as_ref());
        if !shown.is_empty() {
            let lines: Vec<_> = shown.iter().map(|past| self.line(past)).collect();
            context.data(
                "Earlier in this thread, and not addressed to you now:",
                "thread",
                lines.join("\n"),
            );
        }
        if let Some(quote) = &quote {
            context.data("The person's message quotes this one:", "quote", self.line(quote));
        }
        let others_files: Vec<_> =
            shown.into_iter().chain(&quote).rev().flat_map(|past| &past.files).collect();
        self.add_files(&user_message.files, others_files, &mut context).await;
        context
    }

    /// The thread's first message and as many of its newest as fit, without the quoted one.
    fn messages_that_fit<'t>(
        &self,
        thread: &'t History,
        quote: Option<&PastMessage>,
    ) -> Vec<&'t PastMessage> {
        let is_unquoted = |past: &&PastMessage| quote.is_none_or(|quote| quote.id != past.id);
        let size = |past: &PastMessage| tokens::in_text(&self.line(past));
        let root = thread.root.as_ref().filter(is_unquoted);
        let mut left = self.tokens.saturating_sub(root.map_or(0, size));
        let fits =
            |past: &&PastMessage| left.checked_sub(size(past)).map(|rest| left = rest).is_some();
        let newest: Vec<_> =
            thread.replies.iter().rev().filter(is_unquoted).take_while(fits).collect();
        root.into_iter().chain(newest.into_iter().rev()).collect()
    }

    /// Reads the thread so far. The bot's own messages are taken from the store, which knows whom
    /// each one answered.
    async fn thread(&self, user_message: &UserMessage) -> anyhow::Result<History> {
        let (Some(before), true) = (&user_message.message, user_message.in_thread) else {
            return Ok(History::default());
        };
        let place = &self.session.place;
        if place.kind == RoomKind::Direct && self.since.is_some() {
            return Ok(History::default());
        }
        let after = self.since.as_ref().map(|position| &position.message);
        let mut history = self.adapter.history(place, after, before).await?;
        let since = self.since.as_ref().map_or(0, |position| position.at.as_millisecond());
        let answers =
            threads::answers_to_others(self.tree.store, &self.tree.audience, place, since).await?;
        // Files that it made for this person are in their workspace already.
        history
            .replies
            .retain(|past| !past.is_own || !(past.files.is_empty() || answers.is_empty()));
        history.replies.extend(answers);
        history.replies.sort_by_key(|past| past.at);
        Ok(history)
    }

    async fn quote(&self, user_message: &UserMessage) -> Option<PastMessage> {
        match user_message.quote.as_ref()? {
            Quote::Message(past) => Some(past.clone()),
            Quote::Own(posted) => {
                threads::own_message(self.tree.store, &self.session.place, posted).await.ok()?
            }
        }
    }

    /// Formats a message as JSON, so that no message can pass for one by somebody else.
    fn line(&self, past: &PastMessage) -> String {
        let from = if past.is_own {
            "you, the assistant".to_owned()
        } else {
            format!("@{}", one_line(&past.author, 60))
        };
        let text = tokens::shorten(&past.markdown, MAX_MESSAGE_TOKENS.min(self.tokens / 2));
        serde_json::json!({"from": from, "text": text}).to_string()
    }
}

impl MessageContext {
    fn note(&mut self, heading: String) {
        self.pieces.push(Piece { heading, data: None });
    }

    fn data(&mut self, heading: &str, source: &'static str, text: String) {
        self.pieces.push(Piece { heading: heading.to_owned(), data: Some((source, text)) });
    }
}
