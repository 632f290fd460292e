//! Lists a message's files, and uploads and downloads their bytes at Slack's file hosts.

use reqwest::{Response, StatusCode, header};
use serde::Deserialize;
use serde_json::Value;
use teamhand_kit::{ApiError, Endpoint, FILE_TIMEOUT, Result, read_file};
use teamhand_net::request_cause;
use teamhand_protocol::{Attachment, Cause, DownloadResult, Failure};
use tokio_util::bytes::Bytes;
use url::Url;

use super::{Api, Method, cannot_reach, wait};

const FILE_ORIGINS: [&str; 2] = ["https://files.slack.com", "https://files-origin.slack.com"];
const MAX_REDIRECTS: usize = 3;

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

impl Api {
    /// Uploads to a URL that Slack gave. The URL grants the upload, so no token goes with it.
    pub async fn upload(&self, url: Url, bytes: Bytes) -> Result<()> {
        let host = url.host_str().unwrap_or_default().to_owned();
        if !is_file_host(&self.endpoint, &url) {
            let detail = format!(
                "the server at slack.api_url wants files sent to {host}, which is not its own \
                 address; make it hand out its own, or remove slack.api_url"
            );
            return Err(ApiError::invalid(Cause::Other, detail));
        }
        let request = self.http().await?.post(url).timeout(FILE_TIMEOUT);
        let request = request.header(header::CONTENT_TYPE, "application/octet-stream").body(bytes);
        let cause = match request.send().await {
            Ok(response) if response.status().is_success() => return Ok(()),
            Ok(response) => format!("HTTP {}", response.status()),
            Err(error) => request_cause(error),
        };
        Err(ApiError::Transient(cannot_reach("uploading a file", &host, &cause)))
    }

    pub async fn download(&self, file: &Attachment, max_bytes: usize) -> DownloadResult {
        let (url, size) = match Url::parse(&file.handle) {
            Ok(url) => (url, file.size),
            Err(_) => self.url_and_size(&file.handle).await?,
        };
        let response = self.get_file(url).await?;
        let media_type = response.headers().get(header::CONTENT_TYPE);
        let is_html = media_type.is_some_and(|it| it.as_bytes().starts_with(b"text/html"));
        let bytes = read_file(response, max_bytes).await?;
        // Slack's login page comes with status 200. Only its size tells it from an attached page.
        if is_html && size != Some(bytes.len() as u64) {
            return Err(no_access().into());
        }
        Ok(bytes)
    }

    async fn url_and_size(&self, id: &str) -> Result<(Url, Option<u64>), Failure> {
        #[derive(Deserialize)]
        struct Response {
            file: Value,
        }
        let Response { file } =
            self.get(Method::FILE_INFO, &[("file", Some(id))], wait::BRIEF).await?;
        let url = private_url(&file).and_then(|url| url.parse().ok());
        let url = url.ok_or_else(|| Failure::new(Cause::Gone, "Slack no longer has it"))?;
        Ok((url, file["size"].as_u64()))
    }

    /// Follows redirects only within the file hosts, since every request carries the bot's token.
    async fn get_file(&self, mut url: Url) -> Result<Response, Failure> {
        if !is_file_host(&self.endpoint, &url) {
            return Err(Failure::new(Cause::ForeignHost, "it is kept outside Slack"));
        }
        let http = self.http().await.map_err(|error| Failure::new(Cause::Other, error))?;
        for _ in 0..=MAX_REDIRECTS {
            let request = http.get(url.clone()).bearer_auth(&self.bot_token.token_value.0);
            let sent = request.timeout(FILE_TIMEOUT).send().await;
            let response =
                sent.map_err(|it| Failure::new(Cause::Unreachable, request_cause(it)))?;
            match response.status() {
                StatusCode::OK => return Ok(response),
                status if status.is_redirection() => {}
                status => return Err(failure_for(status)),
            }
            let location = response.headers().get(header::LOCATION);
            let next = location.and_then(|next| url.join(next.to_str().ok()?).ok());
            url = next.filter(|next| is_file_host(&self.endpoint, next)).ok_or_else(no_access)?;
        }
        Err(Failure::new(Cause::Other, "Slack keeps redirecting"))
    }
}

/// Whether a file may go to or come from this URL. It is stricter than [`Endpoint::allow`], because
/// a download carries the bot's token to an address that came in a message.
fn is_file_host(endpoint: &Endpoint, url: &Url) -> bool {
    match endpoint.is_default {
        true => FILE_ORIGINS.contains(&url.origin().ascii_serialization().as_str()),
        false => url.origin() == endpoint.url.origin(),
    }
}

fn no_access() -> Failure {
    Failure::new(Cause::NoPermission, "Slack withheld it; the app may lack the scope files:read")
}

fn failure_for(status: StatusCode) -> Failure {
    let cause = match status {
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Cause::NoPermission,
        StatusCode::NOT_FOUND | StatusCode::GONE => Cause::Gone,
        _ => Cause::Unreachable,
    };
    Failure::new(cause, format!("Slack answered HTTP {status}")).with_code(status.as_u16())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::SLACK_API;

    #[test]
    fn files_travel_only_to_and_from_the_file_host() {
        for (api, url, is_allowed) in [
            (SLACK_API, "https://files.slack.com/files-pri/T1-F1/a.txt", true),
            (SLACK_API, "http://files.slack.com/a", false),
            (SLACK_API, "https://files.slack.com.a.example/a", false),
            (SLACK_API, "https://team.slack.com/a", false),
            ("https://proxy.example/api", "https://proxy.example/a", true),
            ("https://proxy.example/api", "https://files.slack.com/a", false),
        ] {
            let endpoint = Endpoint::parse("slack.api_url", api, SLACK_API).unwrap();
            assert_eq!(is_file_host(&endpoint, &url.parse().unwrap()), is_allowed, "{url}");
        }
    }
}
