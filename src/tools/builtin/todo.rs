//! `todo`: the model's plan, which the person sees as a checklist.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{built_in, typed};
use crate::{
    config::Offer,
    session::{Conversation, Plan, Todo, TodoStatus, random_code},
    text::one_line,
    tools::{Context, Effect, Nature, Output, Runner, Tool, ToolError},
};

const MOST_ITEMS: usize = 40;
const LONGEST_ITEM: usize = 200;

pub fn tool() -> Tool {
    let description = "Keep a plan for work of three or more steps; the person sees it as a checklist. \
        Update it as you go. `todos` replaces the list, or with `merge` changes items by id and adds \
        new ones. Returns the whole list.";
    let item = json!({
        "type": "object",
        "properties": {
            "id": {"type": "string"},
            "content": {"type": "string"},
            "status": {"type": "string", "enum": ["pending", "in_progress", "completed", "cancelled"]},
        },
        "required": ["id"],
    });
    let parameters = json!({
        "type": "object",
        "properties": {"todos": {"type": "array", "items": item}, "merge": {"type": "boolean"}},
    });
    built_in(("todo", description), parameters, Nature::Idempotent, Offer::Always, Todos)
}

/// The plan as the model reads it.
pub fn plan_text(plan: &Plan) -> String {
    json!({"todos": plan.todos}).to_string()
}

#[derive(Deserialize)]
struct Arguments {
    todos: Option<Vec<Item>>,
    #[serde(default)]
    merge: bool,
}

#[derive(Deserialize)]
struct Item {
    id: String,
    content: Option<String>,
    status: Option<TodoStatus>,
}

struct Todos;

#[async_trait]
impl Runner for Todos {
    fn asks_by_default(&self, _: &Map<String, Value>, _: &Conversation) -> bool {
        false
    }

    async fn run(
        &self,
        arguments: Map<String, Value>,
        context: &Context<'_>,
    ) -> Result<Output, ToolError> {
        let Arguments { todos, merge } = typed(arguments)?;
        let before = &context.conversation.plan;
        let Some(items) = todos else { return Ok(Output::text(plan_text(before))) };
        let todos = written(if merge { before.todos.clone() } else { Vec::new() }, items)?;
        let id = match is_same_plan(context.conversation, &todos) {
            true => before.id.clone(),
            false => random_code(10),
        };
        let plan = Plan { id, todos };
        let text = plan_text(&plan);
        Ok(Output {
            effects: Vec::from_iter((plan != *before).then_some(Effect::Plan(plan))),
            ..Output::text(text)
        })
    }
}

fn written(mut todos: Vec<Todo>, items: Vec<Item>) -> Result<Vec<Todo>, ToolError> {
    for Item { id, content, status } in items {
        let id = one_line(&id, 40);
        let content =
            content.map(|text| one_line(&text, LONGEST_ITEM)).filter(|text| !text.is_empty());
        match (todos.iter_mut().find(|todo| todo.id == id), content) {
            (Some(todo), content) => {
                todo.status = status.unwrap_or(todo.status);
                todo.content = content.unwrap_or_else(|| todo.content.clone());
            }
            (None, Some(content)) => {
                todos.push(Todo { id, content, status: status.unwrap_or_default() })
            }
            (None, None) => {
                let remedy =
                    "Give it `content`, or set `merge` and use the id of an existing item.";
                return Err(ToolError::ForModel(format!("The new item {id:?} is empty. {remedy}")));
            }
        }
        if todos.len() > MOST_ITEMS {
            return Err(ToolError::ForModel(format!(
                "A plan has at most {MOST_ITEMS} items. Group some."
            )));
        }
    }
    Ok(todos)
}

/// A plan for other work gets a message of its own, rather than rewriting one far up the thread.
fn is_same_plan(conversation: &Conversation, todos: &[Todo]) -> bool {
    let before = &conversation.plan.todos;
    let in_hand = conversation.run.as_ref().is_some_and(|run| run.follows_plan);
    let shares_an_item =
        todos.iter().any(|todo| before.iter().any(|old| old.content == todo.content));
    !before.is_empty() && (in_hand || shares_an_item || todos.is_empty())
}
