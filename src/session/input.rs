//! What can wait in a session's inbox.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use teamhand_protocol::Person;

use crate::approvals::Decision;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Input {
    Said(Said),
    Decided(Decision),
    New { by: Person },
    Compact { focus: String },
    Stop,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Said {
    pub by: Person,
    pub text: String,
    pub at: Timestamp,
    /// The person wants to see a plan before anything is done.
    pub plan_first: bool,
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
            Self::Said(said) => said.plan_first,
            Self::Decided(_) | Self::Stop => false,
        }
    }
}
