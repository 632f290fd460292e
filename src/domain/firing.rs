//! A firing is one run that a schedule or a webhook starts. This is what is stored of it.

use jiff::Timestamp;
use rust_i18n::t;
use serde::{Deserialize, Serialize};
use teamhand_llm::Message;
use teamhand_protocol::{Person, string_id};
use teamhand_text::one_line;

use super::{
    conversation::Conversation,
    event::{Halt, RunOutcome},
};
use crate::text::tokens;

string_id!(ScheduleId);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    Once(ScheduleId),
    Recurring(ScheduleId),
    Webhook(String),
}

impl Trigger {
    pub fn name(&self) -> &str {
        match self {
            Self::Once(id) | Self::Recurring(id) => id.as_str(),
            Self::Webhook(name) => name,
        }
    }

    /// The word that goes before its name.
    pub fn noun(&self) -> String {
        match self {
            Self::Once(_) | Self::Recurring(_) => t!("schedules.schedule"),
            Self::Webhook(_) => t!("schedules.webhook"),
        }
        .into()
    }
}

/// The first input of a firing's session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Firing {
    pub trigger: Trigger,
    pub task: String,
    pub due: Timestamp,
    /// `due`, as its owner's clock showed it.
    pub due_locally: String,
    pub typed_urls: Vec<String>,
    pub payload: Option<String>,
}

/// Marks a conversation that no person started, and that nobody types into.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unattended {
    pub trigger: Trigger,
    /// Markdown that leads its answer, since the chat shows no question.
    pub heading: String,
}

/// How a firing's run ended.
#[derive(Debug)]
pub enum FiringEnd {
    Answered(Relay),
    Stopped,
    Failed,
}

/// A firing's answer, for its owner's own conversation in that place, where they may reply to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Relay {
    pub to: Person,
    pub text: String,
}

impl FiringEnd {
    /// `owner` is whom the firing ran for.
    pub fn of(outcome: RunOutcome, state: &Conversation, owner: Person) -> Self {
        const MAX_RELAYED_TOKENS: u64 = 1_000;
        match (outcome, state.messages.last()) {
            (RunOutcome::Answered, Some(Message::Assistant(answer))) => {
                let task = one_line(&state.opening_request, 300);
                let answer = tokens::shorten(&answer.text, MAX_RELAYED_TOKENS);
                Self::Answered(Relay { to: owner, text: format!("Task: {task}\nAnswer: {answer}") })
            }
            // A budget resets by itself, so it must not get the schedule paused.
            (RunOutcome::Stopped | RunOutcome::Halted(Halt::Budget(_)), _) => Self::Stopped,
            (RunOutcome::Answered | RunOutcome::Halted(_) | RunOutcome::Failed, _) => Self::Failed,
        }
    }
}
