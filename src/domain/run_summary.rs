//! The types in which past runs are listed, filtered and totalled, and the levels of access to
//! them. A run is the agent's work on one request. Nothing here enforces that access.

use jiff::Timestamp;
use serde::Serialize;
use strum::IntoStaticStr;
use teamhand_llm::Usage;
use teamhand_protocol::{PersonId, RoomId};

use super::{Event, Halt, RunId, RunOutcome, SessionId};

#[derive(Clone, Debug, Serialize)]
pub struct RunSummary {
    pub id: RunId,
    pub person: PersonId,
    pub name: String,
    pub room: RoomId,
    pub is_direct: bool,
    pub session: SessionId,
    pub root: RunId,
    /// The first run of its request. This is usually `root`, the run that has no parent.
    pub origin: RunId,
    pub parent: Option<RunId>,
    pub agent: Option<String>,
    /// The request's text. None for a reader who may not see it.
    pub request: Option<String>,
    pub outcome: RunStatus,
    pub cause: Option<String>,
    pub rating: Option<Rating>,
    pub is_shared: bool,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    /// Working time, without waits for people or subagents.
    pub worked_ms: Option<i64>,
    /// Includes its subagents' usage, for a run that has no parent.
    pub usage: Usage,
}

/// An event with the time at which it was stored.
pub type DatedEvent = (Timestamp, Event);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RunStatus {
    /// At work, or waiting.
    Open,
    Answered,
    Silent,
    /// By a person.
    Stopped,
    /// By a guard or a budget.
    Halted,
    Failed,
}

impl RunStatus {
    pub const ALL: [Self; 6] =
        [Self::Open, Self::Answered, Self::Silent, Self::Stopped, Self::Halted, Self::Failed];

    pub fn as_str(self) -> &'static str {
        self.into()
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|it| it.as_str() == name)
    }

    /// The status and its cause. A failure's cause is the last model error among `events`.
    pub fn of<'e>(
        outcome: RunOutcome,
        events: impl DoubleEndedIterator<Item = &'e Event>,
    ) -> (Self, Option<String>) {
        let error_class = |event: &Event| match event {
            Event::ModelFailed { class, .. } => Some(label(class)),
            _ => None,
        };
        match outcome {
            RunOutcome::Answered => (Self::Answered, None),
            RunOutcome::Silent => (Self::Silent, None),
            RunOutcome::Stopped => (Self::Stopped, None),
            RunOutcome::Halted(Halt::Budget(_)) => (Self::Halted, Some("budget".into())),
            RunOutcome::Halted(halt) => (Self::Halted, Some(label(halt))),
            RunOutcome::Failed => (Self::Failed, events.rev().find_map(error_class)),
        }
    }
}

/// The name under which a variant without fields is stored.
pub fn label(variant: impl Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().to_owned()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Rating {
    Good,
    Bad,
}

impl Rating {
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    pub fn named(name: &str) -> Option<Self> {
        [Self::Good, Self::Bad].into_iter().find(|it| it.as_str() == name)
    }
}

/// Whoever looks at runs or at the audit log.
#[derive(Clone, Debug)]
pub struct RunReader {
    /// Linked accounts are one reader.
    pub accounts: Vec<PersonId>,
    pub reach: ReadScope,
}

/// How far a reader sees beyond their own things.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReadScope {
    Own,
    /// Every run's metadata and cost, and the content of those that were shared.
    Admin,
    /// Also the content of every run outside DMs.
    Rooms,
    Everything,
}

impl RunReader {
    pub fn everything() -> Self {
        Self { accounts: Vec::new(), reach: ReadScope::Everything }
    }

    pub fn owns(&self, run: &RunSummary) -> bool {
        self.accounts.contains(&run.person)
    }
}

#[derive(Default)]
pub struct RunFilter {
    /// A run's id, a cause, or part of a person's id or name or of the start of a request.
    pub words: String,
    pub outcome: Option<RunStatus>,
    pub rating: Option<Rating>,
    /// Empty for any cause, or none.
    pub cause: String,
    pub since: Option<Timestamp>,
    pub skip: u32,
    pub limit: u32,
}

/// One day's runs that people, schedules and webhooks started, and all that was spent on it.
#[derive(Clone, Copy, Default)]
pub struct DayTotals {
    pub runs: i64,
    pub answered: i64,
    /// Runs that failed or were halted.
    pub failed: i64,
    pub p95_ms: i64,
    pub tokens: i64,
    pub microdollars: i64,
    /// Calls to models that have no price, and so are missing from the cost.
    pub unpriced_calls: i64,
}
