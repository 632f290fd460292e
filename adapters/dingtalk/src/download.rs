//! Starts the download of a file that somebody sent on DingTalk, from an allowed host only.

use serde_json::json;
use teamhand_kit::{ApiError, FILE_TIMEOUT};
use teamhand_protocol::{Cause, Failure};

use crate::api::{Api, Method, no_response};

/// Exchanges the file's `downloadCode` for a URL, and requests that.
pub async fn open(api: &Api, code: &str) -> Result<reqwest::Response, Failure> {
    let request = json!({"downloadCode": code, "robotCode": api.robot_code});
    let located = match api.call(Method::DOWNLOAD, &request).await {
        // The second try waits out any throttling.
        Err(error) if error.is_transient() => api.call(Method::DOWNLOAD, &request).await,
        located => located,
    }?;
    let url = api.hosts.allow_file(located["downloadUrl"].as_str().unwrap_or_default());
    let url = url.ok_or_else(|| {
        Failure::new(Cause::ForeignHost, "DingTalk keeps it on a host that is not admitted")
    })?;
    let request = api.http.client().await.map_err(ApiError::from)?.get(url).timeout(FILE_TIMEOUT);
    let response = request.send().await.map_err(|error| no_response(Method::DOWNLOAD, error))?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let cause = if status.is_client_error() { Cause::Gone } else { Cause::Unreachable };
    Err(Failure::new(cause, format!("its host answered {status}")).with_code(status.as_u16()))
}
