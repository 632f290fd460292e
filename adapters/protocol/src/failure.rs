//! Describes why a call to a chat platform failed: a `Cause` that the core turns into words for the
//! user, and English detail for the operator.

const MAX_CODE_CHARS: usize = 80;

/// A kind of failure. Each has a remedy of its own.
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
    ForeignHost,
    /// The platform did not answer, or kept throttling the call.
    Unreachable,
    Other,
}

/// A failure with its cause. It displays as English detail for logs and `doctor`, never for chat.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{detail}")]
pub struct Failure {
    pub cause: Cause,
    code: Option<String>,
    detail: String,
}

impl Failure {
    /// `detail` names the cause and the remedy. It must hold no message content, URL or secret.
    pub fn new(cause: Cause, detail: impl ToString) -> Self {
        Self { cause, code: None, detail: detail.to_string() }
    }

    pub fn with_code(self, code: impl ToString) -> Self {
        let code = Self::sanitize_code(&code.to_string());
        Self { code: (!code.is_empty()).then_some(code), ..self }
    }

    /// Shortens an error code, and drops the characters that could be markup.
    pub fn sanitize_code(code: &str) -> String {
        let is_plain = |c: &char| c.is_ascii_alphanumeric() || "._-".contains(*c);
        code.chars().filter(is_plain).take(MAX_CODE_CHARS).collect()
    }

    /// The platform's own error code. It is safe in a code span.
    pub fn code(&self) -> Option<&str> {
        self.code.as_deref()
    }
}
