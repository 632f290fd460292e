//! Finds what was said to the bot while no socket was open. The core drops what it has seen.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    time::Duration,
};

use async_trait::async_trait;
use serde::Deserialize;
use slack_morphism::prelude::SlackResponseMetadata;
use teamhand_protocol::{
    Adapter, Addressing, Bookmark, ChannelId, GapChannel, HistorySource, Incoming, Place, Platform,
    RoomKind, SendError,
};
use tracing::warn;

use super::intake::Intake;
use crate::{
    SlackAdapter,
    api::{Fault, Method, Patience},
    inbound::{Event, Message},
    listing::{Listing, next_cursor},
    rooms::Room,
    timestamp::{self, milliseconds},
};

/// Each needs a scope of its own, so each is listed on its own.
const CHANNEL_TYPES: [&str; 4] = ["im", "mpim", "private_channel", "public_channel"];

pub struct History<'a> {
    pub slack: &'a SlackAdapter,
    pub intake: &'a Intake,
}

/// A message that addressed the bot.
struct Found {
    message: Incoming,
    is_readable: bool,
}

#[async_trait]
impl HistorySource for History<'_> {
    fn name(&self) -> &'static str {
        "Slack"
    }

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

    async fn list_channels(
        &self,
        mut channels: Vec<GapChannel>,
        _since: i64,
    ) -> Result<Vec<GapChannel>, SendError> {
        let known: HashSet<_> = channels.iter().map(|it| it.place.channel.clone()).collect();
        for channel_type in CHANNEL_TYPES {
            match self.own_channels(channel_type).await {
                Ok(places) => {
                    let new = places.into_iter().filter(|place| !known.contains(&place.channel));
                    channels.extend(new.map(|place| GapChannel { place, threads: Vec::new() }));
                }
                Err(fault) if fault.is_permanent() => {
                    let cause = SendError::from(fault);
                    warn!(channel_type, %cause, "Only known Slack channels are caught up on");
                }
                Err(fault) => return Err(fault.into()),
            }
        }
        Ok(channels)
    }

    async fn read_channel(&self, channel: &GapChannel, since: i64) -> Result<(), SendError> {
        for Found { message, is_readable } in self.find(channel, since).await? {
            let written_at = milliseconds(message.id.as_str());
            let event = match is_readable {
                true if self.is_overtaken(&message).await => continue,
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

impl History<'_> {
    /// The conversations of one type that the bot is in.
    async fn own_channels(&self, channel_type: &str) -> Result<Vec<Place>, Fault> {
        #[derive(Deserialize)]
        struct Page {
            channels: Vec<Listed>,
            response_metadata: Option<SlackResponseMetadata>,
        }
        #[derive(Deserialize)]
        struct Listed {
            id: ChannelId,
            is_im: Option<bool>,
            is_ext_shared: Option<bool>,
        }
        let Intake { api, me, .. } = self.intake;
        let (mut places, mut cursor) = (Vec::new(), None);
        loop {
            let query = [
                ("types", Some(channel_type)),
                ("exclude_archived", Some("true")),
                ("limit", Some("200")),
                ("cursor", cursor.as_deref()),
            ];
            let page: Page = api.get(Method::OwnConversations, &query, Patience::SPARE).await?;
            places.extend(page.channels.into_iter().map(|listed| Place {
                platform: Platform::Slack,
                workspace: me.team.clone(),
                channel: listed.id,
                thread: None,
                kind: match (listed.is_ext_shared, listed.is_im) {
                    (Some(true), _) => RoomKind::Shared,
                    (_, Some(true)) => RoomKind::Direct,
                    _ => RoomKind::Group,
                },
            }));
            cursor = next_cursor(page.response_metadata);
            if cursor.is_none() {
                return Ok(places);
            }
        }
    }

    /// Oldest first.
    async fn find(&self, channel: &GapChannel, since: i64) -> Result<Vec<Found>, Fault> {
        let (api, place) = (&self.intake.api, &channel.place);
        let mut threads: BTreeSet<_> = channel.threads.iter().map(ToString::to_string).collect();
        let mut found = Vec::new();
        // It lists the newest first, and no replies. The last page reaches back before the gap, and
        // shows which older threads were written in.
        let mut roots =
            Listing::of(api, &place.channel, None, Patience::SPARE).without_page_limit();
        while let Some(page) = roots.next().await? {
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
                found.extend(self.addressed(root, place, since));
            }
            if is_last {
                break;
            }
        }
        for root in &threads {
            match self.find_in_thread(place, root, since).await {
                Err(fault) if fault.is(&["thread_not_found"]) => {}
                replies => found.extend(replies?),
            }
        }
        found.sort_by_key(|it| timestamp::time(it.message.id.as_str()));
        found.dedup_by(|a, b| a.message.id == b.message.id);

        if place.kind == RoomKind::Group && !found.is_empty() {
            // It may have been shared with another organisation meanwhile.
            let kind = Room::ask(api, &place.channel, Patience::SPARE).await?.kind();
            found.iter_mut().for_each(|it| it.message.place.kind = kind);
        }
        Ok(found)
    }

    async fn find_in_thread(
        &self,
        place: &Place,
        root: &str,
        since: i64,
    ) -> Result<Vec<Found>, Fault> {
        let after = timestamp::write(Duration::from_millis(since.unsigned_abs()));
        let listing = Listing::of(&self.intake.api, &place.channel, Some(root), Patience::SPARE);
        let mut listing = listing.between(Some(&after), None).without_page_limit();
        let mut found = Vec::new();
        while let Some(page) = listing.next().await? {
            found.extend(page.into_iter().filter_map(|it| self.addressed(it, place, since)));
        }
        Ok(found)
    }

    fn addressed(&self, message: Message, place: &Place, since: i64) -> Option<Found> {
        let is_readable = message.is_readable();
        let message = message.into_incoming(place.channel.clone(), place.kind, &self.intake.me)?;
        (message.addressing == Addressing::Bot && milliseconds(message.id.as_str()) >= since)
            .then_some(Found { message, is_readable })
    }

    /// A missed `!new` or `!stop` was not meant for what has been said there since.
    async fn is_overtaken(&self, missed: &Incoming) -> bool {
        let text = missed.markdown.trim();
        let command = text.trim_start_matches(['!', '！']).to_lowercase();
        if command.len() == text.len() || !matches!(command.as_str(), "new" | "stop") {
            return false;
        }
        let is_later = |bookmark: &Bookmark| {
            bookmark.place.channel == missed.place.channel
                && timestamp::time(bookmark.last.as_str()) > timestamp::time(missed.id.as_str())
        };
        self.intake.gateway.bookmarks().await.is_ok_and(|bookmarks| bookmarks.iter().any(is_later))
    }
}
