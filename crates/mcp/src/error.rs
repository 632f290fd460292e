//! Why a request to a server failed, classified by whether it may have been carried out.

use rmcp::transport::streamable_http_client::StreamableHttpError;
use teamhand_net::root_cause;

use crate::oauth::needs_more_scope;

pub(crate) type HttpError = StreamableHttpError<reqwest::Error>;

/// A failed request. The message continues a sentence about the server.
#[derive(Debug, thiserror::Error)]
pub enum McpError {
    #[error("the command `{0}` was not found")]
    NotInstalled(String),
    /// The request did not reach the tool.
    #[error("{0}")]
    Unavailable(String),
    /// The server refused our token, or the lack of one. It holds the `WWW-Authenticate` challenge.
    #[error("it wants a sign-in")]
    Unauthorized(String),
    #[error("it ended the session")]
    SessionEnded,
    /// The request may have been carried out.
    #[error("{0}")]
    OutcomeUnknown(String),
    /// The server's own error, which says why it did not do what was asked.
    #[error("it answered with an error ({})", .0.message)]
    Rejected(rmcp::ErrorData),
}

impl McpError {
    /// Classifies an HTTP failure. None unless it is certain what became of the request.
    pub(crate) fn from_http(error: &HttpError) -> Option<Self> {
        let (status, challenge) = match error {
            HttpError::AuthRequired(error) => (401, error.www_authenticate_header.as_str()),
            HttpError::InsufficientScope(error) => (403, error.www_authenticate_header.as_str()),
            // rmcp has no type for a refusal that comes without a challenge.
            HttpError::UnexpectedServerResponse(text) if text.starts_with("HTTP 401") => (401, ""),
            HttpError::UnexpectedServerResponse(text) if text.starts_with("HTTP 403") => (403, ""),
            HttpError::HttpStatus(error) if error.status == 429 => (429, ""),
            HttpError::Client(error) if error.is_connect() => {
                let cause = root_cause(error);
                return Some(Self::Unavailable(format!("it cannot be reached ({cause})")));
            }
            _ => return None,
        };
        Some(match status {
            429 => Self::Unavailable("it is over its rate limit".into()),
            403 if !needs_more_scope(challenge) => {
                Self::Unavailable("it forbids that (HTTP 403)".into())
            }
            _ => Self::Unauthorized(challenge.into()),
        })
    }
}
