//! Handles the events about servers, channels, threads and roles: updates the directory at once, and
//! has the core store what changed. Events about other members than the bot come only with the
//! Server Members Intent.

use serde::Deserialize;
use serenity::all::{
    ChannelId, ChannelType, GuildChannel, GuildId, RoleId, RoleTags, User, UserId,
};
use teamhand_protocol::{NotStored, Revision, RoomChange};

use super::{Context, parse};
use crate::{
    api::not_stored,
    directory::Directory,
    ids,
    models::{Lenient, has_messages, is_hidden},
};

pub enum Change {
    /// The bot has lost no room by it.
    Rights,
    /// Somebody has left one of the servers.
    MemberLeft(UserId),
    /// No event says that the bot has lost a channel of this server, so it has to be worked out.
    Permissions(GuildId),
    /// A public thread is gone.
    ThreadDeleted { channel: ChannelId, thread: ChannelId },
    /// A channel or a private thread is gone, or the bot was removed from the thread.
    Left(ChannelId),
}

impl Change {
    /// The queue that it waits in. A room is left after its last message is stored.
    pub fn queue(&self) -> Option<ChannelId> {
        match *self {
            Self::Rights | Self::MemberLeft(_) => None,
            Self::Permissions(guild) => Some(ChannelId::new(guild.get())),
            Self::Left(id) | Self::ThreadDeleted { thread: id, .. } => Some(id),
        }
    }
}

/// The parts of a server's own events that are read. serenity's `Guild` would hold its members too.
#[derive(Deserialize)]
struct Guild {
    id: GuildId,
    #[serde(default)]
    channels: Vec<Lenient<GuildChannel>>,
    #[serde(default)]
    threads: Vec<Lenient<GuildChannel>>,
    #[serde(default)]
    roles: Vec<Role>,
    #[serde(default)]
    unavailable: bool,
}

#[derive(Deserialize)]
struct Role {
    id: RoleId,
    tags: Option<RoleTags>,
}

#[derive(Deserialize)]
struct InGuild {
    guild_id: GuildId,
}

#[derive(Deserialize)]
struct Member {
    guild_id: GuildId,
    user: User,
}

#[derive(Deserialize)]
struct ThreadMembers {
    id: ChannelId,
    guild_id: GuildId,
    #[serde(default)]
    removed_member_ids: Vec<UserId>,
}

/// Applies an event to the directory, and returns what the core has to be told.
pub fn read(directory: &Directory, name: &str, json: &str) -> Option<Change> {
    let is_served = |guild| directory.serves(Some(guild));
    let change = match name {
        "GUILD_CREATE" | "GUILD_UPDATE" | "GUILD_DELETE" => {
            let guild = parse::<Guild>(name, json).filter(|it| is_served(it.id))?;
            return Some(read_guild(directory, name, &guild));
        }
        "CHANNEL_CREATE" | "CHANNEL_UPDATE" | "CHANNEL_DELETE" | "THREAD_CREATE"
        | "THREAD_UPDATE" | "THREAD_DELETE" => {
            let channel = parse::<Lenient<GuildChannel>>(name, json).map(|it| it.model);
            match channel {
                Some(it) if is_served(it.guild_id) => return read_channel(directory, name, &it),
                Some(_) => return None,
                None => Change::Rights,
            }
        }
        "GUILD_ROLE_CREATE" | "GUILD_ROLE_UPDATE" | "GUILD_ROLE_DELETE" => {
            let guild = parse::<InGuild>(name, json).filter(|it| is_served(it.guild_id))?.guild_id;
            if name == "GUILD_ROLE_CREATE" {
                directory.bot_roles.clear();
            }
            Change::Permissions(guild)
        }
        "GUILD_MEMBER_ADD" | "GUILD_MEMBER_UPDATE" | "GUILD_MEMBER_REMOVE" => {
            let member = parse::<Member>(name, json).filter(|it| is_served(it.guild_id))?;
            directory.profiles.remove(&member.user.id);
            let is_bot = directory.bot_id.get() == Some(&member.user.id);
            match name {
                _ if is_bot => Change::Permissions(member.guild_id),
                "GUILD_MEMBER_REMOVE" => Change::MemberLeft(member.user.id),
                _ => Change::Rights,
            }
        }
        "THREAD_MEMBERS_UPDATE" => {
            let it = parse::<ThreadMembers>(name, json).filter(|it| is_served(it.guild_id))?;
            let is_removed = it.removed_member_ids.contains(directory.bot_id.get()?);
            let is_private = directory.locations.get(&it.id).is_none_or(|it| it.is_private_thread);
            (is_removed && is_private).then_some(Change::Left(it.id))?
        }
        _ => return None,
    };
    directory.clear_rights();
    Some(change)
}

