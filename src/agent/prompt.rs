//! The parts of the prompt that do not come from the conversation, and the size of the whole.

use teamhand_protocol::{Person, Place, RoomKind};

use crate::{
    session::Conversation,
    text::{digest, one_line, tokens},
};

/// The same bytes for everyone, so that providers can cache it.
pub struct SystemPrompt {
    pub(super) text: String,
    pub(super) digest: String,
    pub(super) tokens: u64,
}

impl SystemPrompt {
    pub fn new(on_demand_servers: &[String], instructions: Option<&str>) -> Self {
        let mut text = include_str!("../../config/prompts/system.md").trim().to_owned();
        if !on_demand_servers.is_empty() {
            text += "\n\nThese servers have more tools, which find_tools brings in:\n- ";
            text += &on_demand_servers.join("\n- ");
        }
        if let Some(instructions) = instructions.map(str::trim).filter(|text| !text.is_empty()) {
            text.extend(["\n\nInstructions from the team that runs you:\n\n", instructions]);
        }
        // Another version may word the history differently, so the version counts as part of it.
        Self {
            digest: digest([env!("CARGO_PKG_VERSION"), &text]),
            tokens: tokens::in_text(&text),
            text,
        }
    }
}

pub(super) fn introduction(person: &Person, place: &Place) -> String {
    let setting = match place.kind {
        RoomKind::Direct => "in private",
        RoomKind::Group | RoomKind::PrivateThread => "in a channel that others read",
        RoomKind::Shared => "in a channel that another organisation reads too",
    };
    format!("You are talking with {:?} ({}) {setting}.", one_line(&person.name, 80), person.id)
}

/// The size of the next request.
#[derive(Clone, Copy)]
pub(super) struct Size {
    /// The system message and the tools, by our estimate.
    pub fixed: u64,
    /// The messages, by our estimate.
    pub messages: u64,
    /// Everything, by the provider's last count where that was higher than ours.
    pub tokens: u64,
}

impl Size {
    pub fn of(conversation: &Conversation, fixed: u64) -> Self {
        let messages = tokens::in_messages(&conversation.messages);
        let counted = conversation.measured.map_or(0, |(so_far, counted)| {
            counted.saturating_add(tokens::in_messages(
                conversation.messages.get(so_far..).unwrap_or_default(),
            ))
        });
        Self { fixed, messages, tokens: counted.max(fixed + messages) }
    }

    /// A number of the provider's tokens, as our estimate would count the same text.
    pub fn estimated(self, tokens: u64) -> u64 {
        tokens.saturating_mul(self.fixed + self.messages) / self.tokens.max(1)
    }
}
