//! Tests what the agent remembers, and who gets to see it.

mod cache;
mod canaries;
mod commands;
mod erasure;
mod extraction;
mod forgetting;
mod linking;
mod notices;
mod writing;

use std::sync::Arc;

use serde_json::{Value, json};

use crate::rig::{
    World,
    chat::Chat,
    model::{ModelRequest, Step, answers, calls},
    platforms::await_text,
};

fn keeps(target: &str, content: &str) -> Step {
    calls("memory", json!({"action": "add", "target": target, "content": content}))
}

fn is_extraction(request: &ModelRequest) -> bool {
    request.system.starts_with("You keep the memory")
}

/// Once its script is used up the model says "Noted.", and extracts what `lesson` makes of the messages.
fn extracts_with(world: &World, lesson: impl Fn(&Value) -> Value + Send + Sync + 'static) {
    world.model.respond_with(move |request| match is_extraction(request) {
        true => answers(lesson(&serde_json::from_str(request.last_text()).unwrap()).to_string()),
        false => answers("Noted."),
    });
}

async fn world() -> World {
    let world = World::new().await;
    extracts_with(&world, |_| json!({}));
    world
}

/// Says this by DM, or in a new thread of a room, and gives the request that was answered.
async fn says(
    world: &World,
    chat: &dyn Chat,
    (who, room): (&str, &str),
    text: &str,
) -> Arc<ModelRequest> {
    let spot =
        if room == "dm" { chat.dm(who, text).await } else { chat.mention(who, room, text).await };
    await_text(chat, &spot, "Noted.").await;
    world.model.requests().into_iter().rfind(|request| !is_extraction(request)).unwrap()
}

/// The same for a DM that first starts afresh.
async fn says_in_new_session(
    world: &World,
    chat: &dyn Chat,
    who: &str,
    text: &str,
) -> Arc<ModelRequest> {
    says(world, chat, (who, "dm"), &format!("!new {text}")).await
}

/// Makes every conversation look long quiet, and waits until the small model has read them.
async fn run_extraction(world: &World) {
    world.settled().await;
    let ages = "UPDATE sessions SET heard_at = heard_at - 3600000, read_at = 0 WHERE heard_at > read_at RETURNING key";
    world.database.texts(ages).await;
    world.until_none("SELECT key FROM sessions WHERE heard_at > read_at").await;
}
