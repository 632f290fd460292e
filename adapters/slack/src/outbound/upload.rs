//! Sends a file to Slack: gets an upload URL, uploads the bytes, and shares the file. Only the last
//! step is visible, so after an unconfirmed attempt it first searches the chat for the file.

use std::time::Duration;

use serde::de::IgnoredAny;
use serde_json::json;
use slack_morphism::prelude::SlackApiFilesGetUploadUrlExternalRequest;
use teamhand_kit::ApiError;
use teamhand_protocol::{Delivery, File};
use tracing::warn;

use super::{SavedProgress, Target, message_part::literal};
use crate::{
    SlackAdapter,
    api::{Api, Method, wait},
    config::Token,
};

/// Slack shows a file only once it has scanned it, a moment after the last step.
const TIME_TO_APPEAR: Duration = Duration::from_secs(3);

pub async fn send(
    slack: &SlackAdapter,
    delivery: &Delivery,
    target: &Target,
    file: &File,
) -> Result<(), ApiError> {
    // A file takes no metadata, so the label is the id of its caption.
    let label = format!("teamhand-{}", delivery.key);
    let (api, checkpoint) = (&slack.api, &delivery.checkpoint);
    if delivery.in_doubt {
        match is_in_slack(slack, target, &label).await {
            Ok(true) => return Ok(()),
            Ok(false) => checkpoint.confirm(),
            Err(error) if !error.is_transient() => warn!(
                cause = %error,
                "Cannot tell whether a file reached Slack, so it may be sent again"
            ),
            Err(error) => return Err(error),
        }
    }
    let file_id = match checkpoint.load::<SavedProgress>().file_id.filter(|_| !delivery.in_doubt) {
        Some(uploaded) => uploaded,
        None => upload(api, file).await?,
    };
    checkpoint.update(|progress: &mut SavedProgress| progress.file_id = Some(file_id.clone()));

    let name = json!({"type": "rich_text_section", "elements": [literal(&file.name, None)]});
    let caption = json!([{"type": "rich_text", "block_id": label, "elements": [name]}]);
    // slack-morphism's request sends `blocks` as an array, and Slack documents a string.
    let mut request = json!({
        "files": [{"id": file_id, "title": file.name}],
        "channel_id": target.channel,
        "blocks": caption.to_string(),
    });
    if let Some(root) = &target.thread {
        request["thread_ts"] = json!(root);
    }
    let share = api.post::<IgnoredAny>(Method::CompleteUpload, &request, wait::LONG);
    checkpoint.post_at_most_twice(share).await.map(drop)
}

/// Gets an upload URL and sends the bytes there. Returns the file's id.
async fn upload(api: &Api, file: &File) -> Result<String, ApiError> {
    let slack = api.session(Token::Bot).await?;
    let request =
        SlackApiFilesGetUploadUrlExternalRequest::new(file.name.clone(), file.bytes.len());
    let slot = api
        .call(Method::UploadUrl, wait::NORMAL, || slack.get_upload_url_external(&request))
        .await?;
    api.upload(slot.upload_url.0, file.bytes.clone()).await?;
    Ok(slot.file_id.0)
}

async fn is_in_slack(slack: &SlackAdapter, target: &Target, label: &str) -> Result<bool, ApiError> {
    let me = slack.identity().await?;
    for pause in [Duration::ZERO, TIME_TO_APPEAR] {
        tokio::time::sleep(pause).await;
        let mut listing = target.listing(&slack.api);
        while let Some(page) = listing.next().await? {
            if page.iter().any(|message| message.is_own(me) && message.has_block(label)) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
