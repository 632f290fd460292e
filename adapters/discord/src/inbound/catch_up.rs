//! Reads Discord's history for messages that were written while it was disconnected, and
//! passes them to the core to be stored. A gap is such a period that has not been read yet.

use std::{
    collections::{HashMap, HashSet},
    sync::atomic::Ordering,
    time::Duration,
};

use async_trait::async_trait;
use backon::{ConstantBuilder, Retryable};
use parking_lot::Mutex;
use serenity::{
    all::{ChannelId, GuildChannel, GuildId, MessageId},
    http::Route,
};
use teamhand_kit::{ApiError, CatchUp, HistorySource, Result};
use teamhand_protocol::{Bookmark, GapChannel};
use tokio::time::{sleep, timeout};
use tracing::warn;

use super::{Context, message};
use crate::{
    api::{Api, none_if_refused},
    history::{MAX_LISTED, list_messages},
    ids::{self, Location},
    models::{Lenient, Message, ThreadList},
};

const DELAY_BETWEEN_CHANNELS: Duration = Duration::from_millis(200);
/// How long a live message waits for what was missed before it.
const READ_BEFORE_TIMEOUT: Duration = Duration::from_secs(15);

/// Discord's side of catching up: which channels to read, and how. [`CatchUp`] decides when.
pub struct MissedMessages {
    context: Context,
    pub catch_up: CatchUp,
    /// The channels that have had a live message since the last gap was opened.
    live_channels: Mutex<HashSet<ChannelId>>,
}

impl MissedMessages {
    pub(super) fn new(context: Context) -> Self {
        let catch_up = CatchUp::new("Discord", context.gateway.clone(), context.retrier.clone());
        Self { context, catch_up, live_channels: Mutex::default() }
    }

    /// Has the core store that messages may have been missed up to now.
    pub async fn open_gap(&self) {
        self.live_channels.lock().clear();
        self.catch_up.record_break().await;
    }

    /// Stores what was missed in a DM or a thread ahead of its first live message. Failed reads are
    /// retried up to a timeout. The gap stays open whether or not this works.
    pub(super) async fn read_before(&self, live: &Message) {
        let Some(since) = self.catch_up.unread_since().await else { return };
        if !self.live_channels.lock().insert(live.channel_id) {
            return;
        }
        let directory = &self.context.discord.directory;
        let read = || async {
            match directory.location(live.guild_id, live.channel_id).await? {
                Location { guild: Some(_), thread: None, .. } => Ok(()),
                location => self.read(location, since, Some(live.id)).await,
            }
        };
        let reading =
            read.retry(ConstantBuilder::new().without_max_times()).when(ApiError::is_transient);
        timeout(READ_BEFORE_TIMEOUT, reading).await.ok();
    }

    /// Stores a channel's messages from the time `since`, up to but not including `until`.
    async fn read(&self, location: Location, since: i64, until: Option<MessageId>) -> Result<()> {
        let context @ Context { discord, retrier, .. } = &self.context;
        let (channel, mut after) = (location.channel_id(), ids::message_before(since));
        loop {
            let (mut page, has_more) =
                list_messages(&discord.api, channel, Some(("after", after)), MAX_LISTED).await?;
            for missed in &mut page {
                if until.is_some_and(|until| missed.id >= until) {
                    return Ok(());
                }
                // The REST API leaves out a message's server.
                (after, missed.model.guild_id) = (missed.id, location.guild);
                if message::is_relevant(&discord.directory, missed)
                    && let Err(cause) =
                        retrier.store(|| message::store(context, missed, true)).await
                {
                    warn!(id = %missed.id, %cause, "A missed Discord message was not stored");
                }
            }
            if !has_more || page.is_empty() {
                return Ok(());
            }
        }
    }
}

#[async_trait]
impl HistorySource for MissedMessages {
    fn is_connected(&self) -> bool {
        self.context.discord.is_connected.load(Ordering::Relaxed)
    }

    fn known_channels(&self, bookmarks: &[Bookmark]) -> Vec<GapChannel> {
        let known = bookmarks.iter().filter_map(|bookmark| Location::of(&bookmark.place).ok());
        let served = known.filter(|it| self.context.discord.directory.serves(it.guild));
        let with_parent = |it| [Location { thread: None, is_private_thread: false, ..it }, it];
        let mut seen = HashSet::new();
        let distinct = served.flat_map(with_parent).filter(|it| seen.insert(it.channel_id()));
        distinct.map(gap_channel).collect()
    }

    /// Adds the servers' channels with new messages, and drops the known ones without. Discord
    /// lists no DMs to a bot, so only the known ones are read.
    async fn list_channels(&self, channels: &mut Vec<GapChannel>, since: i64) -> Result<()> {
        let (discord, before_gap) = (&self.context.discord, ids::message_before(since));
        let mut listed = HashMap::new();
        for &guild in &discord.directory.listed_guilds {
            for Lenient { model: it, .. } in channels_and_threads(&discord.api, guild).await? {
                let has_news = it.last_message_id.is_some_and(|last| last > before_gap);
                listed.insert(it.id, has_news.then(|| Location::of_channel(guild, &it)));
            }
        }
        channels.retain(|known| {
            let entry =
                Location::of(&known.place).ok().and_then(|it| listed.remove(&it.channel_id()));
            !matches!(entry, Some(None))
        });
        channels.extend(listed.into_values().flatten().map(gap_channel));
        Ok(())
    }

    async fn read_channel(&self, channel: &GapChannel, since: i64) -> Result<()> {
        self.read(Location::of(&channel.place)?, since, None).await?;
        sleep(DELAY_BETWEEN_CHANNELS).await;
        Ok(())
    }
}

/// A server's channels and active threads.
async fn channels_and_threads(api: &Api, guild_id: GuildId) -> Result<Vec<Lenient<GuildChannel>>> {
    let channels = api.get(Route::GuildChannels { guild_id }).read().await;
    let mut channels: Vec<_> = none_if_refused(channels)?.unwrap_or_default();
    let active = api.get(Route::GuildThreadsActive { guild_id }).read::<ThreadList>().await;
    channels.extend(none_if_refused(active)?.into_iter().flat_map(|active| active.threads));
    Ok(channels)
}

/// A thread is a channel of its own on Discord, so none is read together with its parent.
fn gap_channel(location: Location) -> GapChannel {
    GapChannel { place: location.place(), threads: Vec::new() }
}
