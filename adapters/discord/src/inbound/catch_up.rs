//! Reads what was addressed to the bot while it had no session.

use std::{
    collections::{HashMap, HashSet},
    sync::atomic::Ordering,
    time::Duration,
};

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::value::RawValue;
use serenity::{
    all::{GuildId, MessageId},
    http::Route,
};
use teamhand_protocol::{Addressing, Bookmark, GapChannel, HistorySource, NotStored, SendError};
use tokio::time::{sleep, timeout};
use tracing::warn;

use super::Intake;
use crate::{
    api::{Fault, Need, found},
    ids::{self, Site},
    models::{Channel, Message},
};

const PAGE: usize = 100;
const BETWEEN_CHANNELS: Duration = Duration::from_millis(200);
/// How long a live message waits for what was missed before it.
const READ_FIRST_TIMEOUT: Duration = Duration::from_secs(15);

#[async_trait]
impl HistorySource for Intake {
    fn name(&self) -> &'static str {
        "Discord"
    }

    fn is_connected(&self) -> bool {
        self.discord.connected.load(Ordering::Relaxed)
    }

    fn known_channels(&self, bookmarks: &[Bookmark]) -> Vec<GapChannel> {
        let sites = bookmarks.iter().filter_map(|bookmark| Site::of(&bookmark.place).ok());
        let sites = sites.filter(|site| self.discord.serves(site.guild));
        let with_channel = |site| [Site { thread: None, is_private_thread: false, ..site }, site];
        let mut seen = HashSet::new();
        let sites = sites.flat_map(with_channel).filter(|site| seen.insert(site.own_channel()));
        sites.map(gap_channel).collect()
    }

    /// Discord lists no DMs to a bot, so only the known ones are read.
    async fn list_channels(
        &self,
        mut channels: Vec<GapChannel>,
        since: i64,
    ) -> Result<Vec<GapChannel>, SendError> {
        let (mut listed, before_gap) = (HashMap::new(), ids::message_before(since));
        for guild in &self.discord.guilds {
            for channel in self.channels_of(*guild).await? {
                let has_news = channel.last_message_id.is_some_and(|last| last > before_gap);
                listed.insert(channel.id, has_news.then(|| channel.site(*guild)));
            }
        }
        channels.retain(|known| {
            let entry = Site::of(&known.place).ok().and_then(|it| listed.remove(&it.own_channel()));
            !matches!(entry, Some(None))
        });
        channels.extend(listed.into_values().flatten().map(gap_channel));
        Ok(channels)
    }

    async fn read_channel(&self, channel: &GapChannel, since: i64) -> Result<(), SendError> {
        self.read_missed(Site::of(&channel.place)?, since, None).await?;
        sleep(BETWEEN_CHANNELS).await;
        Ok(())
    }
}

impl Intake {
    pub async fn note_break(&self) {
        self.heard_since_break.lock().clear();
        self.catch_up.note_break().await;
    }

    /// Puts what was missed in a DM or a thread ahead of what is said there now. The gap stays open
    /// whether or not this works.
    pub(super) async fn read_missed_before(&self, live: &Message) {
        let Some(since) = self.catch_up.unread_since() else { return };
        if !self.heard_since_break.lock().insert(live.channel_id) {
            return;
        }
        let reading = async {
            match self.discord.site(live.guild_id, live.channel_id, Need::Essential).await? {
                Site { guild: Some(_), thread: None, .. } => Ok(()),
                site => self.read_missed(site, since, Some(live.id)).await,
            }
        };
        timeout(READ_FIRST_TIMEOUT, reading).await.ok();
    }

    /// A server's channels and active threads.
    async fn channels_of(&self, guild_id: GuildId) -> Result<Vec<Channel>, Fault> {
        #[derive(Deserialize)]
        struct Active {
            threads: Vec<Channel>,
        }
        let api = &self.discord.api;
        let channels = api.get(Route::GuildChannels { guild_id }).read::<Vec<Channel>>().await;
        let mut channels = found(channels)?.unwrap_or_default();
        let active = api.get(Route::GuildThreadsActive { guild_id }).read::<Active>().await;
        channels.extend(found(active)?.into_iter().flat_map(|active| active.threads));
        Ok(channels)
    }

    async fn read_missed(
        &self,
        site: Site,
        since: i64,
        until: Option<MessageId>,
    ) -> Result<(), Fault> {
        let (channel_id, mut after) = (site.own_channel(), ids::message_before(since));
        loop {
            let listing = self.discord.api.get(Route::ChannelMessages { channel_id });
            let listing = listing.query("after", after.get()).query("limit", PAGE as u64);
            // A refusal means that the channel is gone, or hidden from the bot.
            let listed = found(listing.read::<Vec<Box<RawValue>>>().await)?.unwrap_or_default();
            let mut page: Vec<_> =
                listed.iter().filter_map(|it| Message::parse(it.get())).collect();
            page.sort_by_key(|message| message.id);
            for message in &mut page {
                if until.is_some_and(|until| message.id >= until) {
                    return Ok(());
                }
                (after, message.guild_id) = (message.id, site.guild);
                if self.wants(message)
                    && let Err(cause) = self.retrier.store(|| self.pass_on_missed(message)).await
                {
                    warn!(id = %message.id, %cause, "A missed Discord message was not stored");
                }
            }
            if listed.len() < PAGE || page.is_empty() {
                return Ok(());
            }
        }
    }

    async fn pass_on_missed(&self, message: &Message) -> Result<(), NotStored> {
        let incoming = self.look_up(message).await?;
        match incoming.filter(|incoming| incoming.addressing == Addressing::Bot) {
            Some(incoming) if message.is_unreadable => self.gateway.unreadable(incoming).await,
            Some(incoming) => self.gateway.missed(incoming, ids::written_at(message.id)).await,
            None => Ok(()),
        }
    }
}

/// A thread is a channel of its own on Discord.
fn gap_channel(site: Site) -> GapChannel {
    GapChannel { place: site.place(), threads: Vec::new() }
}
