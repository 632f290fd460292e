//! Converts a reaction that somebody put on a message or took off, and passes it to the core. It may
//! look up the channel on Discord.

use serenity::all::{self as discord, ReactionType};
use teamhand_protocol::{NotStored, Reaction};

use super::Context;
use crate::{api::not_stored, ids};

pub async fn store(
    Context { discord, gateway, .. }: &Context,
    reaction: &discord::Reaction,
    is_added: bool,
) -> Result<(), NotStored> {
    let (directory, bot) = (&discord.directory, discord.directory.bot_id.get());
    let emoji = match &reaction.emoji {
        ReactionType::Unicode(emoji) | ReactionType::Custom { name: Some(emoji), .. } => {
            emoji.clone()
        }
        _ => return Ok(()),
    };
    let Some(by) = reaction.user_id.filter(|user| Some(user) != bot) else { return Ok(()) };
    let location = directory.location(reaction.guild_id, reaction.channel_id).await;
    let reaction = Reaction {
        by: ids::person(by),
        place: location.map_err(not_stored)?.place(),
        message: ids::message(reaction.message_id),
        emoji,
        is_added,
        // Discord names the message's author only when a reaction is added.
        may_be_on_own: reaction.message_author_id.is_none_or(|author| Some(&author) == bot),
    };
    gateway.reacted(reaction).await
}
