//! Why something could not be done: as a kind for the core to word, and in full for the operator.

use std::error::Error;

const LONGEST_CODE: usize = 80;

/// Each kind has a remedy of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    NotInRoom,
    NoPermission,
    DmsClosed,
    /// The person has no account that the bot can reach.
    NoAccount,
    /// The platform lets the bot say little or nothing to people of other organisations.
    Outsider,
    QuotaSpent,
    /// The room or the file was deleted or archived, or has expired.
    Gone,
    ContentRefused,
    /// The file is on a host that is not the platform's.
    KeptElsewhere,
    /// The platform did not answer, or kept putting the call off.
    Unreachable,
    Other,
}

/// It displays as its English detail, which is for logs and `doctor` and never for chat.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{detail}")]
pub struct Failure {
    pub cause: Cause,
    code: Option<String>,
    detail: String,
}

impl Failure {
    /// The detail names cause and remedy. It holds no message content, no address and no secret.
    pub fn new(cause: Cause, detail: impl ToString) -> Self {
        Self { cause, code: None, detail: detail.to_string() }
    }

    pub fn with_code(self, code: impl ToString) -> Self {
        let is_plain = |c: &char| c.is_ascii_alphanumeric() || "._-".contains(*c);
        let code: String = code.to_string().chars().filter(is_plain).take(LONGEST_CODE).collect();
        Self { code: (!code.is_empty()).then_some(code), ..self }
    }

    /// The platform's own error code. It is safe in a code span.
    pub fn code(&self) -> Option<&str> {
        self.code.as_deref()
    }
}

/// The words of the innermost error. Those around it seldom say what went wrong.
pub fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
