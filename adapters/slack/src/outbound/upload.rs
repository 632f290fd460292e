//! Sends a file to Slack: gets an upload URL, uploads the bytes, and shares the file. Only the last
//! step is visible, so after an unconfirmed attempt it first searches the chat for the file.

use std::time::Duration;

use serde::de::IgnoredAny;
use serde_json::json;
use slack_morphism::prelude::SlackApiFilesGetUploadUrlExternalRequest;
use teamhand_kit::Result;
use teamhand_protocol::{Delivery, File};

use super::{Attempt, SavedProgress, Target, message_part::literal, read_back::unless_transient};
use crate::{
    api::{Api, Method, wait},
    inbound::Message,
};

/// Slack shows a file only once it has scanned it, a moment after the last step.
const TIME_TO_APPEAR: Duration = Duration::from_secs(3);

impl Attempt<'_> {
    pub async fn post_file(&self, target: &Target, file: &File) -> Result<()> {
        let (api, Delivery { key, in_doubt, checkpoint, .. }) = (self.api, self.delivery);
        // A file takes no metadata, so the label is the id of its caption.
        let label = format!("teamhand-{key}");
        if *in_doubt {
            match is_in_slack(api, target, &label).await {
                Ok(true) => return Ok(()),
                Ok(false) => checkpoint.confirm(),
                Err(error) => unless_transient(error, "file")?,
            }
        }
        let file_id = match self.progress().file_id.filter(|_| !in_doubt) {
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
        let share = api.post::<IgnoredAny>(Method::COMPLETE_UPLOAD, &request, wait::LONG);
        checkpoint.post_at_most_twice(share).await.map(drop)
    }
}

/// Gets an upload URL and sends the bytes there. Returns the file's id.
async fn upload(api: &Api, file: &File) -> Result<String> {
    let request =
        SlackApiFilesGetUploadUrlExternalRequest::new(file.name.clone(), file.bytes.len());
    let slack = api.session().await?;
    let ask = || slack.get_upload_url_external(&request);
    let slot = api.call(Method::UPLOAD_URL, wait::NORMAL, ask).await?;
    api.upload(slot.upload_url.0, file.bytes.clone()).await?;
    Ok(slot.file_id.0)
}

async fn is_in_slack(api: &Api, target: &Target, label: &str) -> Result<bool> {
    let me = api.identity().await?;
    for pause in [Duration::ZERO, TIME_TO_APPEAR] {
        tokio::time::sleep(pause).await;
        let mut listing = target.listing(api);
        while let Some(page) = listing.next(Message::parse).await? {
            if page.iter().any(|message| message.is_own(me) && message.has_block(label)) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
