//! `delegate_task`: validates tasks for subagents and returns them as [`ToolError::Delegates`], on
//! which the agent loop starts the subagents and collects their reports.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use teamhand_text::one_line;

use crate::{
    domain::{MAX_TASKS, SubagentTask},
    engine::{
        subagents::SubagentDefinitions,
        tools::{
            Agents, HandlerResult, JsonObject, Offer, Tool, ToolContext, ToolError, ToolHandler,
            ToolProperties, typed,
        },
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
    let handler = Delegate(definitions.clone());
    Tool::built_in::<Arguments>(("delegate_task", &description), properties, handler)
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    #[schemars(length(min = 1, max = MAX_TASKS))]
    tasks: Vec<SubagentTask>,
}

struct Delegate(SubagentDefinitions);

#[async_trait]
impl ToolHandler for Delegate {
    async fn run(&self, arguments: JsonObject, _: &ToolContext<'_>) -> HandlerResult {
        let Arguments { tasks } = typed(arguments)?;
        let assign = |task: SubagentTask| match self.0.name_for(task.agent.as_deref()) {
            Some(agent) => Ok((agent.to_owned(), task)),
            None => Err(ToolError::ForModel(format!(
                "There is no subagent {:?}, so none was started. Name one that this tool lists, or leave `agent` out.",
                task.agent.unwrap_or_default()
            ))),
        };
        Err(ToolError::Delegates(tasks.into_iter().map(assign).collect::<Result<_, _>>()?))
    }
}
