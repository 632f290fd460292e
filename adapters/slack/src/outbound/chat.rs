//! The single calls that a delivery is made of.

use serde::Deserialize;
use slack_morphism::prelude::*;
use teamhand_protocol::{ChannelId, UserId};
use tracing::warn;

use super::{Target, message_part::Page};
use crate::api::{Api, Fault, Method, Patience};

/// Keeps Slack from making mentions out of bare names. The default differs from call to call.
const PARSE: &str = "none";

#[derive(Deserialize)]
struct Written {
    #[serde(alias = "message_ts")]
    ts: SlackTs,
}

pub async fn post(
    api: &Api,
    target: &Target,
    page: &Page,
    label: SlackMessageMetadata,
    patience: Patience,
) -> Result<SlackTs, Fault> {
    let post = |content: SlackMessageContent| {
        let content = content.with_metadata(label.clone());
        let request = SlackApiChatPostMessageRequest::new(target.channel.as_str().into(), content)
            .opt_thread_ts(target.thread.clone())
            .with_parse(PARSE.into())
            .with_unfurl_links(false)
            .with_unfurl_media(false);
        async move { api.post(Method::PostMessage, Some(&target.channel), &request, patience).await }
    };
    let mut written: Result<Written, Fault> = post(page.for_post()).await;
    if written.as_ref().is_err_and(|fault| fault.is(&["invalid_blocks", "msg_blocks_too_long"]))
        && let Some(bare) = page.without_blocks()
    {
        warn!("Slack refused the formatting of an answer, so it goes out as bare text");
        written = post(bare).await;
    }
    Ok(written?.ts)
}

pub async fn post_ephemeral(
    api: &Api,
    target: &Target,
    reader: &UserId,
    page: &Page,
    label: SlackMessageMetadata,
    patience: Patience,
) -> Result<(), Fault> {
    let (channel, reader) = (target.channel.as_str().into(), reader.as_str().into());
    let content = page.for_post().with_metadata(label);
    let request = SlackApiChatPostEphemeralRequest::new(channel, reader, content)
        .opt_thread_ts(target.thread.clone())
        .with_parse(PARSE.into());
    api.post::<Written>(Method::PostEphemeral, None, &request, patience).await.map(drop)
}

/// Returns false if somebody has deleted the message.
pub async fn update(
    api: &Api,
    channel: &ChannelId,
    ts: &SlackTs,
    page: &Page,
) -> Result<bool, Fault> {
    let request =
        SlackApiChatUpdateRequest::new(channel.as_str().into(), page.for_edit(), ts.clone())
            .with_parse(PARSE.into());
    was_there(api.post(Method::Update, None, &request, Patience::USUAL).await)
}

pub async fn delete(
    api: &Api,
    channel: &ChannelId,
    ts: &SlackTs,
    patience: Patience,
) -> Result<(), Fault> {
    let request = SlackApiChatDeleteRequest::new(channel.as_str().into(), ts.clone());
    was_there(api.post(Method::Delete, None, &request, patience).await).map(drop)
}

fn was_there(outcome: Result<Written, Fault>) -> Result<bool, Fault> {
    match outcome {
        Ok(_) => Ok(true),
        Err(fault) if fault.is(&["message_not_found"]) => Ok(false),
        Err(fault) => Err(fault),
    }
}
