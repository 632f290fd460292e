//! Files that people attach.

use reqwest::{Response, StatusCode};
use serde::{Deserialize, Serialize};
use serenity::all::{AttachmentId, ChannelId, MessageId};
use teamhand_protocol::{Attachment, Cause, DownloadError, SendError, add_chunk};

use crate::{
    Discord,
    api::{FILE_TIMEOUT, Fault},
    models::{self, Message},
};

/// What every server takes, boosted or not.
pub const LARGEST_UPLOAD: usize = 10 * 1024 * 1024;

/// The address is signed and expires, so the message is named too.
#[derive(Serialize, Deserialize)]
struct Handle {
    channel: ChannelId,
    message: MessageId,
    id: AttachmentId,
    url: String,
}

/// The message's own files, and those of what it forwards.
fn attachments(message: &Message) -> impl Iterator<Item = &models::Attachment> {
    let forwarded = message.message_snapshots.iter().flat_map(|copy| &copy.message.attachments);
    message.attachments.iter().chain(forwarded)
}

pub fn files(message: &Message) -> Vec<Attachment> {
    let file = |file: &models::Attachment| {
        let (channel, url) = (message.channel_id, file.url.clone());
        let handle = Handle { channel, message: message.id, id: file.id, url };
        let handle = serde_json::to_string(&handle).unwrap_or_default();
        Attachment { name: file.filename.clone(), size: file.size, handle }
    };
    attachments(message).map(file).collect()
}

impl Discord {
    pub async fn download(
        &self,
        file: &Attachment,
        most_bytes: usize,
    ) -> Result<Vec<u8>, DownloadError> {
        let failed = |fault: Fault| DownloadError::Failed(SendError::from(fault).into());
        let mut response = self.open_file(&file.handle).await.map_err(failed)?;
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| failed(error.into()))? {
            add_chunk(&mut bytes, &chunk, most_bytes)?;
        }
        Ok(bytes)
    }

    async fn open_file(&self, handle: &str) -> Result<Response, Fault> {
        let handle: Handle = serde_json::from_str(handle).map_err(|_| {
            Fault::Invalid(Cause::Other, "the file did not come from Discord".into())
        })?;
        let mut response = self.fetch(&handle.url).await?;
        if response.status().is_client_error() {
            let message = self.message(handle.channel, handle.message).await?;
            if let Some(fresh) = attachments(&message).find(|file| file.id == handle.id) {
                response = self.fetch(&fresh.url).await?;
            }
        }
        match response.status() {
            status if status.is_success() => Ok(response),
            StatusCode::NOT_FOUND => {
                Err(Fault::Invalid(Cause::Gone, "Discord no longer has the file".into()))
            }
            status => Err(Fault::Passing(format!("Discord answered {status} for the file"))),
        }
    }

    async fn fetch(&self, address: &str) -> Result<Response, Fault> {
        let url = self.api.endpoint.admit(address).ok_or_else(|| {
            let detail = "the file is on a host that the Discord adapter does not talk to";
            Fault::Invalid(Cause::KeptElsewhere, detail.into())
        })?;
        Ok(self.api.client().await?.get(url).timeout(FILE_TIMEOUT).send().await?)
    }
}
