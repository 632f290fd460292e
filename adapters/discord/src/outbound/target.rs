//! The channel that a delivery goes to: a DM, a thread that may have to be opened first, or the
//! thread's channel where it cannot be.

use serde_json::json;
use serenity::{
    all::{AutoArchiveDuration, ChannelId, CreateThread, MessageId, UserId},
    http::Route,
};
use teamhand_protocol::{Destination, PersonId, RoomKind};
use tracing::info;

use crate::{
    Discord,
    api::{Fault, Need, code, found},
    cache::Cache,
    ids::{self, Site},
    models::Named,
};

#[derive(Clone, Copy)]
pub struct Target {
    pub channel: ChannelId,
    pub reply_to: Option<MessageId>,
}

impl From<ChannelId> for Target {
    fn from(channel: ChannelId) -> Self {
        Self { channel, reply_to: None }
    }
}

#[derive(Default)]
pub struct Targets {
    /// The names for threads that an answer would open.
    expected: Cache<ChannelId, String, 600>,
    threads: Cache<ChannelId, Target, 3_600>,
    dms: Cache<UserId, ChannelId, 86_400>,
}

impl Targets {
    pub fn expect_thread(&self, thread: ChannelId, name: String) {
        self.expected.put(thread, name);
    }
}

impl Discord {
    pub(super) async fn target(&self, to: &Destination, need: Need) -> Result<Target, Fault> {
        let site = match to {
            Destination::Place(place) => Site::of(place)?,
            Destination::Aside(place, _) if place.kind == RoomKind::Direct => Site::of(place)?,
            Destination::Aside(_, person) | Destination::Person(person) => {
                return self.dm(person, need).await.map(Target::from);
            }
        };
        match site.thread {
            None => Ok(site.channel.into()),
            // Its channel has more readers, so there is no falling back on that.
            Some(thread) if site.is_private_thread => Ok(thread.into()),
            Some(thread) => {
                self.targets.threads.get_or_fetch(thread, self.open(site, thread, need)).await
            }
        }
    }

    /// Where the person is looking, as far as is known without asking or opening anything.
    pub(super) fn in_view(&self, site: Site) -> ChannelId {
        let is_open = |thread: &ChannelId| {
            site.is_private_thread || self.directory.sites.get(thread).is_some()
        };
        site.thread.filter(is_open).unwrap_or(site.channel)
    }

    async fn dm(&self, person: &PersonId, need: Need) -> Result<ChannelId, Fault> {
        let user: UserId = ids::parse(person.user.as_str())?;
        let open = async {
            let call = self.api.post(Route::UserMeDmChannels).json(json!({"recipient_id": user}));
            Ok(call.need(need).read::<Named<ChannelId>>().await?.id)
        };
        self.targets.dms.get_or_fetch(user, open).await
    }

    async fn open(&self, site: Site, thread: ChannelId, need: Need) -> Result<Target, Fault> {
        let (channel_id, message_id) = (site.channel, ids::root_of(thread));
        let in_channel = Target { channel: channel_id, reply_to: Some(message_id) };
        let is_known = self.directory.sites.get(&thread).is_some();
        let name = match self.targets.expected.get(&thread).filter(|_| !is_known) {
            Some(name) => name,
            None => match self.site(site.guild, thread, need).await {
                Err(fault) if fault.is(code::UNKNOWN_CHANNEL) => {
                    let root = self.api.get(Route::ChannelMessage { channel_id, message_id });
                    let Some(root) = found(root.need(need).read().await)? else {
                        return Ok(in_channel);
                    };
                    self.thread_name(&root)
                }
                exists => return exists.map(|_| thread.into()),
            },
        };
        let settings = CreateThread::new(name).auto_archive_duration(AutoArchiveDuration::OneDay);
        let opening = self.api.post(Route::ChannelMessageThreads { channel_id, message_id });
        match opening.json(settings).need(need).done().await {
            Err(fault) if fault.is(code::THREAD_EXISTS) => {}
            Err(fault @ Fault::Refused { .. }) => {
                info!(%channel_id, "Replying in the channel, as no thread can be opened: {fault}");
                return Ok(in_channel);
            }
            opened => opened?,
        }
        self.directory.sites.put(thread, site);
        Ok(thread.into())
    }
}
