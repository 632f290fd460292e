//! Reads Slack's history for the messages that were written while no socket was open, and passes
//! them to the core to be stored. The core drops duplicates.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use teamhand_kit::{HistorySource, Result, none_if_code};
use teamhand_protocol::{Adapter, Addressing, Bookmark, GapChannel, Incoming, Place, RoomKind};
use tracing::warn;

use super::intake::Intake;
use crate::{
    SlackAdapter,
    api::wait,
    inbound::{Event, Message},
    listing::Listing,
    rooms::Channel,
    timestamp::{self, milliseconds},
};

/// The types of conversation. Each needs a scope of its own, so each is listed on its own.
const CHANNEL_TYPES: [&str; 4] = ["im", "mpim", "private_channel", "public_channel"];

pub struct MissedMessages<'a> {
    pub slack: &'a SlackAdapter,
    pub intake: &'a Arc<Intake>,
}

struct Found {
    message: Incoming,
    is_readable: bool,
}

#[async_trait]
impl HistorySource for MissedMessages<'_> {
    fn is_connected(&self) -> bool {
        self.slack.is_ready()
    }

    fn known_channels(&self, bookmarks: &[Bookmark]) -> Vec<GapChannel> {
        let (mut channels, mut positions) = (Vec::new(), HashMap::new());
        for Bookmark { place, .. } in bookmarks {
            let position = *positions.entry(&place.channel).or_insert_with(|| {
                let place = Place { thread: None, ..place.clone() };
                channels.push(GapChannel { place, threads: Vec::new() });
                channels.len() - 1
            });
            channels[position].threads.extend(place.thread.clone());
        }
        channels
    }

    async fn list_channels(&self, channels: &mut Vec<GapChannel>, _since: i64) -> Result<()> {
        let known: HashSet<_> = channels.iter().map(|it| it.place.channel.clone()).collect();
        for channel_type in CHANNEL_TYPES {
            match Channel::list(&self.intake.api, None, channel_type, wait::BACKGROUND).await {
                Ok(listed) => {
                    let new = listed.into_iter().filter(|it| !known.contains(&it.id));
                    let places = new.map(|it| self.intake.me.place(it.id.clone(), None, it.kind()));
                    channels.extend(places.map(|place| GapChannel { place, threads: Vec::new() }));
                }
                Err(error) if !error.is_transient() => {
                    warn!(channel_type, cause = %error, "Only known Slack channels are caught up on");
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    async fn read_channel(&self, channel: &GapChannel, since: i64) -> Result<()> {
        for Found { message, is_readable } in self.find(channel, since).await? {
            let written_at = milliseconds(message.id.as_str());
            let event = match is_readable {
                true if self.is_outdated_command(&message).await => continue,
                true => Event::Missed(message, written_at),
                false => Event::Unreadable(message),
            };
            if let Err(cause) = self.intake.store(event).await {
                warn!(%cause, "A missed Slack message was not stored");
            }
        }
        Ok(())
    }
}

impl MissedMessages<'_> {
    /// The messages in the channel and its threads, oldest first.
    async fn find(&self, channel: &GapChannel, since: i64) -> Result<Vec<Found>> {
        let (api, place) = (&self.intake.api, &channel.place);
        let mut threads: BTreeSet<_> = channel.threads.iter().map(ToString::to_string).collect();
        let mut found = Vec::new();
        // Slack lists top-level messages only, newest first. The last page read reaches back before
        // `since`, and shows which older threads have new replies.
        let mut roots =
            Listing::messages(api, &place.channel, None, wait::BACKGROUND).without_page_limit();
        while let Some(page) = roots.next(Message::parse).await? {
            let is_last = page.last().is_some_and(|it| milliseconds(it.ts.as_str()) < since);
            for root in page {
                let has_new_reply = match &root.latest_reply {
                    Some(latest) => milliseconds(latest) >= since,
                    None => root.reply_count.is_some_and(|count| count > 0),
                };
                match has_new_reply {
                    true => threads.insert(root.ts.to_string()),
                    false => threads.remove(root.ts.as_str()),
                };
                found.extend(self.missed(root, place, since));
            }
            if is_last {
                break;
            }
        }
        for root in &threads {
            let replies = self.find_in_thread(place, root, since).await;
            found.extend(none_if_code(&["thread_not_found"], replies)?.unwrap_or_default());
        }
        found.sort_by_key(|it| timestamp::parse(it.message.id.as_str()));
        found.dedup_by(|a, b| a.message.id == b.message.id);

        if place.kind == RoomKind::Group
            && found.iter().any(|it| it.message.addressing == Addressing::Bot)
        {
            // The kind is fetched again, since another organisation may have joined the channel.
            let kind = Channel::fetch(api, &place.channel, wait::BACKGROUND).await?.kind();
            found.iter_mut().for_each(|it| it.message.place.kind = kind);
        }
        Ok(found)
    }

    async fn find_in_thread(&self, place: &Place, root: &str, since: i64) -> Result<Vec<Found>> {
        let after = timestamp::format(Duration::from_millis(since.unsigned_abs()));
        let listing =
            Listing::messages(&self.intake.api, &place.channel, Some(root), wait::BACKGROUND);
        let mut listing = listing.with("oldest", after.as_str()).without_page_limit();
        let mut found = Vec::new();
        while let Some(page) = listing.next(Message::parse).await? {
            found.extend(page.into_iter().filter_map(|it| self.missed(it, place, since)));
        }
        Ok(found)
    }

    fn missed(&self, message: Message, place: &Place, since: i64) -> Option<Found> {
        let is_readable = message.is_readable();
        let me = &self.intake.me;
        let message =
            message.into_incoming(me.place(place.channel.clone(), None, place.kind), me)?;
        ((is_readable || message.addressing == Addressing::Bot)
            && milliseconds(message.id.as_str()) >= since)
            .then_some(Found { message, is_readable })
    }

    /// Whether it is a `!new` or `!stop` that is older than a message that the core has stored from
    /// its channel. It is then skipped, or it would act on that later conversation.
    async fn is_outdated_command(&self, missed: &Incoming) -> bool {
        let text = missed.markdown.trim();
        let command = text.trim_start_matches(['!', '！']).to_lowercase();
        if command.len() == text.len() || !matches!(command.as_str(), "new" | "stop") {
            return false;
        }
        let is_later = |bookmark: &Bookmark| {
            bookmark.place.channel == missed.place.channel
                && timestamp::parse(bookmark.last.as_str()) > timestamp::parse(missed.id.as_str())
        };
        self.intake.gateway.bookmarks().await.is_ok_and(|bookmarks| bookmarks.iter().any(is_later))
    }
}
