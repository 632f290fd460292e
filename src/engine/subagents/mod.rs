//! Subagents, the agents to which a run delegates tasks: their YAML definitions, their queue and
//! reports in the store, and the chat card that shows their progress.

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
