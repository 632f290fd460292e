//! Shows on standard error how far a long command has come.

use std::io::{IsTerminal, Write, stderr};

use crate::text::printable;

/// A progress display. A terminal gets one line that is rewritten, and a log a line for each tenth.
pub struct Progress {
    label: &'static str,
    tenths: u64,
    is_showing: bool,
}

impl Progress {
    pub fn new(label: &'static str) -> Self {
        Self { label, tenths: 0, is_showing: false }
    }

    pub fn show(&mut self, done: u64, total: u64) {
        let (line, tenths) =
            (format!("{} {done} of {total}", self.label), done * 10 / total.max(1));
        if stderr().is_terminal() {
            self.is_showing = true;
            let _ = write!(stderr(), "\r{line}\x1b[K");
        } else if std::mem::replace(&mut self.tenths, tenths) < tenths {
            let _ = writeln!(stderr(), "{line}");
        }
    }

    /// Prints a line of its own, in place of the progress line.
    pub fn say(&mut self, line: &str) {
        self.clear();
        let _ = writeln!(stderr(), "{}", printable(line));
    }

    fn clear(&mut self) {
        if std::mem::take(&mut self.is_showing) {
            let _ = write!(stderr(), "\r\x1b[K");
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.clear();
    }
}
