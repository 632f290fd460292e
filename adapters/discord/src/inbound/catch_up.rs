//! Reads what was addressed to the bot while it had no session.

use std::{collections::HashMap, sync::Arc, time::Duration};

use serenity::{
    all::{ChannelId, GuildId, MessageId},
    http::Route,
};
use teamhand_protocol::{Addressing, NotStored};
use tracing::warn;

use super::{Intake, persist};
use crate::{
    api::found,
    ids::{self, Site},
    wire::Message,
};

const OLDEST_MESSAGE: Duration = Duration::from_secs(86_400);
const OLDEST_THREAD: Duration = Duration::from_secs(7 * 86_400);
const MOST_CHANNELS: usize = 200;
const MOST_PAGES: usize = 5;
const PAGE: usize = 100;
const BETWEEN_CHANNELS: Duration = Duration::from_millis(200);
/// New messages in the channel wait behind the reading.
const PATIENCE: Duration = Duration::from_secs(15);

/// A stretch of a channel that the bot may not have heard.
pub struct Gap {
    guild: Option<GuildId>,
    after: MessageId,
}

impl Intake {
    pub async fn note_gaps(&self) -> Result<(), NotStored> {
        let (mut found, active) = (HashMap::new(), ids::message_aged(OLDEST_THREAD));
        for bookmark in self.gateway.bookmarks().await? {
            let (Ok(site), Ok(last)) =
                (Site::of(&bookmark.place), ids::parse::<MessageId>(bookmark.last.as_str()))
            else {
                continue;
            };
            let thread = site.thread.filter(|_| last > active);
            for channel in [site.channel].into_iter().chain(thread) {
                let fits = found.len() < MOST_CHANNELS || found.contains_key(&channel);
                if fits && self.discord.serves(site.guild) {
                    let gap =
                        found.entry(channel).or_insert(Gap { guild: site.guild, after: last });
                    gap.after = gap.after.max(last);
                }
            }
        }
        // A gap that is still open from before starts earlier, and so covers the new one.
        let mut gaps = self.gaps.lock();
        found.extend(gaps.drain());
        *gaps = found;
        Ok(())
    }

    /// Goes through the gaps, the most recently active channel first.
    pub async fn catch_up(self: Arc<Self>) {
        let mut channels: Vec<_> =
            self.gaps.lock().iter().map(|(channel, gap)| (gap.after, *channel)).collect();
        channels.sort_unstable();
        while let Some((_, channel)) = channels.pop() {
            self.line_up(channel, None);
            tokio::time::sleep(BETWEEN_CHANNELS).await;
        }
    }

    pub(super) async fn fill(&self, channel_id: ChannelId, gap: Gap, live: Option<MessageId>) {
        let mut after = gap.after.max(ids::message_aged(OLDEST_MESSAGE));
        for _ in 0..MOST_PAGES {
            let listed = persist(PATIENCE, || {
                let listing = self.discord.api.get(Route::ChannelMessages { channel_id });
                listing.query("after", after.get()).query("limit", PAGE as u64).read()
            });
            let mut page: Vec<Message> = match found(listed.await) {
                Ok(page) => page.unwrap_or_default(),
                Err(fault) => return warn!(%channel_id, "Cannot catch up on Discord: {fault}"),
            };
            page.retain(|message| live.is_none_or(|live| message.id < live));
            page.sort_by_key(|message| message.id);
            for message in &mut page {
                (after, message.guild_id) = (message.id, gap.guild);
                if self.wants(message) {
                    self.hand_over(message, |addressing| addressing == Addressing::Bot).await;
                }
            }
            if page.len() < PAGE {
                return;
            }
        }
    }
}
