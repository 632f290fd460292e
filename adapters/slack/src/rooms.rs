//! Asks Slack whether a channel is a DM, internal or shared with another organisation, and who can
//! read it. It also opens DMs. Access can change at any time, so results are cached only for
//! schedules and webhooks, which ask in bursts, and only for a minute.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;
use slack_morphism::prelude::SlackApiConversationsMembersRequest;
use teamhand_kit::{ApiError, Cache, Result, WaitPolicy};
use teamhand_protocol::{ChannelId, Membership, RoomKind, UserId};

use crate::{
    SlackAdapter,
    api::{Api, Method, wait},
    directory,
};

const MAX_MEMBER_PAGES: usize = 10;

#[derive(Default)]
pub struct RoomCache {
    channels: Cache<ChannelId, Channel, 60>,
    members: Arc<Cache<ChannelId, Arc<[UserId]>, 60>>,
}

/// A Slack conversation. slack-morphism's model lacks `is_ext_shared`.
#[derive(Clone, Deserialize)]
pub struct Channel {
    pub id: ChannelId,
    is_im: Option<bool>,
    is_channel: Option<bool>,
    is_private: Option<bool>,
    is_ext_shared: Option<bool>,
    is_member: Option<bool>,
}

#[derive(Deserialize)]
struct Response {
    channel: Channel,
}

impl Channel {
    pub async fn fetch(api: &Api, id: &ChannelId, wait: WaitPolicy) -> Result<Self> {
        let query = [("channel", Some(id.as_str()))];
        Ok(api.get::<Response>(Method::CONVERSATION_INFO, &query, wait).await?.channel)
    }

    pub fn kind(&self) -> RoomKind {
        match (self.is_ext_shared, self.is_im) {
            (Some(true), _) => RoomKind::Shared,
            (_, Some(true)) => RoomKind::Direct,
            _ => RoomKind::Group,
        }
    }

    pub fn has_the_bot(&self) -> bool {
        self.is_member != Some(false)
    }

    fn is_public(&self) -> bool {
        self.is_channel == Some(true) && self.is_private == Some(false)
    }
}

pub async fn open_dm(api: &Api, user: &UserId, wait: WaitPolicy) -> Result<ChannelId> {
    // slack-morphism's request sends `users` as an array, and Slack documents a string.
    let request = json!({"users": user});
    Ok(api.post::<Response>(Method::OPEN_CONVERSATION, &request, wait).await?.channel.id)
}

/// Asks Slack, and not the cache, whether the user can read the channel.
pub async fn can_read(slack: &SlackAdapter, user: &UserId, id: &ChannelId) -> Result<bool> {
    let channel = Channel::fetch(&slack.api, id, wait::BRIEF).await?;
    Ok(reads_without_joining(slack, user, &channel, wait::BRIEF).await?
        || members(&slack.api, id, Some(user), wait::BRIEF).await?.contains(user))
}

/// The channel's kind, or None if the user cannot read it. It spends only spare rate limit.
pub async fn cached_access(
    slack: &SlackAdapter,
    user: &UserId,
    id: &ChannelId,
) -> Result<Option<RoomKind>> {
    let fetch = Channel::fetch(&slack.api, id, wait::IF_SPARE);
    let channel = slack.room_cache.channels.get_or_fetch(id.clone(), fetch).await?;
    let reads = reads_without_joining(slack, user, &channel, wait::IF_SPARE).await?
        || cached_members(slack, id.clone()).await?.contains(user);
    Ok(reads.then(|| channel.kind()))
}

/// Lists the members in a task of its own, which finishes a long list for the next caller.
async fn cached_members(slack: &SlackAdapter, id: ChannelId) -> Result<Arc<[UserId]>> {
    let (api, cache) = (slack.api.clone(), slack.room_cache.members.clone());
    let task = tokio::spawn(async move {
        let fetch = async {
            // The list is cached anew, since the entry made for the first page may have expired.
            let listed = members(&api, &id, None, wait::IF_SPARE).await;
            listed.inspect(|members| cache.insert(id.clone(), members.clone()))
        };
        cache.get_or_fetch(id.clone(), fetch).await
    });
    task.await.map_err(|_| ApiError::Transient("listing a channel's members was cut off".into()))?
}

/// Whether the channel is public and the user a full member. Guests see only the channels that they
/// are in, and colleagues on Enterprise Grid only their own workspaces.
async fn reads_without_joining(
    slack: &SlackAdapter,
    user: &UserId,
    channel: &Channel,
    wait: WaitPolicy,
) -> Result<bool> {
    Ok(slack.api.identity().await?.enterprise.is_none()
        && channel.is_public()
        && directory::profile(slack, user, wait).await?.membership == Membership::Member)
}

/// The channel's members, up to the page that has `wanted`.
async fn members(
    api: &Api,
    id: &ChannelId,
    wanted: Option<&UserId>,
    mut wait: WaitPolicy,
) -> Result<Arc<[UserId]>> {
    let (slack, mut members) = (api.session().await?, Vec::new());
    let mut request =
        SlackApiConversationsMembersRequest::new().with_channel(id.as_str().into()).with_limit(500);
    for _ in 0..MAX_MEMBER_PAGES {
        let page =
            api.call(Method::MEMBERS, wait, || slack.conversations_members(&request)).await?;
        members.extend(page.members.into_iter().map(|user| UserId::new(user.0)));
        request.cursor = page.response_metadata.and_then(|it| it.next_cursor);
        if request.cursor.is_none() || wanted.is_some_and(|user| members.contains(user)) {
            break;
        }
        // Later pages may wait, or retries could spend the rate limit on first pages for ever.
        wait = wait::BRIEF;
    }
    Ok(members.into())
}
