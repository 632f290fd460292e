//! Fetches a file that somebody sent.

use std::time::Duration;

use serde_json::json;
use teamhand_protocol::{Cause, DownloadError, Failure, add_chunk};

use crate::api::{Api, Fault, Method};

const TIMEOUT: Duration = Duration::from_secs(120);

pub async fn download(api: &Api, code: &str, most_bytes: usize) -> Result<Vec<u8>, DownloadError> {
    let request = json!({"downloadCode": code, "robotCode": api.robot_code()});
    let answer = match api.call(Method::Download, &request).await {
        // The second try waits out the throttling.
        Err(Fault::Throttled(_) | Fault::Unanswered(_)) => {
            api.call(Method::Download, &request).await
        }
        answer => answer,
    }?;
    let address = answer["downloadUrl"].as_str().unwrap_or_default();
    let url = api.hosts.admit_file(address).ok_or_else(|| {
        Failure::new(Cause::KeptElsewhere, "DingTalk keeps it on a host that is not admitted")
    })?;

    let request = api.client().await?.get(url).timeout(TIMEOUT);
    let mut response = request.send().await.map_err(Fault::from)?;
    let status = response.status();
    if !status.is_success() {
        let cause = if status.is_client_error() { Cause::Gone } else { Cause::Unreachable };
        let failure = Failure::new(cause, format!("its host answered {status}"));
        return Err(failure.with_code(status.as_u16()).into());
    }
    if response.content_length().is_some_and(|length| length > most_bytes as u64) {
        return Err(DownloadError::TooLarge);
    }
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(Fault::from)? {
        add_chunk(&mut bytes, &chunk, most_bytes)?;
    }
    Ok(bytes)
}

impl From<Fault> for DownloadError {
    fn from(fault: Fault) -> Self {
        Self::Failed(fault.into())
    }
}
