//! Why a model call failed, classified by what can be done about it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The kind of a failure. It is stored in the journal, so its serde form must not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorClass {
    RateLimit,
    Overloaded,
    /// No connection could be made.
    Unreachable,
    /// The reply never started, stalled or broke off.
    Interrupted,
    /// The request does not fit the model's window.
    Overflow,
    Auth,
    Billing,
    ModelMissing,
    ContentFilter,
    BadRequest,
}

impl ErrorClass {
    /// Whether the same request may well succeed later, with nothing changed.
    pub fn is_transient(self) -> bool {
        matches!(self, Self::RateLimit | Self::Overloaded | Self::Unreachable | Self::Interrupted)
    }
}

/// A failed model call.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{detail}")]
pub struct ModelError {
    pub class: ErrorClass,
    /// The provider's own words, on one line, shortened and without the key.
    pub detail: String,
    /// How long the provider asked us to wait.
    pub retry_after: Option<Duration>,
    /// The model's real window in tokens, when an overflow error states it.
    pub window: Option<u64>,
}

impl ModelError {
    pub fn new(class: ErrorClass, detail: impl Into<String>) -> Self {
        Self { class, detail: detail.into(), retry_after: None, window: None }
    }

    pub(crate) fn bad_request(detail: impl Into<String>) -> Self {
        Self::new(ErrorClass::BadRequest, detail)
    }
}
