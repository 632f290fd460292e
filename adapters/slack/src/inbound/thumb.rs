//! Reads a thumbs-up or thumbs-down that somebody added to one of the bot's messages, or removed.

use serde::Deserialize;
use slack_morphism::prelude::{SlackReactionAddedEvent, SlackReactionsItem};
use teamhand_protocol::{MessageId, Thumb};

use super::person;
use crate::identity::Identity;

#[derive(Deserialize)]
struct Payload {
    event: Event,
}

/// Both events have the same fields.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Event {
    ReactionAdded(SlackReactionAddedEvent),
    ReactionRemoved(SlackReactionAddedEvent),
}

pub fn read(payload: &str, me: &Identity) -> Option<Thumb> {
    let (event, is_added) = match serde_json::from_str::<Payload>(payload).ok()?.event {
        Event::ReactionAdded(event) => (event, true),
        Event::ReactionRemoved(event) => (event, false),
    };
    let SlackReactionsItem::Message(item) = event.item else { return None };
    // A skin tone follows the name.
    let is_up = match event.reaction.0.split("::").next()? {
        "+1" | "thumbsup" => true,
        "-1" | "thumbsdown" => false,
        _ => return None,
    };
    let is_on_ours = event.item_user.is_none_or(|author| author.0 == me.user.as_str());
    let message = MessageId::new(item.origin.ts.0);
    is_on_ours.then(|| Thumb { by: person(&event.user.0), message, is_up, is_added })
}
