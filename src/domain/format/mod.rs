//! How an event is stored: a kind, a version of that kind, and JSON.
//!
//! What a release wrote stays readable for ever. To change the JSON of a kind, also through a type
//! that it names, raise its version below, give each new field a `#[serde(default)]`, and add a
//! line to `samples.jsonl`. An older build then refuses to read the event. Never edit a sample that
//! has been released.

mod snapshot;
#[cfg(test)]
mod tests;

use anyhow::{anyhow, ensure};
use serde::{Deserialize, Serialize};

pub use self::snapshot::Snapshot;
use super::event::Event;

macro_rules! kinds {
    ($($variant:ident $kind:literal $version:literal,)*) => {
        /// Each kind of event, with the version that this build writes.
        const KINDS: &[(&str, i64)] = &[$(($kind, $version),)*];

        fn kind_and_version(event: &Event) -> (&'static str, i64) {
            match event {
                $(Event::$variant { .. } => ($kind, $version),)*
            }
        }
    };
}

kinds! {
    Opened "opened" 1,
    Said "said" 1,
    Briefed "briefed" 1,
    Fired "fired" 1,
    Relayed "relayed" 1,
    Preferred "preferred" 1,
    Pinned "pinned" 1,
    Remembered "remembered" 1,
    MemoryFull "memory_full" 1,
    RunStarted "run_started" 1,
    RunSuspended "run_suspended" 1,
    RunResumed "run_resumed" 1,
    PredatesRestore "predates_restore" 1,
    EpochStarted "epoch_started" 1,
    ModelReplied "model_replied" 1,
    ModelFailed "model_failed" 1,
    ModelAwaited "model_awaited" 1,
    Noted "noted" 1,
    Asked "asked" 1,
    AskedAfterRestore "asked_after_restore" 1,
    Inquired "inquired" 1,
    Answered "answered" 1,
    Amended "amended" 1,
    Prepared "prepared" 1,
    Routed "routed" 1,
    Allowed "allowed" 1,
    Delegated "delegated" 1,
    Collected "collected" 1,
    Told "told" 1,
    Concluded "concluded" 1,
    StoodIn "stood_in" 1,
    Invited "invited" 1,
    RetryOffered "retry_offered" 1,
    Decided "decided" 2,
    Withdrawn "withdrawn" 1,
    ToolStarted "tool_started" 1,
    ToolFinished "tool_finished" 1,
    ToolsOffered "tools_offered" 1,
    SkillLoaded "skill_loaded" 1,
    OwnSkillsChanged "own_skills_changed" 1,
    UrlsFound "urls_found" 1,
    Retrieved "retrieved" 1,
    Planned "planned" 1,
    PlanCancelled "plan_cancelled" 1,
    CompactionWanted "compaction_wanted" 1,
    Compacted "compacted" 2,
    CompactionSkipped "compaction_skipped" 1,
    Spent "spent" 1,
    InputRemoved "input_removed" 1,
    Status "status" 1,
    Drafting "drafting" 1,
    RunEnded "run_ended" 1,
}

/// An event as a row of the journal holds it.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredEvent {
    pub kind: String,
    /// Starts at 1. The migration of format 1 gives 0 to a row that is not a valid event.
    pub version: i64,
    pub json: String,
}

/// Something stored is of a kind or a version that only a later release knows.
#[derive(Debug, thiserror::Error)]
#[error("a newer Teamhand wrote this. Upgrade this replica")]
pub struct NewerFormat;

impl StoredEvent {
    pub fn encode(event: &Event) -> anyhow::Result<Self> {
        let (kind, version) = kind_and_version(event);
        Ok(Self { kind: kind.into(), version, json: serde_json::to_string(event)? })
    }

    /// Parses the event. Fails with [`NewerFormat`] rather than drop the fields of a later version.
    pub fn decode(&self) -> anyhow::Result<Event> {
        ensure!(self.version > 0, "the stored event is damaged");
        let is_known = |(kind, newest): &(&str, i64)| *kind == self.kind && self.version <= *newest;
        ensure!(KINDS.iter().any(is_known), NewerFormat);
        // serde's own message can quote the content, which does not belong in a log.
        serde_json::from_str(&self.json).map_err(|error| {
            anyhow!("the stored {} event is unreadable at byte {}", self.kind, error.column())
        })
    }
}
