//! Answers the core's questions about Slack's channels: which the bot is in, who can read each,
//! what it is called, and where a link points.

mod channel;
mod link;
mod rights;

use std::{collections::HashSet, sync::Arc};

use async_trait::async_trait;
use parking_lot::Mutex;
use teamhand_kit::{ApiError, Cache, Result, WaitPolicy, none_if_code};
use teamhand_protocol::{
    ChannelId, MessageAddress, MessageId, PastMessage, Place, Room, RoomId, RoomKind, Rooms,
    SendResult, ThreadId, UserId,
};

pub use self::channel::{Channel, open_dm};
use self::{channel::Members, rights::Rights};
use crate::{
    api::{Api, wait},
    directory::{Directory, Reach},
    history::Reader,
    inbound::is_dm,
    timestamp,
};

pub struct SlackRooms {
    api: Arc<Api>,
    pub directory: Directory,
    rights: Mutex<Arc<Rights>>,
    /// Any turn may need its room's name, so names outlast the rights.
    names: Cache<ChannelId, Option<String>, 600>,
    dms: Cache<UserId, ChannelId, 3_600>,
}

impl SlackRooms {
    pub fn new(api: Arc<Api>) -> Self {
        Self {
            directory: Directory::new(api.clone()),
            rights: Mutex::new(Rights::new(api.clone())),
            names: Cache::default(),
            dms: Cache::default(),
            api,
        }
    }

    pub fn history(&self) -> Reader<'_> {
        Reader { api: &self.api, directory: &self.directory }
    }

    /// Asks Slack, and not the cache, whether the user can read the channel.
    pub async fn can_read(&self, user: &UserId, id: &ChannelId) -> Result<bool> {
        let channel = Channel::fetch(&self.api, id, wait::BRIEF).await?;
        Ok(self.reads_without_joining(user, &channel, wait::BRIEF).await?
            || Members::fetch(&self.api, id, Some(user), wait::BRIEF).await?.users.contains(user))
    }

    /// The channel's kind, or None if the user cannot read it. It spends only spare rate limit.
    pub async fn cached_access(&self, user: &UserId, id: &ChannelId) -> Result<Option<RoomKind>> {
        let rights = self.rights();
        let channel = rights.channel(id, wait::IF_SPARE).await?;
        let reads = self.reads_without_joining(user, &channel, wait::IF_SPARE).await?
            || rights.members(id, wait::IF_SPARE).await?.users.contains(user);
        Ok(reads.then(|| channel.kind()))
    }

    /// It never waits for a rate limit. One call names all the channels that the bot is in.
    pub async fn name(&self, id: &ChannelId) -> Option<String> {
        if is_dm(id.as_str()) {
            return None;
        }
        let fetch = async {
            let own = match self.rights().own_channels(wait::IF_SPARE).await {
                // Slack is not answering, and a second call would hold up the turn again.
                Err(error @ ApiError::Unconfirmed(..)) => return Err(error),
                own => own,
            };
            if let Ok(own) = own
                && let Some(channel) = own.by_id.get(id)
            {
                own.by_id.iter().for_each(|(id, it)| self.names.insert(id.clone(), it.name()));
                return Ok(channel.name());
            }
            match Channel::fetch(&self.api, id, wait::IF_SPARE).await {
                Ok(channel) => Ok(channel.name()),
                Err(error) if error.is_permanent() => Ok(None),
                Err(error) => Err(error),
            }
        };
        self.names.get_or_fetch(id.clone(), fetch).await.ok()?
    }

    pub fn forget_name(&self, id: &ChannelId) {
        self.names.remove(id);
    }

    /// None for somebody whom the bot cannot write to.
    pub async fn direct_place(&self, user: &UserId) -> Result<Option<Place>> {
        const NO_DM: [&str; 4] =
            ["cannot_dm_bot", "user_disabled", "user_not_found", "user_not_visible"];
        let (me, open) = (self.api.identity().await?, open_dm(&self.api, user, wait::READING));
        let channel = none_if_code(&NO_DM, self.dms.get_or_fetch(user.clone(), open).await)?;
        Ok(channel.map(|channel| me.place(channel, None, RoomKind::Direct)))
    }

    async fn reads_without_joining(
        &self,
        user: &UserId,
        channel: &Channel,
        wait: WaitPolicy,
    ) -> Result<bool> {
        Ok(channel.is_public()
            && self.directory.account(user, wait).await?.reach == Reach::PublicChannels)
    }

    /// Sets the kind of a place that a link names, if the bot is in its channel.
    async fn with_kind(&self, mut address: MessageAddress) -> Result<MessageAddress> {
        if address.place.kind != RoomKind::Direct
            && let Some(channel) =
                self.rights().own_channels(wait::READING).await?.by_id.get(&address.place.channel)
        {
            address.place.kind = channel.kind();
        }
        Ok(address)
    }

    fn rights(&self) -> Arc<Rights> {
        self.rights.lock().clone()
    }
}

#[async_trait]
impl Rooms for SlackRooms {
    async fn list(&self) -> SendResult<Arc<[Room]>> {
        Ok(self.rights().own_channels(wait::READING).await?.rooms.clone())
    }

    async fn readable_by(&self, user: &UserId) -> SendResult<HashSet<RoomId>> {
        Ok(self.rights().readable_by(user).await?)
    }

    async fn has_only_members(&self, place: &Place) -> SendResult<bool> {
        Ok(place.kind != RoomKind::Shared && self.rights().has_only_members(&place.channel).await?)
    }

    async fn may_post(&self, user: &UserId, place: &Place) -> SendResult<bool> {
        let channel = self.rights().channel(&place.channel, wait::READING).await?;
        Ok(channel.takes_posts_of(user, place.thread.is_some())
            && self.can_read(user, &channel.id).await?)
    }

    async fn is_managed_by(&self, user: &UserId, room: &RoomId) -> SendResult<bool> {
        let is_theirs = |it: &Room| it.owner.as_ref() == Some(user) && it.place.room() == *room;
        Ok(self.list().await?.iter().any(is_theirs) && self.readable_by(user).await?.contains(room))
    }

    fn forget_rights(&self) {
        self.directory.groups.forget();
        *self.rights.lock() = Rights::new(self.api.clone());
    }

    async fn message(&self, address: &MessageAddress) -> SendResult<Option<PastMessage>> {
        Ok(self.history().message(&address.place.channel, &address.id).await?)
    }

    async fn thread_of(&self, MessageAddress { place, id }: &MessageAddress) -> SendResult<Place> {
        let message = self.history().fetch(&place.channel, id).await?;
        let root = message.and_then(|message| message.root().cloned());
        Ok(Place { thread: root.or(Some(ThreadId::new(id.as_str()))), ..place.clone() })
    }

    fn written_at(&self, id: &MessageId) -> Option<i64> {
        Some(timestamp::milliseconds(id.as_str())).filter(|at| *at > 0)
    }

    async fn resolve_link(&self, link: &str) -> SendResult<Option<MessageAddress>> {
        match link::parse(link, self.api.identity().await?) {
            Some(address) => Ok(Some(self.with_kind(address).await?)),
            None => Ok(None),
        }
    }

    async fn link(&self, address: &MessageAddress) -> SendResult<String> {
        Ok(link::write(address, self.api.identity().await?))
    }
}
