//! What was said in a thread.

use serenity::{
    all::{ChannelId, MessageId},
    http::Route,
};
use teamhand_protocol::{self as protocol, History, Place};

use crate::{
    Discord,
    api::{Fault, found},
    ids::{self, Site},
    inbound::past,
    models::Message,
};

impl Discord {
    pub async fn history(
        &self,
        place: &Place,
        after: Option<&protocol::MessageId>,
        before: &protocol::MessageId,
    ) -> Result<History, Fault> {
        let site = Site::of(place)?;
        let before: MessageId = ids::parse(before.as_str())?;
        let Some(thread) = site.thread.filter(|thread| ids::root_of(*thread) < before) else {
            return Ok(History::default());
        };
        let (me, root_id) = (self.me().await?, ids::root_of(thread));
        let wants_root = after.is_none() && !site.is_private_thread;
        let after = after.map_or(Ok(root_id), |after| ids::parse(after.as_str()))?;

        let listing = self.api.get(Route::ChannelMessages { channel_id: thread });
        let listing = listing.query("before", before.get()).query("limit", History::MOST as u64);
        let mut replies: Vec<Message> = found(listing.read().await)?.unwrap_or_default();
        replies.retain(|reply| reply.is_written() && reply.id > after);
        replies.sort_by_key(|reply| reply.id);

        let mut root = None;
        // The first message of a forum post is inside its thread.
        for channel in [site.channel, thread] {
            if wants_root && root.is_none() {
                root = found(self.message(channel, root_id).await)?;
            }
        }
        Ok(History {
            root: root.filter(Message::is_written).map(|root| past(&root, me)),
            replies: replies.iter().map(|reply| past(reply, me)).collect(),
        })
    }

    pub async fn message(
        &self,
        channel_id: ChannelId,
        message_id: MessageId,
    ) -> Result<Message, Fault> {
        self.api.get(Route::ChannelMessage { channel_id, message_id }).read().await
    }
}
