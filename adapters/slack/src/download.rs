//! Reads which files a message has, and downloads them.

use serde::Deserialize;
use serde_json::Value;
use teamhand_protocol::{Attachment, Cause, DownloadError, Failure};
use url::Url;

use crate::api::{Api, Method, wait};

/// Reads a message's `files`. An attachment's handle is the file's URL, or for a file from another
/// organisation its id, which is all that Slack gives.
pub fn attachments(files: &Value) -> Vec<Attachment> {
    let attachment = |file: &Value| {
        let name = ["name", "title", "id"].iter().find_map(|key| file[key].as_str())?;
        let handle = private_url(file).or(file["id"].as_str())?;
        Some(Attachment { name: name.into(), size: file["size"].as_u64(), handle: handle.into() })
    };
    files.as_array().into_iter().flatten().filter_map(attachment).collect()
}

fn private_url(file: &Value) -> Option<&str> {
    file["url_private_download"].as_str().or(file["url_private"].as_str())
}

pub async fn fetch(
    api: &Api,
    file: &Attachment,
    max_bytes: usize,
) -> Result<Vec<u8>, DownloadError> {
    let (url, size) = match Url::parse(&file.handle) {
        Ok(url) => (url, file.size),
        Err(_) => fetch_url_and_size(api, &file.handle).await?,
    };
    api.download(url, size, max_bytes).await
}

async fn fetch_url_and_size(api: &Api, id: &str) -> Result<(Url, Option<u64>), Failure> {
    #[derive(Deserialize)]
    struct Response {
        file: Value,
    }
    let response = api.get(Method::FileInfo, &[("file", Some(id))], wait::BRIEF).await;
    let Response { file } = response?;
    let url = private_url(&file).and_then(|url| url.parse().ok());
    let url = url.ok_or_else(|| Failure::new(Cause::Gone, "Slack no longer has it"))?;
    Ok((url, file["size"].as_u64()))
}
