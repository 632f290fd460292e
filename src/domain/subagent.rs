//! The tasks, states and reports of subagents. A subagent is a session with a parent.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;
use teamhand_protocol::{RoomId, string_id};

use super::{Citation, RunId, Session, SessionId};

string_id!(
    /// The subagents of one call, which share a card.
    FanOutId
);

/// The maximum number of tasks in one call: what one card can show on every platform.
pub const MAX_TASKS: usize = 8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SubagentTask {
    #[schemars(length(min = 1))]
    pub goal: String,
    #[serde(default)]
    pub context: String,
    pub agent: Option<String>,
    #[schemars(description = "orchestrator, if it should delegate in turn")]
    pub role: Option<String>,
}

/// One link of the chain from the agent that people talk to, down to a subagent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Delegation {
    pub by: SessionId,
    /// The run of that session that gave the task.
    pub run: RunId,
    pub agent: String,
    /// The subagent may start subagents of its own.
    pub orchestrates: bool,
    /// It may change nothing, since the person had not yet approved its parent's plan.
    pub read_only: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum SubagentState {
    /// It has work, and waits until fewer subagents are running.
    Queued,
    Running,
    /// Waits for a person, or for subagents of its own. It does not count as running.
    Waiting,
    Done,
    Failed,
    Cancelled,
}

impl SubagentState {
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    pub fn has_ended(self) -> bool {
        matches!(self, Self::Done | Self::Failed | Self::Cancelled)
    }
}

/// How a subagent's work ended, with its answer or the cause.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conclusion {
    pub state: SubagentState,
    pub text: String,
}

/// What a subagent has done so far, over all its attempts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SubagentReport {
    pub conclusion: Option<Conclusion>,
    /// How often it has concluded, which numbers its attempts.
    pub round: u32,
    pub effort: Effort,
    /// The part of `effort` since the last Retry.
    #[serde(rename = "this_try")]
    pub since_retry: Effort,
    /// Its calls whose outcome is unknown, which its parent may not simply repeat.
    #[serde(rename = "doubted")]
    pub uncertain: Vec<String>,
    /// The passages that its conclusion may cite.
    pub sources: Vec<Citation>,
    /// The rooms that it has read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rooms: Vec<RoomId>,
    /// The chat messages that its conclusion links to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cited: Vec<super::ShownMessage>,
    /// Its conclusion may hold what came of the person's own sign-in.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub used_sign_in: bool,
    /// The addresses in its conclusion that it did not make up.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub addresses: Vec<super::AddressKey>,
}

/// What some work has used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Effort {
    pub steps: u32,
    pub calls: u32,
    pub tokens: u64,
    pub dollars: f64,
    pub worked_ms: u64,
}

impl Effort {
    pub fn plus(self, more: Self) -> Self {
        Self {
            steps: self.steps + more.steps,
            calls: self.calls + more.calls,
            tokens: self.tokens.saturating_add(more.tokens),
            dollars: self.dollars + more.dollars,
            worked_ms: self.worked_ms + more.worked_ms,
        }
    }
}

/// A subagent as its parent and the person see it.
pub struct Subagent {
    pub session: Session,
    /// Its row on the card, from 1.
    pub number: usize,
    pub goal: String,
    pub state: SubagentState,
    pub report: SubagentReport,
}

impl Subagent {
    /// The name of its definition.
    pub fn agent(&self) -> &str {
        self.session.lineage.last().map_or(DEFAULT_SUBAGENT, |delegation| &delegation.agent)
    }
}

/// The name of a subagent that has no definition.
pub const DEFAULT_SUBAGENT: &str = "subagent";

/// The name of the agent that people talk to.
pub const MAIN_AGENT: &str = "main";
