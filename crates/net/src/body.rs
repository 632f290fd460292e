//! Reads a response's body into memory, up to a limit.

use reqwest::Response;

use crate::root_cause;

/// Why a body was not read. The message continues a sentence such as "cannot read the file: ".
#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    #[error("it is over {} MiB", max_bytes >> 20)]
    TooLarge { max_bytes: usize },
    /// The connection failed or timed out. The error holds no URL.
    #[error("{}", root_cause(.0))]
    Interrupted(reqwest::Error),
}

/// Reads the whole body. Stops as soon as it is known to be longer than `max_bytes`.
pub async fn read_body(mut response: Response, max_bytes: usize) -> Result<Vec<u8>, BodyError> {
    if response.content_length().is_some_and(|length| length > max_bytes as u64) {
        return Err(BodyError::TooLarge { max_bytes });
    }
    let interrupted = |error: reqwest::Error| BodyError::Interrupted(error.without_url());
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(interrupted)? {
        if bytes.len() + chunk.len() > max_bytes {
            return Err(BodyError::TooLarge { max_bytes });
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}
