//! Subagents: their definitions, their slots, their reports and their live card.

mod card;
mod definition;
mod storage;

pub use self::{
    card::SubagentAction,
    definition::{SubagentDefinition, SubagentDefinitions},
    storage::{
        Spawn, Stopping, collect_report, deliver_once, has_subagents_at_work, lock_subagent,
        note_progress, rest_subagent, retry_subagent, spawn, stop_subagents, uncollected,
    },
};
