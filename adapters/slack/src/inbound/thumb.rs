//! Parses a thumbs-up or thumbs-down that somebody added to one of the bot's messages, or removed.

use slack_morphism::prelude::{SlackReactionAddedEvent, SlackReactionsItem};
use teamhand_protocol::{MessageId, Thumb};

use super::person;
use crate::identity::Identity;

/// Reads a `reaction_added` or `reaction_removed` event. Both have the same fields.
pub fn read(event: &str, is_added: bool, me: &Identity) -> Option<Thumb> {
    let event: SlackReactionAddedEvent = serde_json::from_str(event).ok()?;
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
