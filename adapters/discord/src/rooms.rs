//! Answers the core's questions about rooms. The bot does not join a channel on Discord, so its
//! rooms are the channels whose history it may read.

use std::{collections::HashSet, sync::Arc};

use async_trait::async_trait;
use teamhand_protocol::{
    MessageAddress, MessageId, PastMessage, Place, Room, RoomId, Rooms, SendResult, ThreadId,
    UserId,
};

use crate::{
    directory::{Directory, is_guest},
    history, ids, links,
    permissions::{is_voice, may_read, may_write, named_viewers},
};

/// The feature of a server whose new members are pending until they accept its rules.
const SCREENING: &str = "MEMBER_VERIFICATION_GATE_ENABLED";
/// Each takes a call. A channel that names more is taken to have a guest.
const MAX_NAMED_VIEWERS: usize = 25;

#[async_trait]
impl Rooms for Directory {
    async fn list(&self) -> SendResult<Arc<[Room]>> {
        Ok(self.servers().await?.rooms.clone())
    }

    async fn readable_by(&self, user: &UserId) -> SendResult<HashSet<RoomId>> {
        let (user, servers) = (ids::parse(user.as_str())?, self.servers().await?);
        let mut readable = HashSet::new();
        for server in &servers.all {
            let Some(member) = self.member(server.guild.id, user).await? else { continue };
            // Discord does not tell a bot who may open an age-restricted channel.
            let open = server.channels.values().filter(|channel| !channel.nsfw);
            let theirs = open.filter(|channel| may_read(&server.guild, channel, &member));
            readable.extend(theirs.map(|channel| ids::room(channel.id)));
        }
        Ok(readable)
    }

    /// Whoever is in a server has `@everyone`, and no overwrite takes a public channel from them. So
    /// no list of members is needed, and only guests have to be ruled out. A thread's readers are
    /// among its channel's.
    async fn has_only_members(&self, place: &Place) -> SendResult<bool> {
        let channel = ids::parse(self.resolve(place).await?.channel.as_str())?;
        let servers = self.servers().await?;
        let Some((guild, channel)) = servers.find(channel) else { return Ok(false) };
        // A guest invite admits somebody to one voice channel, and a bot cannot list who has one.
        if is_voice(channel) {
            return Ok(false);
        } else if !guild.features.iter().any(|feature| feature == SCREENING) {
            return Ok(true);
        }
        let named = Vec::from_iter(named_viewers(channel));
        if named.len() > MAX_NAMED_VIEWERS {
            return Ok(false);
        }
        for user in named {
            if self.member(guild.id, user).await?.is_some_and(|member| is_guest(&member)) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn may_post(&self, user: &UserId, place: &Place) -> SendResult<bool> {
        let channel = ids::parse(self.resolve(place).await?.channel.as_str())?;
        let servers = self.servers().await?;
        let Some((guild, channel)) = servers.find(channel) else { return Ok(false) };
        let member = self.member(guild.id, ids::parse(user.as_str())?).await?;
        let may_write =
            member.is_some_and(|it| may_write(guild, channel, &it, place.thread.is_some()));
        Ok(may_write && self.can_read(user, place).await?)
    }

    async fn is_managed_by(&self, user: &UserId, room: &RoomId) -> SendResult<bool> {
        let Some(place) = Place::top_level_of(room) else { return Ok(false) };
        let servers = self.servers().await?;
        let Some((guild, channel)) = servers.find(ids::parse(place.channel.as_str())?) else {
            return Ok(false);
        };
        let member = self.member(guild.id, ids::parse(user.as_str())?).await?;
        Ok(member.is_some_and(|it| {
            may_read(guild, channel, &it)
                && guild.user_permissions_in(channel, &it).manage_channels()
        }))
    }

    fn forget_rights(&self) {
        self.clear_rights();
    }

    async fn message(&self, address: &MessageAddress) -> SendResult<Option<PastMessage>> {
        Ok(history::message(self, address).await?)
    }

    async fn thread_of(&self, MessageAddress { place, id }: &MessageAddress) -> SendResult<Place> {
        let thread = place.thread.clone().unwrap_or_else(|| ThreadId::new(id.as_str()));
        Ok(Place { thread: Some(thread), ..place.clone() })
    }

    fn written_at(&self, id: &MessageId) -> Option<i64> {
        ids::parse(id.as_str()).ok().map(ids::written_at)
    }

    async fn resolve_link(&self, link: &str) -> SendResult<Option<MessageAddress>> {
        Ok(links::resolve(self, link).await?)
    }

    async fn link(&self, address: &MessageAddress) -> SendResult<String> {
        Ok(links::make(self, address).await?)
    }
}
