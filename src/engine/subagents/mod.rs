//! Subagents, the agents to which a run delegates tasks: their YAML definitions, their queue and
//! reports in the store, and the chat card that shows their progress.

mod card;
mod definition;
mod storage;

pub use self::{
    card::SubagentAction,
    definition::{SubagentDefinition, SubagentDefinitions},
    storage::{
        Spawn, Stopping, SubagentWrites, any_active, deliver_once, lock_subagent, retry_subagent,
        unread_reports,
    },
};
