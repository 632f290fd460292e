//! What a channel is and who can read it. Nothing is kept, since either can change at any time.

use serde::Deserialize;
use serde_json::json;
use slack_morphism::prelude::SlackResponseMetadata;
use teamhand_protocol::{ChannelId, RoomKind, Standing, UserId};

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

#[derive(Deserialize)]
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
    let (api, me) = (&slack.api, slack.identity().await?);
    // Guests see only the channels they are in, and colleagues on Grid only their own workspaces.
    if me.enterprise.is_none()
        && Room::ask(api, channel, Patience::BRIEF).await?.is_public()
        && slack.directory.profile(api, me, user, Patience::BRIEF).await?.standing
            == Standing::Member
    {
        return Ok(true);
    }
    is_member(api, user, channel).await
}

async fn is_member(api: &Api, user: &UserId, channel: &ChannelId) -> Result<bool, Fault> {
    #[derive(Deserialize)]
    struct Page {
        members: Vec<UserId>,
        response_metadata: Option<SlackResponseMetadata>,
    }
    let mut cursor = None;
    for _ in 0..MOST_MEMBER_PAGES {
        let query = [
            ("channel", Some(channel.as_str())),
            ("cursor", cursor.as_deref()),
            ("limit", Some("500")),
        ];
        let page: Page = api.get(Method::Members, &query, Patience::BRIEF).await?;
        if page.members.contains(user) {
            return Ok(true);
        }
        cursor = next_cursor(page.response_metadata);
        if cursor.is_none() {
            break;
        }
    }
    Ok(false)
}
