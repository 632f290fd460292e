//! Tests the work that a thread's people share: its files with their versions, and its plan.

mod drafts;
mod keeping;
mod plan;
mod privacy;
mod uploads;

use std::sync::Arc;

use serde_json::json;

use crate::rig::{
    World,
    chat::{Chat, Spot, Upload},
    model::{ModelRequest, Step, answers, calls},
    platforms::next_where,
};

pub fn set_up(world: &World) {
    world.configure(r#"policy = [{ tool = "*", action = "allow" }]"#);
    world.configure("limits.messages_per_minute = 1000");
    // Calling an on-demand tool offers it, which starts an epoch.
    world.expect_epochs(8);
}

/// What the model had read by the end of one request.
pub struct Turn(Arc<ModelRequest>);

impl Turn {
    /// The results of its last so many calls.
    pub fn results<const N: usize>(&self) -> [&str; N] {
        let results = self.0.results();
        results[results.len() - N..].try_into().unwrap()
    }

    pub fn has(&self, text: &str) -> bool {
        self.0.messages.iter().any(|message| message.text.contains(text))
    }
}

/// Has the model take these steps for the message that `asking` sends, and waits for its answer.
pub async fn turn(
    (world, chat): (&World, &dyn Chat),
    asking: impl Future<Output = Spot>,
    steps: impl IntoIterator<Item = Step>,
) -> (Spot, Turn) {
    let answer = format!("Done after {} requests", world.model.requests().len());
    world.model.script(steps.into_iter().chain([answers(&answer)]));
    let spot = asking.await;
    next_where(chat, &spot, |post| post.text.contains(&answer)).await;
    assert_eq!(world.model.steps_left(), 0);
    (spot, Turn(world.model.last_request()))
}

pub async fn starts(
    on @ (_, chat): (&World, &dyn Chat),
    who: &str,
    steps: impl IntoIterator<Item = Step>,
) -> (Spot, Turn) {
    turn(on, chat.mention(who, "buying", "please begin"), steps).await
}

pub async fn asks(
    on @ (_, chat): (&World, &dyn Chat),
    (who, thread): (&str, &Spot),
    steps: impl IntoIterator<Item = Step>,
) -> Turn {
    let asking = async {
        chat.mention_in(who, thread, "please go on").await;
        thread.clone()
    };
    turn(on, asking, steps).await.1
}

pub fn reads(path: &str) -> Step {
    calls("read_file", json!({"path": path}))
}

pub fn writes(path: &str, content: &str) -> Step {
    calls("write_file", json!({"path": path, "content": content}))
}

pub fn edits(path: &str, old: &str, new: &str) -> Step {
    calls("edit_file", json!({"path": path, "old_text": old, "new_text": new}))
}

fn sends(path: &str) -> Step {
    calls("send_file", json!({"path": path}))
}

pub fn deletes(path: &str) -> Step {
    calls("delete_file", json!({"path": path}))
}

fn lists(path: &str) -> Step {
    calls("list_files", json!({"path": path}))
}

pub fn runs(command: &str) -> Step {
    calls("execute", json!({"command": command}))
}

pub fn text_file(name: &str, text: &str) -> Upload {
    Upload { name: name.into(), media_type: "text/plain".into(), bytes: text.into() }
}
