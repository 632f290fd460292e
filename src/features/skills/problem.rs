//! What is wrong with a SKILL.md.

use std::fmt::{self, Display};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// The skill is not loaded.
    Error,
    /// The skill is loaded, but other agents may refuse it or read it differently.
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub severity: Severity,
    pub line: usize,
    /// The cause, and then the remedy.
    pub text: String,
}

#[derive(Default)]
pub struct Problems(pub Vec<Problem>);

impl Problems {
    pub fn error(&mut self, line: usize, text: impl Into<String>) {
        self.0.push(Problem { severity: Severity::Error, line, text: text.into() });
    }

    pub fn warn(&mut self, line: usize, text: impl Into<String>) {
        self.0.push(Problem { severity: Severity::Warning, line, text: text.into() });
    }

    pub fn first_error(&self) -> Option<&Problem> {
        self.0.iter().find(|problem| problem.severity == Severity::Error)
    }
}

/// Formats as `LINE: severity: text`, to follow a file's name and a colon.
impl Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let severity = match self.severity {
            Severity::Error => "error",
            Severity::Warning => "warning",
        };
        write!(f, "{}: {severity}: {}", self.line, self.text)
    }
}
