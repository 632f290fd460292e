//! What a channel is and who can read it. Either can change at any time, so answers are cached only
//! for schedules and webhooks, which ask in bursts, and only for a minute.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;
use slack_morphism::prelude::SlackResponseMetadata;
use teamhand_protocol::{ChannelId, RoomKind, Standing, UserId, cache::Cache};

use crate::{
    SlackAdapter,
    api::{Api, Fault, Method, Patience},
    listing::next_cursor,
};

const MOST_MEMBER_PAGES: usize = 10;

#[derive(Deserialize)]
struct Answer<T> {
    channel: T,
}

#[derive(Default)]
pub struct RoomCache {
    rooms: Cache<ChannelId, Room, 60>,
    members: Arc<Cache<ChannelId, Arc<[UserId]>, 60>>,
}

#[derive(Clone, Deserialize)]
pub struct Room {
    is_channel: Option<bool>,
    is_private: Option<bool>,
    is_ext_shared: Option<bool>,
    is_member: Option<bool>,
}

impl Room {
    pub async fn ask(api: &Api, channel: &ChannelId, patience: Patience) -> Result<Self, Fault> {
        let query = [("channel", Some(channel.as_str()))];
        Ok(api.get::<Answer<Self>>(Method::ConversationInfo, &query, patience).await?.channel)
    }

    /// Of a room that is no DM.
    pub fn kind(&self) -> RoomKind {
        if self.is_ext_shared == Some(true) { RoomKind::Shared } else { RoomKind::Group }
    }

    pub fn has_the_bot(&self) -> bool {
        self.is_member != Some(false)
    }

    fn is_public(&self) -> bool {
        self.is_channel == Some(true) && self.is_private == Some(false)
    }
}

pub async fn open_dm(api: &Api, user: &UserId, patience: Patience) -> Result<ChannelId, Fault> {
    #[derive(Deserialize)]
    struct Opened {
        id: ChannelId,
    }
    // slack-morphism's request sends `users` as an array, and Slack documents a string.
    let request = json!({"users": user});
    let opened: Answer<Opened> =
        api.post(Method::OpenConversation, None, &request, patience).await?;
    Ok(opened.channel.id)
}

pub async fn can_read(
    slack: &SlackAdapter,
    user: &UserId,
    channel: &ChannelId,
) -> Result<bool, Fault> {
    let (api, patience) = (&slack.api, Patience::BRIEF);
    let room = Room::ask(api, channel, patience).await?;
    Ok(reads_without_joining(slack, user, &room, patience).await?
        || members(api, channel, Some(user), patience).await?.contains(user))
}

/// The channel's kind, or None if the user cannot read it. It spends only spare rate limit.
pub async fn survey(
    slack: &SlackAdapter,
    user: &UserId,
    channel: &ChannelId,
) -> Result<Option<RoomKind>, Fault> {
    let (api, cache, patience) = (&slack.api, &slack.room_cache, Patience::SPARE_NOW);
    let room = cache.rooms.get_or_fetch(channel.clone(), Room::ask(api, channel, patience)).await?;
    let reads = reads_without_joining(slack, user, &room, patience).await?
        || cached_members(slack, channel, patience).await?.contains(user);
    Ok(reads.then(|| room.kind()))
}

/// A long list takes more time than a caller waits, so a task of its own finishes it for the next.
async fn cached_members(
    slack: &SlackAdapter,
    channel: &ChannelId,
    patience: Patience,
) -> Result<Arc<[UserId]>, Fault> {
    let (api, cache, channel) =
        (slack.api.clone(), slack.room_cache.members.clone(), channel.clone());
    let listing = tokio::spawn(async move {
        let fetch = async {
            // The entry's minute began with the first page, and may be over by the last.
            let listed = members(&api, &channel, None, patience).await;
            listed.inspect(|members| cache.put(channel.clone(), members.clone()))
        };
        cache.get_or_fetch(channel.clone(), fetch).await
    });
    listing
        .await
        .map_err(|_| Fault::Unanswered("listing a channel's members was cut off".into()))?
}

/// Guests see only the channels they are in, and colleagues on Grid only their own workspaces.
async fn reads_without_joining(
    slack: &SlackAdapter,
    user: &UserId,
    room: &Room,
    patience: Patience,
) -> Result<bool, Fault> {
    let me = slack.identity().await?;
    Ok(me.enterprise.is_none()
        && room.is_public()
        && slack.directory.profile(&slack.api, me, user, patience).await?.standing
            == Standing::Member)
}

/// The channel's members, up to the page that has `wanted`.
async fn members(
    api: &Api,
    channel: &ChannelId,
    wanted: Option<&UserId>,
    mut patience: Patience,
) -> Result<Arc<[UserId]>, Fault> {
    #[derive(Deserialize)]
    struct Page {
        members: Vec<UserId>,
        response_metadata: Option<SlackResponseMetadata>,
    }
    let (mut members, mut cursor) = (Vec::new(), None);
    for _ in 0..MOST_MEMBER_PAGES {
        let query = [
            ("channel", Some(channel.as_str())),
            ("cursor", cursor.as_deref()),
            ("limit", Some("500")),
        ];
        let page: Page = api.get(Method::Members, &query, patience).await?;
        let is_found = wanted.is_some_and(|user| page.members.contains(user));
        members.extend(page.members);
        cursor = next_cursor(page.response_metadata);
        if is_found || cursor.is_none() {
            break;
        }
        // A list that was begun is finished, or retries could spend the budget on first pages for ever.
        patience = Patience::BRIEF;
    }
    Ok(members.into())
}
