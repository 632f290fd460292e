//! The `todo` tool, which saves a plan that is posted in the chat as a checklist, and `!plan`,
//! which queues a task that is to be planned before it is carried out.

use schemars::JsonSchema;
use serde::Deserialize;
use teamhand_text::one_line;

use crate::{
    domain::{Conversation, Plan, RequestMode, Todo, TodoStatus, random_code},
    engine::{
        commands::{Command, Invocation, Response, SlashArgument},
        feature::Feature,
        tools::{
            Agents, Effect, HandlerResult, Offer, Purpose, Tool, ToolContext, ToolOutput,
            ToolProperties,
        },
    },
};

const MAX_ITEMS: usize = 40;
const MAX_ITEM_CHARS: usize = 200;

pub struct PlanningFeature;

impl Feature for PlanningFeature {
    fn tools(&self) -> Vec<Tool> {
        let description = "Keep a plan for work of three or more steps; the person sees it as a checklist. \
            Update it as you go. `todos` replaces the list, or with `merge` changes items by id and adds \
            new ones. Returns the whole list.";
        let properties = ToolProperties {
            purpose: Purpose::Plan,
            ..ToolProperties::internal(Offer::Always, Agents::All)
        };
        vec![Tool::from_fn(("todo", description), properties, write_plan)]
    }

    fn commands(&self) -> Vec<Command> {
        let plan = |typed: &Invocation<'_>| match typed.arguments {
            "" => Response::Help,
            task => Response::Queue(vec![typed.request(task, RequestMode::PlanFirst)]),
        };
        vec![Command::new("plan", plan).in_help().with_slash(SlashArgument::Required)]
    }
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    todos: Option<Vec<Item>>,
    #[serde(default)]
    merge: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Item {
    id: String,
    content: Option<String>,
    status: Option<TodoStatus>,
}

fn write_plan(Arguments { todos, merge }: Arguments, context: &ToolContext<'_>) -> HandlerResult {
    let Conversation { plan: before, thread, .. } = context.conversation;
    let Some(items) = todos else { return Ok(ToolOutput::text(thread.plan_text(before))) };
    let todos = apply_items(if merge { before.todos.clone() } else { Vec::new() }, items)?;
    let is_kept = |old: &Todo| todos.iter().any(|new| new.content == old.content);
    if !merge && before.open().any(|old| thread.is_adopted(old) && !is_kept(old)) {
        let why = "The thread has one plan, and this list drops open items that were written for \
            others. Set `merge`, and give new items ids of their own.";
        return Err(why.into());
    }
    let continues = is_same_plan(context.conversation, &todos);
    let plan = Plan { id: if continues { before.id.clone() } else { random_code(10) }, todos };
    let output = ToolOutput::text(thread.plan_text(&plan));
    Ok(if plan == *before { output } else { output.with(Effect::Plan(plan)) })
}

fn apply_items(mut todos: Vec<Todo>, items: Vec<Item>) -> Result<Vec<Todo>, String> {
    for Item { id, content, status } in items {
        let id = one_line(&id, 40);
        let content = content.map(|it| one_line(&it, MAX_ITEM_CHARS)).filter(|it| !it.is_empty());
        match (todos.iter_mut().find(|todo| todo.id == id), content) {
            (Some(todo), content) => {
                todo.status = status.unwrap_or(todo.status);
                todo.content = content.unwrap_or_else(|| todo.content.clone());
            }
            (None, Some(content)) => {
                todos.push(Todo { id, content, status: status.unwrap_or_default() })
            }
            (None, None) => {
                return Err(format!(
                    "The new item {id:?} is empty. Give it `content`, or set `merge` and use the id of an existing item."
                ));
            }
        }
        if todos.len() > MAX_ITEMS {
            return Err(format!("A plan has at most {MAX_ITEMS} items. Group some."));
        }
    }
    Ok(todos)
}

/// Whether the items continue the current plan. A plan for other work gets a message of its own,
/// rather than rewriting one far up the thread.
fn is_same_plan(conversation: &Conversation, todos: &[Todo]) -> bool {
    let before = &conversation.plan.todos;
    let is_following_plan = conversation.run.as_ref().is_some_and(|run| run.follows_plan);
    let shares_an_item = todos.iter().any(|it| before.iter().any(|old| old.content == it.content));
    !before.is_empty() && (is_following_plan || shares_an_item || todos.is_empty())
}
