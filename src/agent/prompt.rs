//! The parts of the prompt that do not come from the conversation, and the size of the whole.

use std::sync::Arc;

use parking_lot::Mutex;
use teamhand_protocol::{Person, RoomKind};

use crate::{
    session::Conversation,
    skills::Catalogue,
    text::{digest, one_line, tokens},
    tools::policy::Asker,
};

const BYTES_FOR_SKILLS: usize = 4_000;
const BYTES_FOR_SERVERS: usize = 2_000;

/// The same bytes for everyone, so that providers can cache it.
pub struct SystemPrompt {
    pub(super) text: String,
    pub(super) digest: String,
    pub(super) tokens: u64,
}

/// Writes the system message, and again whenever the skills have changed.
pub struct Prompts {
    tools: String,
    instructions: Option<String>,
    latest: Mutex<Option<(Arc<Catalogue>, Arc<SystemPrompt>)>>,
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
            tools += &within(BYTES_FOR_SERVERS, on_demand_servers.iter().cloned());
        }
        Self { tools, instructions, latest: Mutex::default() }
    }

    pub(super) fn instructions(&self) -> Option<&str> {
        self.instructions.as_deref()
    }

    pub(super) fn system(&self, skills: &Arc<Catalogue>) -> Arc<SystemPrompt> {
        let mut latest = self.latest.lock();
        let current = latest.take().filter(|(written_for, _)| Arc::ptr_eq(written_for, skills));
        latest
            .insert(current.unwrap_or_else(|| (skills.clone(), Arc::new(self.write(skills)))))
            .1
            .clone()
    }

    fn write(&self, skills: &Catalogue) -> SystemPrompt {
        let mut text =
            include_str!("../../config/prompts/system.md").trim().to_owned() + &self.tools;
        let listed: Vec<_> = skills.all().filter(|skill| skill.model_may_invoke).collect();
        // The fewer there are, the more of each description is shown.
        let each = (BYTES_FOR_SKILLS / listed.len().max(1)).saturating_sub(40).clamp(100, 400);
        text += "\n\nSkills, for load_skill:";
        text += &within(
            BYTES_FOR_SKILLS,
            listed
                .iter()
                .map(|skill| format!("{}: {}", skill.name, one_line(&skill.description, each))),
        );
        if let Some(instructions) =
            self.instructions().map(str::trim).filter(|text| !text.is_empty())
        {
            text.extend(["\n\nInstructions from the team that runs you:\n\n", instructions]);
        }
        // Another version may word the history differently, so the version counts as part of it.
        SystemPrompt {
            digest: digest([env!("CARGO_PKG_VERSION"), &text]),
            tokens: tokens::in_text(&text),
            text,
        }
    }
}

/// A list of as many of the lines as fit.
pub(super) fn within(bytes: usize, lines: impl Iterator<Item = String>) -> String {
    let (mut list, mut left_out) = (String::new(), 0);
    for line in lines {
        if list.len() + line.len() < bytes { list.extend(["\n- ", &line]) } else { left_out += 1 }
    }
    if left_out > 0 {
        format!("{list}\n- and {left_out} more, which find_tools finds")
    } else {
        list
    }
}

/// A subagent's role is told here and not in the system message, which is the same for everyone.
pub(super) fn introduction(person: &Person, asker: &Asker) -> String {
    let setting = match asker.place.kind {
        RoomKind::Direct => "in private",
        RoomKind::Group | RoomKind::PrivateThread => "in a channel that others read",
        RoomKind::Shared => "in a channel that another organisation reads too",
    };
    let who = format!("{:?} ({}) {setting}", one_line(&person.name, 80), person.id);
    let Some(role) = asker.lineage.last() else { return format!("You are talking with {who}.") };
    let mut text = format!(
        "You are a subagent. Another agent, which is talking with {who}, has given you one task. Your \
         final answer is your report to that agent, which sees nothing else of your work: make it complete."
    );
    if !asker.may_ask() {
        text += " You cannot ask the person anything. If something is missing, report what.";
    }
    if asker.may_delegate {
        text += " You may delegate parts of the task in turn.";
    }
    format!("{text}\n\n{}", role.prompt.trim()).trim_end().to_owned()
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
