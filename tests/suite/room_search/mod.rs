//! Tests `search_rooms`, and the index of rooms behind it.

mod backfill;
mod choosing;
mod dingtalk;
mod finding;
mod removal;

use serde_json::{Value, json};

use crate::rig::{
    World,
    bot::Bot,
    chat::Chat,
    model::{Step, answers, calls},
    platforms::{await_text, on_stores_and_platforms},
};

const NOTICE: &str = "I keep a searchable copy";
const DAY_MINUTES: u64 = 24 * 60;

/// Starts the bot with the product's default for `[rooms]`, under these settings.
async fn serve(world: &World, settings: &str) -> Bot {
    world.unconfigure("rooms");
    world.configure("limits.messages_per_minute = 1000");
    world.configure(settings);
    world.expect_epochs(usize::MAX);
    world.serve().await
}

/// Waits until each room is told that it is indexed, and all history is read.
async fn await_indexed(world: &World, chat: &dyn Chat, rooms: &[&str]) {
    for room in rooms {
        await_text(chat, &chat.top_level_of(room), NOTICE).await;
    }
    world.until_none("SELECT room FROM room_backfills").await;
}

/// Waits until a stored message has the word.
async fn await_stored(world: &World, word: &str) {
    let missing = format!(
        "SELECT 'missing' WHERE NOT EXISTS (SELECT 1 FROM room_messages WHERE text LIKE '%{word}%')"
    );
    world.until_none(missing.leak()).await;
}

/// Waits until neither a stored message nor the index has the word, which must be its own stem.
async fn await_removed(world: &World, word: &str) {
    let left = format!(
        "SELECT room FROM room_messages WHERE text LIKE '%{word}%'
        UNION ALL SELECT term FROM search_postings WHERE term = '{word}'"
    );
    world.until_none(left.leak()).await;
}

fn notices(chat: &dyn Chat, room: &str) -> usize {
    chat.posts(&chat.top_level_of(room)).iter().filter(|post| post.text.contains(NOTICE)).count()
}

/// The result of a call that the model makes for that person in that room, or in their `dm`.
async fn result_of(
    world: &World,
    chat: &dyn Chat,
    (who, room): (&str, &str),
    call: Step,
) -> String {
    world.model.script([call, answers("Over.")]);
    let spot = match room {
        "dm" => chat.dm(who, "have a look").await,
        _ => chat.mention(who, room, "have a look").await,
    };
    await_text(chat, &spot, "Over.").await;
    world.model.last_request().last_text().to_owned()
}

async fn searches(world: &World, chat: &dyn Chat, asker: (&str, &str), arguments: Value) -> String {
    result_of(world, chat, asker, calls("search_rooms", arguments)).await
}

/// The texts that a search for these words finds, sorted.
async fn finds(world: &World, chat: &dyn Chat, asker: (&str, &str), query: &str) -> Vec<String> {
    let mut found = texts(&searches(world, chat, asker, json!({"query": query})).await);
    found.sort();
    found
}

fn lines(result: &str) -> Vec<Value> {
    result.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

fn texts(result: &str) -> Vec<String> {
    lines(result).iter().map(|line| line["text"].as_str().unwrap().to_owned()).collect()
}
