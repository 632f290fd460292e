//! Parses a reaction that somebody added to a message, or removed.

use slack_morphism::prelude::{SlackReactionAddedEvent, SlackReactionsItem};
use teamhand_protocol::{ChannelId, MessageId, Place, Reaction};

use super::person;
use crate::identity::Identity;

/// Reads a `reaction_added` or `reaction_removed` event. Both have the same fields.
pub fn read(
    event: &str,
    is_added: bool,
    place_of: impl Fn(ChannelId) -> Place,
    me: &Identity,
) -> Option<Reaction> {
    let event: SlackReactionAddedEvent = serde_json::from_str(event).ok()?;
    let SlackReactionsItem::Message(item) = event.item else { return None };
    (event.user.0 != me.user.as_str()).then_some(Reaction {
        by: person(&event.user.0),
        place: place_of(ChannelId::new(item.origin.channel?.0)),
        message: MessageId::new(item.origin.ts.0),
        // A skin tone follows the name.
        emoji: event.reaction.0.split("::").next()?.into(),
        is_added,
        may_be_on_own: event.item_user.is_none_or(|author| author.0 == me.user.as_str()),
    })
}
