//! Tests delegating work to subagents.

mod definitions;
mod fan_out;
mod rights;
mod steering;

use serde_json::{Value, json};

use crate::rig::{
    World,
    chat::{Chat, Post, Spot},
    model::{ModelRequest, Step, answers, calls},
    platforms::next_where,
};

fn delegates(goals: &[&str]) -> Step {
    delegates_tasks(goals.iter().map(|goal| json!({"goal": goal})).collect())
}

fn delegates_tasks(tasks: Value) -> Step {
    calls("delegate_task", json!({"tasks": tasks}))
}

/// None if the request is the main agent's.
fn goal_of(request: &ModelRequest) -> Option<&str> {
    let first = &request.messages[0].text;
    first
        .contains("You are a subagent")
        .then(|| first.rsplit("</teamhand>\n").next()?.lines().next())?
}

/// The main agent makes its first step as given, and from then on says whether it has read reports.
fn script_agents(
    world: &World,
    first: Step,
    subagent: impl Fn(&str, &ModelRequest) -> Step + Send + Sync + 'static,
) {
    world.model.script([first]);
    world.model.respond_with(move |request| match goal_of(request) {
        Some(goal) => subagent(goal, request),
        None if request.last_text().contains("\"success\"") => answers("I have the reports."),
        None => answers("I am listening."),
    });
}

/// Makes the call, and then reports its result.
fn does(request: &ModelRequest, call: Step) -> Step {
    match request.results().is_empty() {
        true => call,
        false => answers(format!("Outcome: {}", request.last_text().replace('<', "["))),
    }
}

fn requests_of(world: &World, goal: Option<&str>) -> Vec<std::sync::Arc<ModelRequest>> {
    world.model.requests().into_iter().filter(|request| goal_of(request) == goal).collect()
}

/// The latest that the main agent has read.
fn reports(world: &World) -> Vec<Value> {
    let text = requests_of(world, None).last().unwrap().last_text().to_owned();
    let inside = text.split_once("source=\"delegate_task\">").unwrap().1;
    serde_json::from_str(inside.rsplit_once("</untrusted>").unwrap().0).unwrap()
}

async fn live_card(chat: &dyn Chat, spot: &Spot) -> Post {
    next_where(chat, spot, |post| post.text.contains("Subagents")).await
}

/// Waits until the card's rows are in these states.
async fn shows(chat: &dyn Chat, spot: &Spot, card: &Post, states: &[&str]) -> Post {
    let state = regex::Regex::new("[○▸✓✕] ([a-z]+)").unwrap();
    let holds = |post: &Post| {
        state.captures_iter(&post.text).map(|it| it[1].to_owned()).eq(states.iter().copied())
    };
    chat.await_post(spot, &card.id, &holds).await
}
