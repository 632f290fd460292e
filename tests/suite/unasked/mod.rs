//! Tests work that a room's messages start: listening and watches. This file has what they share.

mod any_rights;
mod listening;
mod watches;

use serde_json::{Value, json};

use crate::rig::{
    World,
    chat::{Chat, Post},
    model::{ModelRequest, Step, answers, calls},
    platforms::{await_text, next_card},
    rooms::RoomControls,
};

const SMALL_MODEL: &str = "small-one";

/// Gives the world a small model, and has the bot gather messages for this many seconds.
fn configure(world: &World, seconds: u32) {
    world.model.also_serve(SMALL_MODEL);
    let (url, key) = (world.model.base_url(), crate::rig::model::ScriptedModel::API_KEY);
    world.configure(&format!(
        "limits.seconds_gathering_messages = {seconds}
        model.small = {{ base_url = {url:?}, api_key = {key:?}, name = {SMALL_MODEL:?} }}"
    ));
}

/// The small model's reply, which picks the messages that have one of these words.
fn picks(request: &ModelRequest, words: &[&str]) -> Step {
    let lines =
        request.last_text().lines().filter(|line| words.iter().any(|word| line.contains(word)));
    let numbers = Vec::from_iter(
        lines
            .filter_map(|line| line.split_once(": \"")?.0.parse::<u32>().ok())
            .map(|it| it.to_string()),
    );
    answers(if numbers.is_empty() { "none".into() } else { numbers.join(", ") })
}

/// Waits until every message that is due has been dealt with, and the runs have ended.
pub async fn dealt_with(world: &World) {
    world.until_none("SELECT id FROM watched_messages WHERE due_at < happened_at + 600000").await;
    world.until_none("SELECT key FROM sessions WHERE due_at IS NOT NULL UNION ALL SELECT source FROM scheduled_runs WHERE outcome IS NOT NULL").await;
    world.settled().await;
}

/// Mei asks for a watch in #ops, and approves it. Returns its card.
pub async fn mei_watches(world: &World, chat: &dyn Chat, arguments: Value) -> Post {
    world.model.script([calls("watch", arguments), answers("It is watched.")]);
    let spot = chat.mention("mei", "ops", "watch this").await;
    let card = next_card(chat, &spot).await;
    chat.click("mei", &card, "Approve").await;
    await_text(chat, &spot, "It is watched.").await;
    card
}

pub fn on_alerts() -> Value {
    json!({"on": "bot_message", "task": "Look into the alert"})
}

/// A thousand messages of ordinary talk, of which one in six has the form of a question.
async fn talk(chat: &dyn RoomControls, room: &str) {
    let lines = [
        "the build is green again",
        "merged the copy fixes",
        "anybody up for noodles at noon?",
        "rebasing, five minutes",
        "thanks, that worked",
        "looks good to me",
    ];
    let spot = chat.top_level_of(room);
    for (nth, (line, who)) in lines
        .iter()
        .cycle()
        .zip(["omar", "lena", "ravi", "ana", "mei"].iter().cycle())
        .take(1_000)
        .enumerate()
    {
        chat.say(who, &spot, &format!("{line} ({nth})")).await;
    }
}
