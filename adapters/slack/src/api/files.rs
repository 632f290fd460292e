//! The bytes of files, which travel outside the Web API.

use std::time::Duration;

use reqwest::{Response, StatusCode, header};
use teamhand_protocol::{Cause, DownloadError, Failure, add_chunk};
use tokio_util::bytes::Bytes;
use url::Url;

use super::{Api, Fault, error::cause_of};

const TRANSFER_TIMEOUT: Duration = Duration::from_secs(120);
const MOST_REDIRECTS: usize = 3;

impl Api {
    /// The address grants the upload by itself, so no token goes with it.
    pub async fn upload(&self, url: Url, bytes: Bytes) -> Result<(), Fault> {
        let host = url.host_str().unwrap_or_default().to_owned();
        if !self.endpoint.holds_files_at(&url) {
            return Err(Fault::Misconfigured(format!(
                "the server at slack.api_url wants files sent to {host}, which is not its own \
                 address; make it hand out its own, or remove slack.api_url"
            )));
        }
        let request = self.transport().await?.http.post(url).timeout(TRANSFER_TIMEOUT);
        let request = request.header(header::CONTENT_TYPE, "application/octet-stream").body(bytes);
        let cause = match request.send().await {
            Ok(response) if response.status().is_success() => return Ok(()),
            Ok(response) => format!("HTTP {}", response.status()),
            Err(error) => cause_of(error),
        };
        Err(Fault::unanswered("uploading a file", &host, &cause))
    }

    /// `size` is what Slack said of the file.
    pub async fn download(
        &self,
        url: Url,
        size: Option<u64>,
        most_bytes: usize,
    ) -> Result<Vec<u8>, DownloadError> {
        let mut response = self.follow(url).await?;
        let media_type = response.headers().get(header::CONTENT_TYPE);
        let is_page = media_type.is_some_and(|it| it.as_bytes().starts_with(b"text/html"));
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(broke)? {
            add_chunk(&mut bytes, &chunk, most_bytes)?;
        }
        // Slack's login page comes with status 200. Only its size tells it from an attached page.
        if is_page && size != Some(bytes.len() as u64) {
            return Err(withheld().into());
        }
        Ok(bytes)
    }

    /// Every request carries the token, so none may leave the file host.
    async fn follow(&self, mut url: Url) -> Result<Response, Failure> {
        if !self.endpoint.holds_files_at(&url) {
            return Err(Failure::new(Cause::KeptElsewhere, "it is kept outside Slack"));
        }
        let http = &self.transport().await.map_err(|error| Failure::new(Cause::Other, error))?.http;
        for _ in 0..=MOST_REDIRECTS {
            let request = http.get(url.clone()).bearer_auth(&self.bot_token.token_value.0);
            let response = request.timeout(TRANSFER_TIMEOUT).send().await.map_err(broke)?;
            match response.status() {
                StatusCode::OK => return Ok(response),
                status if status.is_redirection() => {}
                status => return Err(refused(status)),
            }
            let location = response.headers().get(header::LOCATION);
            let next = location.and_then(|next| url.join(next.to_str().ok()?).ok());
            url = next.filter(|next| self.endpoint.holds_files_at(next)).ok_or_else(withheld)?;
        }
        Err(Failure::new(Cause::Other, "Slack keeps redirecting"))
    }
}

fn broke(error: reqwest::Error) -> Failure {
    Failure::new(Cause::Unreachable, cause_of(error))
}

fn withheld() -> Failure {
    Failure::new(Cause::NoPermission, "Slack withheld it; the app may lack the scope files:read")
}

fn refused(status: StatusCode) -> Failure {
    let cause = match status {
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Cause::NoPermission,
        StatusCode::NOT_FOUND | StatusCode::GONE => Cause::Gone,
        _ => Cause::Unreachable,
    };
    Failure::new(cause, format!("Slack answered HTTP {status}")).with_code(status.as_u16())
}
