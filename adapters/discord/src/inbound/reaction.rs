//! Recognises a 👍 or 👎 that somebody put on one of the bot's messages, or took off.

use serenity::all::{Reaction, ReactionType};
use teamhand_protocol::Thumb;

use crate::{directory::Directory, ids};

pub fn to_thumb(directory: &Directory, reaction: &Reaction, is_added: bool) -> Option<Thumb> {
    let ReactionType::Unicode(emoji) = &reaction.emoji else { return None };
    // A skin tone follows the hand.
    let hand = emoji.chars().next().filter(|hand| ['👍', '👎'].contains(hand))?;
    // Discord names the message's author only when a reaction is added.
    let is_on_ours =
        reaction.message_author_id.is_none_or(|it| directory.bot_id.get() == Some(&it));
    let (by, message) = (ids::person(reaction.user_id?), ids::message(reaction.message_id));
    let thumb = Thumb { by, message, is_up: hand == '👍', is_added };
    (is_on_ours && directory.serves(reaction.guild_id)).then_some(thumb)
}
