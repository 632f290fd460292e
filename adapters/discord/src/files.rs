//! Lists a Discord message's attachments, and starts the download of one from Discord's file hosts.

use reqwest::{Response, StatusCode};
use serde::{Deserialize, Serialize};
use serenity::all::{self as discord, AttachmentId, ChannelId, MessageId};
use teamhand_kit::{ApiError, FILE_TIMEOUT, Result};
use teamhand_net::request_cause;
use teamhand_protocol::{Attachment, Cause};

use crate::{api::Api, history::fetch_message};

/// The size of file that every server takes, boosted or not.
pub const MAX_UPLOAD_BYTES: usize = 10 * 1024 * 1024;

/// What the core stores to download a file later. The URL expires, so the message is named too.
#[derive(Serialize, Deserialize)]
struct Handle {
    channel: ChannelId,
    message: MessageId,
    id: AttachmentId,
    url: String,
}

/// A message's own files, and those of what it forwards.
fn attachments(message: &discord::Message) -> impl Iterator<Item = &discord::Attachment> {
    let forwarded = message.message_snapshots.iter().flat_map(|copy| &copy.attachments);
    message.attachments.iter().chain(forwarded)
}

pub fn list(message: &discord::Message) -> Vec<Attachment> {
    let file = |file: &discord::Attachment| {
        let (channel, url) = (message.channel_id, file.url.clone());
        let handle = Handle { channel, message: message.id, id: file.id, url };
        let handle = serde_json::to_string(&handle).unwrap_or_default();
        Attachment { name: file.filename.clone(), size: Some(file.size.into()), handle }
    };
    attachments(message).map(file).collect()
}

/// Requests a file. If the stored URL has expired, it fetches the message again for a fresh one.
pub async fn open(api: &Api, handle: &str) -> Result<Response> {
    let handle: Handle = serde_json::from_str(handle)
        .map_err(|_| ApiError::invalid(Cause::Other, "the file did not come from Discord"))?;
    let mut response = get(api, &handle.url).await?;
    if response.status().is_client_error() {
        let message = fetch_message(api, handle.channel, handle.message).await?;
        if let Some(fresh) = attachments(&message).find(|file| file.id == handle.id) {
            response = get(api, &fresh.url).await?;
        }
    }
    match response.status() {
        status if status.is_success() => Ok(response),
        StatusCode::NOT_FOUND => {
            Err(ApiError::invalid(Cause::Gone, "Discord no longer has the file"))
        }
        status => Err(ApiError::Transient(format!("Discord answered {status} for the file"))),
    }
}

async fn get(api: &Api, address: &str) -> Result<Response> {
    let url = api.allow(address).ok_or_else(|| {
        let detail = "the file is on a host that the Discord adapter does not talk to";
        ApiError::invalid(Cause::ForeignHost, detail)
    })?;
    let sent = api.web.client().await?.get(url).timeout(FILE_TIMEOUT).send().await;
    sent.map_err(|error| {
        ApiError::Transient(format!("cannot reach Discord: {}", request_cause(error)))
    })
}
