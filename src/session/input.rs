//! What can wait in a session's inbox.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use teamhand_protocol::{Attachment, MessageId, Person, Quote};

use crate::approvals::Decision;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Input {
    Heard(Box<Heard>),
    Decided(Decision),
    New { by: Person, since: Option<Mark> },
    Compact { focus: String },
    Stop,
}

/// A message as it arrived.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Heard {
    pub by: Person,
    pub text: String,
    pub at: Timestamp,
    pub manner: Manner,
    /// None for a slash command.
    pub message: Option<MessageId>,
    pub in_thread: bool,
    pub files: Vec<Attachment>,
    pub quote: Option<Quote>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Manner {
    Plain,
    /// The person wants to see a plan before anything is done.
    PlanFirst,
    WithSkill(String),
}

/// A point in a thread.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub message: MessageId,
    pub at: Timestamp,
}

impl Input {
    /// Whether it cuts the current step short.
    pub fn interrupts(&self) -> bool {
        matches!(self, Self::Stop)
    }

    /// Whether it waits until the work before it is done, rather than joining that work.
    pub fn waits_its_turn(&self) -> bool {
        match self {
            Self::New { .. } | Self::Compact { .. } => true,
            Self::Heard(heard) => heard.manner == Manner::PlanFirst,
            Self::Decided(_) | Self::Stop => false,
        }
    }
}