fn read_guild(directory: &Directory, name: &str, guild: &Guild) -> Change {
    directory.clear_rights();
    // An unavailable server has an outage, and comes back with `GUILD_CREATE`.
    if guild.unavailable {
        return Change::Rights;
    } else if name != "GUILD_CREATE" {
        return Change::Permissions(guild.id);
    }
    for channel in guild.channels.iter().chain(&guild.threads) {
        remember(directory, guild.id, &channel.model);
    }
    if let Some(&bot) = directory.bot_id.get() {
        let is_own = |role: &&Role| role.tags.as_ref().is_some_and(|it| it.bot_id == Some(bot));
        directory.bot_roles.insert(guild.id, guild.roles.iter().find(is_own).map(|role| role.id));
    }
    Change::Rights
}

fn read_channel(directory: &Directory, name: &str, channel: &GuildChannel) -> Option<Change> {
    let change = match name {
        // A thread has its channel's readers, and the bot opens one for most answers.
        "THREAD_CREATE" | "THREAD_UPDATE" => {
            directory.remember_channel(channel.guild_id, channel);
            return None;
        }
        "THREAD_DELETE" if channel.kind != ChannelType::PrivateThread => {
            return Some(Change::ThreadDeleted { channel: channel.parent_id?, thread: channel.id });
        }
        "THREAD_DELETE" | "CHANNEL_DELETE" => Change::Left(channel.id),
        "CHANNEL_CREATE" => Change::Rights,
        _ if is_hidden(channel) => Change::Left(channel.id),
        _ => Change::Permissions(channel.guild_id),
    };
    directory.clear_rights();
    match change {
        Change::Left(id) => {
            directory.known_rooms.lock().remove(&id);
            directory.channel_names.remove(&id);
        }
        _ => remember(directory, channel.guild_id, channel),
    }
    Some(change)
}

/// Call it after the rights are cleared, or a cached list would lack the room as if it were lost.
fn remember(directory: &Directory, guild: GuildId, channel: &GuildChannel) {
    directory.remember_channel(guild, channel);
    if has_messages(channel.kind) && !is_hidden(channel) {
        directory.known_rooms.lock().insert(channel.id);
    }
}

pub async fn store(context: &Context, change: &Change) -> Result<(), NotStored> {
    let Context { discord, gateway, retrier } = context;
    let report = |change: RoomChange| retrier.store(move || gateway.room_changed(change.clone()));
    match *change {
        Change::Rights => report(RoomChange::Rights).await,
        Change::MemberLeft(user) => report(RoomChange::PersonLeft(ids::person(user))).await,
        Change::Left(channel) => report(RoomChange::BotLeft(ids::room(channel))).await,
        Change::ThreadDeleted { channel, thread } => {
            let (directory, room) = (&discord.directory, ids::room(channel));
            directory.locations.remove(&thread);
            directory.archived_posts.clear();
            report(RoomChange::ThreadDeleted(room.clone(), ids::thread(thread))).await?;
            let locate = || async { directory.locate(channel).await.map_err(not_stored) };
            if !retrier.store(locate).await?.is_forum {
                return Ok(());
            }
            // The first message of a forum post is inside its thread.
            let root = Revision::Deleted { room, id: ids::message(ids::root_of(thread)) };
            retrier.store(|| gateway.revised(root.clone())).await
        }
        Change::Permissions(_) => {
            // The other replicas drop their caches without waiting for Discord's answers.
            report(RoomChange::Rights).await?;
            let directory = &discord.directory;
            let known = directory.known_rooms.lock().clone();
            let fetch = || async { directory.servers().await.map_err(not_stored) };
            let servers = retrier.store(fetch).await?;
            for channel in known {
                if servers.find(channel).is_none() {
                    report(RoomChange::BotLeft(ids::room(channel))).await?;
                    directory.known_rooms.lock().remove(&channel);
                }
            }
            Ok(())
        }
    }
}
