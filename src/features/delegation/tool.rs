//! `delegate_task`: validates tasks for subagents and returns them as [`ToolError::Delegates`], on
//! which the agent loop starts the subagents and collects their reports.

use schemars::JsonSchema;
use serde::Deserialize;
use teamhand_text::one_line;

use crate::{
    domain::{MAX_TASKS, SubagentTask},
    engine::{
        subagents::SubagentDefinitions,
        tools::{Agents, HandlerResult, Offer, Tool, ToolError, ToolProperties},
    },
};

const MAX_DESCRIPTION_BYTES: usize = 3_000;

pub fn tool(definitions: &SubagentDefinitions) -> Tool {
    let mut description = "Give large, separate tasks to subagents, which work side by side and share /workspace. \
        Each sees only its `goal` and `context`, so put in all that it needs. You get a report from each."
        .to_owned();
    let named: Vec<_> = definitions.all().collect();
    if !named.is_empty() {
        description += " Leave `agent` out for a general one, or name one of these:";
    }
    let each = (MAX_DESCRIPTION_BYTES / named.len().max(1)).clamp(80, 400);
    for it in named {
        description += &format!("\n- {}: {}", it.name, one_line(&it.description, each));
    }
    let properties = ToolProperties::internal(Offer::Always, Agents::ThatMayDelegate);
    let definitions = definitions.clone();
    Tool::from_fn(("delegate_task", &description), properties, move |Arguments { tasks }, _| {
        delegate(&definitions, tasks)
    })
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    #[schemars(length(min = 1, max = MAX_TASKS))]
    tasks: Vec<SubagentTask>,
}

fn delegate(definitions: &SubagentDefinitions, tasks: Vec<SubagentTask>) -> HandlerResult {
    let assign = |task: SubagentTask| match definitions.name_for(task.agent.as_deref()) {
        Some(agent) => Ok((agent.to_owned(), task)),
        None => Err(ToolError::ForModel(format!(
            "There is no subagent {:?}, so none was started. Name one that this tool lists, or leave `agent` out.",
            task.agent.unwrap_or_default()
        ))),
    };
    Err(ToolError::Delegates(tasks.into_iter().map(assign).collect::<Result<_, _>>()?))
}
