//! A text as `read_file` numbers its lines.

use super::{counted, tokens};

/// A longer line counts as several, so that a file of one huge line can be paged too.
const TOKENS_IN_A_LINE: u64 = 100;

pub struct Pages<'a> {
    lines: Vec<&'a str>,
}

impl<'a> Pages<'a> {
    pub fn of(text: &'a str) -> Self {
        let mut lines = Vec::new();
        for mut rest in text.split_inclusive('\n') {
            while !rest.is_empty() {
                let line = tokens::head(rest, TOKENS_IN_A_LINE);
                lines.push(line);
                rest = &rest[line.len()..];
            }
        }
        Self { lines }
    }

    pub fn count(&self) -> usize {
        self.lines.len()
    }

    /// Where in the text each line starts.
    pub fn starts(&self) -> Vec<usize> {
        let starts =
            self.lines.iter().scan(0, |at, line| Some(std::mem::replace(at, *at + line.len())));
        starts.collect()
    }

    /// The lines from `first` on, as many as fit and at least one, and a word on where they end.
    pub fn page(&self, first: usize, most: usize, mut room: u64) -> (String, String) {
        let rest = self.lines.get(first - 1..).unwrap_or_default();
        let fitting = rest.iter().take(most).take_while(|line| {
            room.checked_sub(tokens::in_text(line)).map(|left| room = left).is_some()
        });
        let shown = &rest[..fitting.count().max(1).min(rest.len())];
        let (next, total) = (first + shown.len(), self.lines.len());
        let position = match (shown.len(), next <= total) {
            (0, _) => format!("The file has only {}.", counted(total, "line")),
            (_, true) => {
                format!("Lines {first} to {} of {total}. Read on with offset {next}.", next - 1)
            }
            (_, false) => format!("Lines {first} to {total}: the end of the file."),
        };
        (shown.concat(), position)
    }
}
