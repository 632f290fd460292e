//! The errors and warnings found in a SKILL.md, each with its line.

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    /// The skill is not loaded.
    Error,
    /// The skill is loaded, but other agents may refuse it or read it differently.
    Warning,
}

/// It is displayed to follow a file's name and a colon.
#[derive(Debug, thiserror::Error)]
#[error("{line}: {severity}: {text}")]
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
