//! The error of a call to a platform's API, classified by what the caller can do about it.

use std::time::Duration;

use teamhand_protocol::{Cause, Doubt, Failure, Misconfigured, PostError, SendError};

pub type Result<T, E = ApiError> = std::result::Result<T, E>;

/// Why a call to a platform failed. No variant holds message content, a full URL or a secret.
#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    /// A rate limit, ours or the platform's, allows the call only after this long.
    #[error("the platform asked to wait {} s", .0.as_secs())]
    Throttled(Duration),
    /// There was no connection, or a server error. The call may have taken effect all the same.
    #[error("{0}")]
    Transient(String),
    /// The request went out and no readable response came back, so it may well have taken effect.
    #[error("{1}")]
    Unconfirmed(Doubt, String),
    /// The operator has to fix a token or a setting. Outgoing messages stay queued until then.
    #[error("{0}")]
    Denied(String),
    /// A monthly quota is used up. Outgoing messages stay queued, and are retried after this long.
    #[error("{1}")]
    QuotaSpent(Duration, String),
    /// The platform will never accept this request. The failure has the platform's error code.
    #[error("{0}")]
    Refused(Failure),
    /// The adapter cannot make this request at all.
    #[error("{0}")]
    Invalid(Failure),
}

impl ApiError {
    pub fn invalid(cause: Cause, detail: impl ToString) -> Self {
        Self::Invalid(Failure::new(cause, detail))
    }

    /// Whether the platform refused the call with one of these error codes.
    pub fn has_code(&self, codes: &[&str]) -> bool {
        matches!(self, Self::Refused(it) if it.code().is_some_and(|code| codes.contains(&code)))
    }

    /// Whether the same call may succeed soon, with nobody's help.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Throttled(_) | Self::Transient(_) | Self::Unconfirmed(..))
    }

    /// Whether the same call can never succeed, whatever the operator does.
    pub fn is_permanent(&self) -> bool {
        matches!(self, Self::Refused(_) | Self::Invalid(_))
    }

    /// The least wait before connecting again, unless only the operator can help.
    pub fn reconnect_delay(&self) -> Result<Duration, Misconfigured> {
        match self {
            Self::Denied(_) | Self::Invalid(_) => Err(Misconfigured(self.to_string())),
            Self::Throttled(wait) => Ok(*wait),
            _ => Ok(Duration::ZERO),
        }
    }

    pub fn may_have_taken_effect(&self) -> bool {
        matches!(self, Self::Transient(_) | Self::Unconfirmed(..))
    }
}

/// Turns a refusal with one of these error codes into None.
pub fn none_if_code<T>(codes: &[&str], outcome: Result<T>) -> Result<Option<T>> {
    outcome.map(Some).or_else(|error| if error.has_code(codes) { Ok(None) } else { Err(error) })
}

impl PostError for ApiError {
    fn doubt(&self) -> Option<Doubt> {
        if let Self::Unconfirmed(doubt, _) = self { Some(*doubt) } else { None }
    }

    fn unconfirmed(cause: String) -> Self {
        Self::Unconfirmed(Doubt::NoResponse, cause)
    }
}

impl From<Misconfigured> for ApiError {
    fn from(Misconfigured(message): Misconfigured) -> Self {
        Self::Denied(message)
    }
}

/// For a call that is retried, such as a send or a look-up for an incoming event.
impl From<ApiError> for SendError {
    fn from(error: ApiError) -> Self {
        match error {
            ApiError::Throttled(wait) | ApiError::QuotaSpent(wait, _) => Self::Throttled(wait),
            ApiError::Refused(failure) | ApiError::Invalid(failure) => Self::Permanent(failure),
            ApiError::Transient(why) | ApiError::Unconfirmed(_, why) => Self::Transient(why),
            ApiError::Denied(why) => Self::Transient(why),
        }
    }
}

/// For a call that is not retried, such as a download.
impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        match error {
            ApiError::Denied(_) => Self::new(Cause::NoPermission, error),
            ApiError::QuotaSpent(..) => Self::new(Cause::QuotaSpent, error),
            _ => SendError::from(error).into(),
        }
    }
}
