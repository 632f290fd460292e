//! Files that people attach: how a message names them, and how they are fetched.

use serde::Deserialize;
use serde_json::Value;
use teamhand_protocol::{Attachment, Cause, DownloadError, Failure, SendError};
use url::Url;

use crate::api::{Api, Method, Patience};

/// The handle is the file's address. Of a file from another organisation Slack gives only the id.
pub fn attachments(files: &Value) -> Vec<Attachment> {
    let attachment = |file: &Value| {
        let name = ["name", "title", "id"].iter().find_map(|key| file[key].as_str())?;
        let handle = address(file).or(file["id"].as_str())?;
        Some(Attachment { name: name.into(), size: file["size"].as_u64(), handle: handle.into() })
    };
    files.as_array().into_iter().flatten().filter_map(attachment).collect()
}

fn address(file: &Value) -> Option<&str> {
    file["url_private_download"].as_str().or(file["url_private"].as_str())
}

pub async fn fetch(
    api: &Api,
    file: &Attachment,
    most_bytes: usize,
) -> Result<Vec<u8>, DownloadError> {
    let (url, size) = match Url::parse(&file.handle) {
        Ok(url) => (url, file.size),
        Err(_) => look_up(api, &file.handle).await?,
    };
    api.download(url, size, most_bytes).await
}

async fn look_up(api: &Api, id: &str) -> Result<(Url, Option<u64>), Failure> {
    #[derive(Deserialize)]
    struct Answer {
        file: Value,
    }
    let answer = api.get(Method::FileInfo, &[("file", Some(id))], Patience::BRIEF).await;
    let Answer { file } = answer.map_err(SendError::from)?;
    let url = address(&file).and_then(|url| url.parse().ok());
    let url = url.ok_or_else(|| Failure::new(Cause::Gone, "Slack no longer has it"))?;
    Ok((url, file["size"].as_u64()))
}
