//! Tests runs that a schedule or a webhook starts.

pub mod bursts;
mod digests;
mod firing;
mod listing;
mod making;
mod managing;
pub mod webhooks;

use std::time::Duration;

use serde_json::{Value, json};

use crate::rig::{
    World,
    chat::{Chat, Spot},
    model::{Step, answers, calls},
    platforms::await_text,
    wait_or_panic,
};

pub const ALLOW_ALL: &str = r#"policy = [{ tool = "schedule", action = "allow" }]"#;

fn reminder(task: &str) -> Value {
    json!({"task": task, "at": "in 30 days"})
}

/// It falls due by itself only on a leap day.
pub fn recurring(task: &str) -> Value {
    json!({"task": task, "cron": "0 9 29 2 *", "time_zone": "Asia/Shanghai"})
}

fn schedules(arguments: Value) -> [Step; 2] {
    [calls("schedule", arguments), answers("It is set.")]
}

/// In the room, or with none in Mei's DM.
pub async fn mei_sets(
    world: &World,
    chat: &dyn Chat,
    room: Option<&str>,
    arguments: Value,
) -> Spot {
    world.model.script(schedules(arguments));
    let spot = match room {
        Some(room) => chat.mention("mei", room, "set it up").await,
        None => chat.dm("mei", "set it up").await,
    };
    await_text(chat, &spot, "It is set.").await;
    spot
}

pub async fn ids(world: &World) -> Vec<String> {
    world.database.texts("SELECT id FROM schedules ORDER BY created_at, id").await
}

/// Makes every schedule that is not paused due now, each time at another millisecond.
pub async fn make_due(world: &World) {
    let update = "UPDATE schedules SET due_at = (SELECT MAX(created_at) FROM inbox) + 1
        WHERE due_at IS NOT NULL RETURNING id";
    assert_ne!(world.database.texts(update).await, [""; 0]);
}

async fn until_none(world: &World, query: &'static str) {
    let polling = async {
        while !world.database.texts(query).await.is_empty() {
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
    };
    wait_or_panic(query, polling).await;
}

/// Waits until what was due has fired, and its outcome is counted.
pub async fn await_runs_finished(world: &World) {
    let unfinished =
        "SELECT id FROM schedules WHERE due_at <= (SELECT MAX(created_at) FROM inbox) + 1
        UNION ALL SELECT source FROM scheduled_runs";
    until_none(world, unfinished).await;
    world.settled().await;
}

/// What the subagent of the latest run was told may be fetched without asking.
async fn urls_taken_as_typed(world: &World) -> Value {
    world.events("briefed").await.pop().unwrap()["heritage"]["known_urls"].take()
}

fn delegates_once() -> [Step; 3] {
    [
        calls("delegate_task", json!({"tasks": [{"goal": "look"}]})),
        answers("Seen."),
        answers("Done."),
    ]
}
