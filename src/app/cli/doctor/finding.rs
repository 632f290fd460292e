//! What a check found, and how that is shown.

use std::fmt::{self, Display};

use serde::Serialize;
use teamhand_text::one_line;

use crate::text::{Secrets, printable};

const MAX_DETAIL_CHARS: usize = 2_000;

#[derive(Serialize)]
pub struct Finding {
    subject: String,
    pub status: Status,
    /// What was found, or the cause and the remedy. An error is written with all its causes.
    detail: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    Ok,
    /// Worth a look, but no reason not to start.
    Warning,
    #[strum(to_string = "FAILED")]
    Failed,
}

impl Finding {
    pub fn ok(subject: &str, detail: impl Display) -> Self {
        Self { subject: subject.to_owned(), status: Status::Ok, detail: format!("{detail:#}") }
    }

    pub fn warning(subject: &str, detail: impl Display) -> Self {
        Self { status: Status::Warning, ..Self::ok(subject, detail) }
    }

    pub fn failed(subject: &str, detail: impl Display) -> Self {
        Self { status: Status::Failed, ..Self::ok(subject, detail) }
    }

    pub fn of(subject: &str, outcome: Result<String, String>) -> Self {
        outcome.map_or_else(|cause| Self::failed(subject, cause), |found| Self::ok(subject, found))
    }

    /// Removes secrets and terminal control codes, which a service's error text may hold.
    pub fn sanitized(&self, secrets: &Secrets) -> Self {
        let clean = |text: &str| one_line(&printable(&secrets.scrub(text)), MAX_DETAIL_CHARS);
        Self { subject: clean(&self.subject), status: self.status, detail: clean(&self.detail) }
    }
}

impl Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:<8} {}: {}", self.status, self.subject, self.detail)
    }
}
