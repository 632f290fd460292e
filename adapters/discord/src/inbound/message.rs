//! Converts a Discord message and passes it to the core to be stored. It may look up the channel
//! and the bot's role on Discord, and caches the author's profile and a name for a new thread.

use serenity::all::{RoleId, UserId};
use teamhand_kit::Result;
use teamhand_protocol::{Addressing, Incoming, NotStored, PastMessage, Quote};

use super::Context;
use crate::{
    Discord,
    api::not_stored,
    directory::Directory,
    files,
    ids::{self, Location},
    models::{Extras, Message},
    text::{is_by_person, past, visible_text, with_mentions, with_title},
};

/// Whether somebody other than the bot wrote the message, in a DM or a listed server.
pub fn is_relevant(directory: &Directory, message: &Message) -> bool {
    directory.serves(message.guild_id)
        && message.is_written()
        && directory.bot_id.get() != Some(&message.author.id)
}

/// Passes a message to the core. If it cannot be read, or a look-up for it fails for good, the
/// core tells its author.
pub async fn store(
    context: &Context,
    message: &Message,
    was_missed: bool,
) -> Result<(), NotStored> {
    let Context { discord, gateway, .. } = context;
    let converted = to_incoming(discord, message).await.map_err(not_stored);
    if let Err(NotStored::Rejected(_)) = converted
        && let Some(minimal) = without_lookups(&discord.directory, message)
    {
        gateway.unreadable(minimal).await?;
    }
    match converted? {
        incoming if was_missed && incoming.addressing != Addressing::Bot => {
            match message.is_unreadable {
                true => Ok(()),
                false => gateway.missed_in_room(incoming, ids::written_at(message.id)).await,
            }
        }
        incoming if message.is_unreadable => gateway.unreadable(incoming).await,
        incoming if was_missed => gateway.missed(incoming, ids::written_at(message.id)).await,
        incoming => gateway.message(incoming).await,
    }
}

pub async fn to_incoming(discord: &Discord, message: &Message) -> Result<Incoming> {
    let directory = &discord.directory;
    let bot = directory.bot_id().await?;
    let bot_role = match message.guild_id {
        Some(guild) if !message.mention_roles.is_empty() => directory.bot_role(guild).await?,
        _ => None,
    };
    let location = directory.location(message.guild_id, message.channel_id).await?;
    let mut incoming = text_only(message, location, bot, bot_role);
    if location.guild.is_some() && !incoming.in_thread {
        incoming.place = Location { thread: Some(ids::thread_on(message.id)), ..location }.place();
        if incoming.addressing == Addressing::Bot {
            discord.targets.expect_thread(message);
        }
    }
    // A message to the bot stays as it was typed, since it may be a command.
    if message.channel_id == ids::thread_on(message.id)
        && incoming.addressing != Addressing::Bot
        && let Some(title) = directory.channel_name(message.channel_id).await
    {
        incoming.markdown = with_title(&title, &incoming.markdown);
    }
    directory.remember_author(message);

    if message.message_snapshots.is_empty() {
        let no_extras = Extras::default();
        let extras = message.extras.referenced_message.as_deref().unwrap_or(&no_extras);
        incoming.quote =
            message.referenced_message.as_ref().map(|it| Quote::Message(past(it, extras, bot)));
        incoming.files = files::list(message);
    } else {
        // Discord does not say who wrote what is forwarded.
        let author = "unknown (forwarded)".into();
        incoming.quote =
            Some(Quote::Message(PastMessage { author, ..past(message, &message.extras, bot) }));
    }
    Ok(incoming)
}

/// Converts a message without calling Discord, if it addresses the bot. The result is enough to
/// tell the author that the message was not read.
fn without_lookups(directory: &Directory, message: &Message) -> Option<Incoming> {
    let guess = Location { guild: message.guild_id, ..Location::direct(message.channel_id) };
    let location = directory.locations.get(&message.channel_id).unwrap_or(guess);
    directory.remember_author(message);
    Some(text_only(message, location, *directory.bot_id.get()?, None))
        .filter(|incoming| incoming.addressing == Addressing::Bot)
}

/// Converts a message without its files and quote, and removes the mentions of the bot.
fn text_only(
    message: &Message,
    location: Location,
    bot: UserId,
    bot_role: Option<RoleId>,
) -> Incoming {
    // A person's embeds are previews of links, and a bot's may be all that it says.
    let text = match is_by_person(message) {
        true => message.content.clone(),
        false => visible_text(&message.content, &message.embeds, &message.extras.components),
    };
    let mut text = text.replace("<@!", "<@").replace(&format!("<@{bot}>"), "");
    if let Some(role) = bot_role {
        text = text.replace(&format!("<@&{role}>"), "");
    }
    let (id, author) = (ids::message(message.id), ids::person(message.author.id));
    let incoming =
        Incoming::new(id, location.place(), author, with_mentions(text.trim(), &message.mentions));
    let is_by_bot = !is_by_person(message);
    Incoming { addressing: addressing(message, bot, bot_role), is_by_bot, ..incoming }
}

fn addressing(message: &Message, bot: UserId, bot_role: Option<RoleId>) -> Addressing {
    let replied_to = message.referenced_message.iter().map(|earlier| earlier.author.id);
    let mentioned = message.mentions.iter().map(|user| user.id);
    let people: Vec<_> =
        mentioned.chain(replied_to).filter(|it| *it != message.author.id).collect();
    if message.guild_id.is_none()
        || people.contains(&bot)
        || bot_role.is_some_and(|role| message.mention_roles.contains(&role))
    {
        Addressing::Bot
    } else if people.is_empty() && message.mention_roles.is_empty() && !message.mention_everyone {
        Addressing::Nobody
    } else {
        Addressing::Others
    }
}
