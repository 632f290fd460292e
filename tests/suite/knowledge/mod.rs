//! Tests the knowledge base: adding, finding and citing the team's documents, and who may read
//! them.

mod adding;
mod answering;
mod audience;
mod hybrid;
mod outside;

use serde_json::{Value, json};

use crate::rig::{
    World,
    model::{ModelRequest, Step, answers, calls},
};

const HANDBOOK: &str = "# Handbook\n\nWelcome.\n\n## Leave\n\nEveryone gets 25 days of vacation.\n\n\
### Carrying over\n\nFive days carry over until March.\n\n## Equipment\n\nLaptops are replaced every \
three years.\n";

/// What the command printed, which has to succeed.
async fn knowledge(world: &World, arguments: &[&str]) -> String {
    let ran = world.run(&[&["knowledge"], arguments].concat(), "").await;
    assert!(ran.succeeded, "{ran:#?}");
    ran.stdout
}

async fn search(world: &World, query: &str) -> Vec<Value> {
    serde_json::from_str(&knowledge(world, &["search", "--json", query]).await).unwrap()
}

/// The files' names, best first.
async fn found(world: &World, query: &str) -> Vec<String> {
    let name = |hit: &Value| hit["source"].as_str().unwrap().rsplit('/').next().unwrap().to_owned();
    search(world, query).await.iter().map(name).collect()
}

fn searches(query: &str) -> Step {
    calls("knowledge_search", json!({"query": query}))
}

/// Has the model search for whatever it is told, and then say "Looked."
fn always_searches(world: &World) {
    world.model.respond_with(|request: &ModelRequest| match request.messages.last() {
        Some(last) if last.result_of.is_none() => searches(last.text.lines().last().unwrap()),
        _ => answers("Looked."),
    });
}
