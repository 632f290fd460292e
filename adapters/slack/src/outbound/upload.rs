//! Sends a file in Slack's three steps. Nobody sees it before the last, so only that can be in doubt.

use std::time::Duration;

use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;
use teamhand_protocol::{Delivery, File, SendError};
use tracing::warn;
use url::Url;

use super::{Progress, Target, message_part::literal};
use crate::{
    SlackAdapter,
    api::{Api, Fault, Method, Patience},
};

/// Slack shows a file only once it has looked through it, a moment after the last step.
const TIME_TO_APPEAR: Duration = Duration::from_secs(3);

#[derive(Deserialize)]
struct Slot {
    upload_url: Url,
    file_id: String,
}

pub async fn send(
    slack: &SlackAdapter,
    delivery: &Delivery,
    target: &Target,
    file: &File,
) -> Result<(), Fault> {
    // A file takes no metadata, so the label is the id of its caption.
    let label = format!("teamhand-{}", delivery.key);
    let (api, checkpoint) = (&slack.api, &delivery.checkpoint);
    if delivery.in_doubt {
        match has_arrived(slack, target, &label).await {
            Ok(true) => return Ok(()),
            Ok(false) => checkpoint.confirm(),
            Err(fault) if fault.is_permanent() => warn!(
                cause = %SendError::from(fault),
                "Cannot tell whether a file reached Slack, so it may be sent again"
            ),
            Err(fault) => return Err(fault),
        }
    }
    let file_id = match checkpoint.load::<Progress>().file_id.filter(|_| !delivery.in_doubt) {
        Some(uploaded) => uploaded,
        None => upload(api, file).await?,
    };
    checkpoint.update(|progress: &mut Progress| progress.file_id = Some(file_id.clone()));

    let name = json!({"type": "rich_text_section", "elements": [literal(&file.name, None)]});
    let caption = json!([{"type": "rich_text", "block_id": label, "elements": [name]}]);
    let mut request = json!({
        "files": [{"id": file_id, "title": file.name}],
        "channel_id": target.channel,
        "blocks": caption.to_string(),
    });
    if let Some(root) = &target.thread {
        request["thread_ts"] = json!(root);
    }
    let share = api.post::<IgnoredAny>(Method::CompleteUpload, None, &request, Patience::MIDWAY);
    checkpoint.post_at_most_twice(share).await.map(drop)
}

/// Returns the file's id.
async fn upload(api: &Api, file: &File) -> Result<String, Fault> {
    let length = file.bytes.len().to_string();
    let query = [("filename", Some(file.name.as_str())), ("length", Some(length.as_str()))];
    let slot: Slot = api.get(Method::UploadUrl, &query, Patience::USUAL).await?;
    api.upload(slot.upload_url, file.bytes.clone()).await?;
    Ok(slot.file_id)
}

async fn has_arrived(slack: &SlackAdapter, target: &Target, label: &str) -> Result<bool, Fault> {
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
