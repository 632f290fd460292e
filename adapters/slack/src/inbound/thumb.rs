//! A thumb that somebody put on a message of the bot's, or took off.

use serde::Deserialize;
use teamhand_protocol::{MessageId, Thumb};

use super::person;
use crate::identity::Identity;

#[derive(Deserialize)]
struct Payload {
    event: Event,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Event {
    ReactionAdded(Reaction),
    ReactionRemoved(Reaction),
}

#[derive(Deserialize)]
struct Reaction {
    user: String,
    reaction: String,
    item_user: Option<String>,
    item: Item,
}

#[derive(Deserialize)]
struct Item {
    ts: MessageId,
}

pub fn read(payload: &str, me: &Identity) -> Option<Thumb> {
    let (reaction, is_added) = match serde_json::from_str::<Payload>(payload).ok()?.event {
        Event::ReactionAdded(reaction) => (reaction, true),
        Event::ReactionRemoved(reaction) => (reaction, false),
    };
    // A skin tone follows the name.
    let is_up = match reaction.reaction.split("::").next()? {
        "+1" | "thumbsup" => true,
        "-1" | "thumbsdown" => false,
        _ => return None,
    };
    let is_on_ours = reaction.item_user.is_none_or(|author| author == me.user.as_str());
    is_on_ours.then(|| Thumb {
        by: person(&reaction.user),
        message: reaction.item.ts,
        is_up,
        is_added,
    })
}
