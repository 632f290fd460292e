//! Builds the system message and the opening of a conversation, and estimates a prompt's tokens.

use std::sync::Arc;

use parking_lot::Mutex;
use teamhand_llm::Message;
use teamhand_protocol::{Person, RoomKind};
use teamhand_text::{digest, one_line};

use crate::{
    domain::{Conversation, Event, ThreadPosition, fence, random_code},
    engine::tools::{Caller, bounded_list},
    text::tokens,
};

const SYSTEM: &str = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/config/prompts/system.md"));
const MAX_SERVER_LIST_BYTES: usize = 2_000;
/// How the note starts that tells the model where it is.
pub const SITUATION: &str = "Here: ";

/// The system message. It is the same for everyone in a room, so that providers can cache it.
pub struct SystemPrompt {
    pub(super) text: String,
    pub(super) digest: String,
    pub(super) tokens: u64,
}

impl SystemPrompt {
    /// Adds a room's instructions. They go last, so that providers can cache what all rooms share.
    pub(super) fn for_room(self: Arc<Self>, instructions: &str) -> Arc<Self> {
        if instructions.is_empty() {
            return self;
        }
        let own = format!(
            "\n\nInstructions for this room, from its owners:\n\n{}",
            fence::escape_fences(instructions)
        );
        let (digest, tokens) = (digest([&self.digest, &own]), self.tokens + tokens::in_text(&own));
        Arc::new(Self { text: self.text.clone() + &own, digest, tokens })
    }
}

/// A system message, with the features' texts that it was written from.
type WrittenPrompt = (Vec<Arc<str>>, Arc<SystemPrompt>);

/// Writes the system message, and again whenever a feature's part of it has changed.
pub struct Prompts {
    tools: String,
    /// The operator's own instructions.
    pub(super) instructions: Option<String>,
    latest: Mutex<Option<WrittenPrompt>>,
}

impl Prompts {
    pub fn new(
        on_demand_tools: &[&str],
        on_demand_servers: &[String],
        instructions: Option<String>,
    ) -> Self {
        let mut tools =
            format!("\n\nfind_tools brings in more tools: {}.", on_demand_tools.join(", "));
        if !on_demand_servers.is_empty() {
            tools += " It also finds the tools of these servers:";
            tools += &bounded_list(MAX_SERVER_LIST_BYTES, on_demand_servers.iter().cloned());
        }
        Self { tools, instructions, latest: Mutex::default() }
    }

    pub(super) fn system(&self, feature_texts: Vec<Arc<str>>) -> Arc<SystemPrompt> {
        let mut latest = self.latest.lock();
        let current = latest.take().filter(|(written_from, _)| *written_from == feature_texts);
        let write = || (feature_texts.clone(), Arc::new(self.write(&feature_texts)));
        latest.insert(current.unwrap_or_else(write)).1.clone()
    }

    fn write(&self, feature_texts: &[Arc<str>]) -> SystemPrompt {
        let mut text = SYSTEM.trim().to_owned() + &self.tools;
        text.extend(feature_texts.iter().flat_map(|part| ["\n\n", part]));
        let instructions = self.instructions.as_deref().unwrap_or_default().trim();
        if !instructions.is_empty() {
            text.extend(["\n\nInstructions from the team that runs you:\n\n", instructions]);
        }
        // Another version may word the history differently, so the version counts as part of it.
        let digest = digest([env!("CARGO_PKG_VERSION"), &text]);
        SystemPrompt { digest, tokens: tokens::in_text(&text), text }
    }
}

/// The event that opens a conversation. The model has not seen the thread after `since`.
pub(super) fn opening(with: Person, caller: &Caller, since: Option<ThreadPosition>) -> Event {
    Event::Opened { id: random_code(16), introduction: introduction(&with, caller), with, since }
}

/// Tells the model whom it talks with. A subagent's role goes here and not in the system message,
/// which is the same for everyone.
fn introduction(person: &Person, caller: &Caller) -> String {
    let setting = match caller.place.kind {
        RoomKind::Direct => "in private",
        RoomKind::Group | RoomKind::PrivateThread => "in a channel that others read",
        RoomKind::Shared => "in a channel that another organisation reads too",
    };
    let who = format!("{:?} ({}) {setting}", one_line(&person.name, 80), person.id);
    let Some(role) = caller.lineage.last() else { return format!("You are talking with {who}.") };
    let mut text = format!(
        "You are a subagent. Another agent, which is talking with {who}, has given you one task. Your \
         final answer is your report to that agent, which sees nothing else of your work: make it complete."
    );
    if !caller.may_ask() {
        text += " You cannot ask the person anything. If something is missing, report what.";
    }
    if caller.may_delegate {
        text += " You may delegate parts of the task in turn.";
    }
    format!("{text}\n\n{}", role.prompt.trim()).trim_end().to_owned()
}

/// The latest note on where the model is, with its tags. Nobody else can write one, since tags in
/// their text are escaped.
pub fn last_situation(conversation: &Conversation) -> Option<&str> {
    let start = format!("<{}>{SITUATION}", fence::NOTE);
    conversation.messages.iter().rev().find_map(|message| {
        let Message::User { text, .. } = message else { return None };
        let note = &text[text.rfind(&start)?..];
        Some(&note[..fence::end_of_first_note(note)])
    })
}

/// The size of the next request.
#[derive(Clone, Copy)]
pub(super) struct PromptSize {
    /// The system message and the tools, by our estimate.
    pub fixed: u64,
    /// The messages, by our estimate.
    pub messages: u64,
    /// Everything, by the provider's last count where that was higher than ours.
    pub tokens: u64,
}

impl PromptSize {
    pub fn of(conversation: &Conversation, fixed: u64) -> Self {
        let messages = tokens::in_messages(&conversation.messages);
        let counted = conversation.measured.map_or(0, |(so_far, counted)| {
            let newer = conversation.messages.get(so_far..).unwrap_or_default();
            counted.saturating_add(tokens::in_messages(newer))
        });
        Self { fixed, messages, tokens: counted.max(fixed + messages) }
    }

    /// A number of the provider's tokens, as our estimate would count the same text.
    pub fn estimated(self, tokens: u64) -> u64 {
        tokens.saturating_mul(self.fixed + self.messages) / self.tokens.max(1)
    }
}
