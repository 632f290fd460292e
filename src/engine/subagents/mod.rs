//! Subagents: their definitions, their slots, their reports and their live card.

mod card;
mod definition;
mod storage;

pub use self::{
    card::SubagentAction,
    definition::{SubagentDefinition, SubagentDefinitions},
    storage::{
        Spawn, Stopping, collect_report, deliver_once, has_active_subagents, lock_subagent,
        release_subagent_slot, retry_subagent, save_subagent_progress, spawn, stop_subagents,
        unread_reports,
    },
};
