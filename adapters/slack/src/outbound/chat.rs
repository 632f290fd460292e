//! Calls Slack to post, edit or delete a message. An ephemeral one is seen by a single reader, and
//! each part of it that is posted is recorded in the delivery's checkpoint, for a retry.

use serde::Deserialize;
use slack_morphism::prelude::*;
use teamhand_kit::{Result, WaitPolicy, none_if_code};
use teamhand_protocol::{Delivery, UserId};
use tracing::warn;

use super::{Attempt, SavedProgress, Target, message_part::MessagePart, read_back::label};
use crate::api::{Api, Method, wait};

/// Keeps Slack from making mentions out of bare names. The default differs from call to call.
const PARSE: &str = "none";
const BLOCKS_REFUSED: [&str; 2] = ["invalid_blocks", "msg_blocks_too_long"];

/// The timestamp, which proves a write. slack-morphism's ephemeral response would accept any 200.
#[derive(Deserialize)]
struct Response {
    #[serde(alias = "message_ts")]
    ts: SlackTs,
}

impl Attempt<'_> {
    /// Posts a part, as bare text if Slack refuses its blocks.
    pub async fn post_part(&self, target: &Target, index: usize) -> Result<SlackTs> {
        let post = |content: SlackMessageContent| {
            let content = content.with_metadata(label(&self.delivery.key, index));
            let request =
                SlackApiChatPostMessageRequest::new(target.channel.as_str().into(), content)
                    .opt_thread_ts(target.thread.clone())
                    .with_parse(PARSE.into())
                    .with_unfurl_links(false)
                    .with_unfurl_media(false);
            let rate_key = (Method::POST_MESSAGE, Some(target.channel.clone()));
            async move { self.api.post::<Response>(rate_key, &request, wait_for(index)).await }
        };
        let mut response = post(self.parts[index].for_post()).await;
        if response.as_ref().is_err_and(|it| it.has_code(&BLOCKS_REFUSED))
            && let Some(bare) = self.parts[index].without_blocks()
        {
            warn!("Slack refused the formatting of an answer, so it goes out as bare text");
            response = post(bare).await;
        }
        Ok(response?.ts)
    }

    /// Posts the parts for one reader. None can be read back, so an unconfirmed one is resent once.
    pub async fn post_ephemeral(&self, target: Target, reader: &UserId) -> Result<()> {
        let Delivery { key, checkpoint, .. } = self.delivery;
        for (index, part) in self.parts.iter().enumerate().skip(self.progress().ephemeral_parts) {
            let (channel, reader) = (target.channel.as_str().into(), reader.as_str().into());
            let content = part.for_post().with_metadata(label(key, index));
            let request = SlackApiChatPostEphemeralRequest::new(channel, reader, content)
                .opt_thread_ts(target.thread.clone())
                .with_parse(PARSE.into());
            let post = self.api.post::<Response>(Method::POST_EPHEMERAL, &request, wait_for(index));
            checkpoint.post_at_most_twice(post).await?;
            checkpoint.update(|progress: &mut SavedProgress| progress.ephemeral_parts = index + 1);
        }
        Ok(())
    }
}

fn wait_for(index: usize) -> WaitPolicy {
    if index == 0 { wait::NORMAL } else { wait::LONG }
}

impl Target {
    /// Edits a message. Returns false if somebody has deleted it.
    pub async fn update(&self, api: &Api, ts: &SlackTs, part: &MessagePart) -> Result<bool> {
        let channel = self.channel.as_str().into();
        let request = SlackApiChatUpdateRequest::new(channel, part.for_edit(), ts.clone());
        let request = request.with_parse(PARSE.into());
        let updated = api.post::<Response>(Method::UPDATE, &request, wait::NORMAL).await;
        Ok(none_if_code(&["message_not_found"], updated)?.is_some())
    }

    pub async fn delete(&self, api: &Api, ts: &SlackTs, wait: WaitPolicy) -> Result<()> {
        let request = SlackApiChatDeleteRequest::new(self.channel.as_str().into(), ts.clone());
        let slack = api.session().await?;
        let deleted = api.call(Method::DELETE, wait, || slack.chat_delete(&request)).await;
        none_if_code(&["message_not_found"], deleted).map(drop)
    }
}
