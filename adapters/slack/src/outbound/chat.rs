//! The `chat.*` calls that post, edit and delete one message.

use serde::Deserialize;
use slack_morphism::prelude::*;
use teamhand_kit::{ApiError, WaitPolicy};
use teamhand_protocol::{ChannelId, UserId};
use tracing::warn;

use super::{Target, message_part::MessagePart};
use crate::{
    api::{Api, Method, wait},
    config::Token,
};

/// Keeps Slack from making mentions out of bare names. The default differs from call to call.
const PARSE: &str = "none";

/// The timestamp, which proves a write. slack-morphism's ephemeral response would accept any 200.
#[derive(Deserialize)]
struct Response {
    #[serde(alias = "message_ts")]
    ts: SlackTs,
}

/// Posts a part, as bare text if Slack refuses its blocks.
pub async fn post(
    api: &Api,
    target: &Target,
    part: &MessagePart,
    label: SlackMessageMetadata,
    wait: WaitPolicy,
) -> Result<SlackTs, ApiError> {
    let post = |content: SlackMessageContent| {
        let content = content.with_metadata(label.clone());
        let request = SlackApiChatPostMessageRequest::new(target.channel.as_str().into(), content)
            .opt_thread_ts(target.thread.clone())
            .with_parse(PARSE.into())
            .with_unfurl_links(false)
            .with_unfurl_media(false);
        let rate_key = (Method::PostMessage, Some(target.channel.clone()));
        async move { api.post(rate_key, &request, wait).await }
    };
    let mut response: Result<Response, ApiError> = post(part.for_post()).await;
    if response
        .as_ref()
        .is_err_and(|error| error.has_code(&["invalid_blocks", "msg_blocks_too_long"]))
        && let Some(bare) = part.without_blocks()
    {
        warn!("Slack refused the formatting of an answer, so it goes out as bare text");
        response = post(bare).await;
    }
    Ok(response?.ts)
}

pub async fn post_ephemeral(
    api: &Api,
    target: &Target,
    reader: &UserId,
    part: &MessagePart,
    label: SlackMessageMetadata,
    wait: WaitPolicy,
) -> Result<(), ApiError> {
    let (channel, reader) = (target.channel.as_str().into(), reader.as_str().into());
    let content = part.for_post().with_metadata(label);
    let request = SlackApiChatPostEphemeralRequest::new(channel, reader, content)
        .opt_thread_ts(target.thread.clone())
        .with_parse(PARSE.into());
    api.post::<Response>(Method::PostEphemeral, &request, wait).await.map(drop)
}

/// Edits a message. Returns false if somebody has deleted it.
pub async fn update(
    api: &Api,
    channel: &ChannelId,
    ts: &SlackTs,
    part: &MessagePart,
) -> Result<bool, ApiError> {
    let request =
        SlackApiChatUpdateRequest::new(channel.as_str().into(), part.for_edit(), ts.clone())
            .with_parse(PARSE.into());
    was_found(api.post::<Response>(Method::Update, &request, wait::NORMAL).await)
}

pub async fn delete(
    api: &Api,
    channel: &ChannelId,
    ts: &SlackTs,
    wait: WaitPolicy,
) -> Result<(), ApiError> {
    let request = SlackApiChatDeleteRequest::new(channel.as_str().into(), ts.clone());
    let slack = api.session(Token::Bot).await?;
    was_found(api.call(Method::Delete, wait, || slack.chat_delete(&request)).await).map(drop)
}

fn was_found<T>(outcome: Result<T, ApiError>) -> Result<bool, ApiError> {
    match outcome {
        Ok(_) => Ok(true),
        Err(error) if error.has_code(&["message_not_found"]) => Ok(false),
        Err(error) => Err(error),
    }
}
