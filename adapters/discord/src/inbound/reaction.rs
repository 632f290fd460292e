//! A thumb that somebody put on a message of the bot's, or took off.

use serde::Deserialize;
use serenity::all::{GuildId, MessageId, UserId};
use teamhand_protocol::Thumb;

use super::Intake;
use crate::ids;

#[derive(Deserialize)]
pub struct Reaction {
    user_id: UserId,
    message_id: MessageId,
    guild_id: Option<GuildId>,
    /// Only when it is added.
    message_author_id: Option<UserId>,
    emoji: Emoji,
}

#[derive(Deserialize)]
struct Emoji {
    name: Option<String>,
}

impl Intake {
    pub(super) fn thumb(&self, reaction: Reaction, is_added: bool) -> Option<Thumb> {
        // A skin tone follows the hand.
        let hand =
            reaction.emoji.name?.chars().next().filter(|hand| ['👍', '👎'].contains(hand))?;
        let is_on_ours = reaction
            .message_author_id
            .is_none_or(|author| self.discord.directory.me.get() == Some(&author));
        (is_on_ours && self.discord.serves(reaction.guild_id)).then(|| Thumb {
            by: ids::person(reaction.user_id),
            message: ids::message(reaction.message_id),
            is_up: hand == '👍',
            is_added,
        })
    }
}
