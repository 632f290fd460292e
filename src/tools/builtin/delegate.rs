//! `delegate_task`: hands tasks to subagents. The loop starts them, and brings their reports back.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{built_in, typed};
use crate::{
    config::Offer,
    session::Conversation,
    subagents::{Definitions, MOST_TASKS, Task},
    text::one_line,
    tools::{Context, Nature, Output, Runner, Tool, ToolError},
};

const BYTES_FOR_DESCRIPTIONS: usize = 3_000;

pub fn tool(definitions: &Definitions) -> Tool {
    let mut description = "Give large, separate tasks to subagents, which work side by side and share /workspace. \
        Each sees only its `goal` and `context`, so put in all that it needs. You get a report from each."
        .to_owned();
    let named: Vec<_> = definitions.all().collect();
    if !named.is_empty() {
        description += " Leave `agent` out for a general one, or name one of these:";
    }
    let each = (BYTES_FOR_DESCRIPTIONS / named.len().max(1)).clamp(80, 400);
    for it in named {
        description += &format!("\n- {}: {}", it.name, one_line(&it.description, each));
    }
    let task = json!({
        "type": "object",
        "properties": {
            "goal": {"type": "string", "minLength": 1},
            "context": {"type": "string"},
            "agent": {"type": "string"},
            "role": {"type": "string", "description": "orchestrator, if it should delegate in turn"},
        },
        "required": ["goal"],
    });
    let tasks = json!({"type": "array", "items": task, "minItems": 1, "maxItems": MOST_TASKS});
    let parameters =
        json!({"type": "object", "properties": {"tasks": tasks}, "required": ["tasks"]});
    let runner = Delegate(definitions.clone());
    built_in(("delegate_task", &description), parameters, Nature::Idempotent, Offer::Always, runner)
}

#[derive(Deserialize)]
struct Arguments {
    tasks: Vec<Task>,
}

struct Delegate(Definitions);

#[async_trait]
impl Runner for Delegate {
    fn asks_by_default(&self, _: &Map<String, Value>, _: &Conversation) -> bool {
        false
    }

    async fn run(
        &self,
        arguments: Map<String, Value>,
        _: &Context<'_>,
    ) -> Result<Output, ToolError> {
        let Arguments { tasks } = typed(arguments)?;
        let assign = |task: Task| match self.0.name_for(task.agent.as_deref()) {
            Some(agent) => Ok((agent.to_owned(), task)),
            None => Err(ToolError::ForModel(format!(
                "There is no subagent {:?}, so none was started. Name one that this tool lists, or leave `agent` out.",
                task.agent.unwrap_or_default()
            ))),
        };
        Err(ToolError::Delegates(tasks.into_iter().map(assign).collect::<Result<_, _>>()?))
    }
}
