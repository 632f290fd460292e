//! Splits a text into numbered lines and pages, as `read_file` shows it.

use std::ops::Range;

use super::{counted, tokens};

/// A longer line counts as several, so that a file of one huge line can be paged too.
const MAX_LINE_TOKENS: u64 = 100;
const BYTES_BETWEEN_CHECKPOINTS: usize = 4096;
/// No text has more bytes than this for each estimated token.
const MAX_BYTES_PER_TOKEN: u64 = 8;

/// The lines of a text, each with its line break. CRLF counts as one character, so that a text is
/// numbered the same with either kind of line break.
pub fn lines(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let line;
        (line, rest) = rest.split_at(first_line_len(rest.as_bytes()));
        (!line.is_empty()).then_some(line)
    })
}

fn first_line_len(bytes: &[u8]) -> usize {
    let (mut len, mut weight) = (0, 0);
    while len < bytes.len() {
        weight += tokens::weight(bytes[len]);
        match bytes[len] {
            _ if weight > 4 * MAX_LINE_TOKENS => break,
            b'\n' => return len + 1,
            b'\r' if bytes.get(len + 1) == Some(&b'\n') => return len + 2,
            _ => len += 1,
        }
    }
    len
}

/// The lines to show: from `first`, at most `max_lines`, as many as fit in `tokens`, at least one.
#[derive(Clone, Copy)]
pub struct PageRequest {
    pub first: usize,
    pub max_lines: usize,
    pub tokens: u64,
}

/// The offsets of some lines, so that a page can be found without reading what is before it.
pub struct LineIndex {
    /// A line's number, from 1, and its offset.
    checkpoints: Vec<(usize, usize)>,
    count: usize,
    len: usize,
}

impl LineIndex {
    pub fn of(text: &str) -> Self {
        let (mut checkpoints, mut count, mut offset) = (vec![(1, 0)], 0, 0);
        let (bytes, mut next) = (text.as_bytes(), BYTES_BETWEEN_CHECKPOINTS);
        while offset < bytes.len() {
            count += 1;
            if offset >= next {
                checkpoints.push((count, offset));
                next = offset + BYTES_BETWEEN_CHECKPOINTS;
            }
            offset += first_line_len(&bytes[offset..]);
        }
        Self { checkpoints, count, len: text.len() }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn size_in_memory(&self) -> usize {
        size_of_val(self.checkpoints.as_slice())
    }

    /// The number of the line that holds this offset of the text.
    pub fn line_at(&self, text: &str, offset: usize) -> usize {
        let (number, mut end) = self.last_checkpoint(|(_, start)| *start <= offset);
        let passed = lines(&text[end..]).take_while(|line| {
            end += line.len();
            end <= offset
        });
        (number + passed.count()).min(self.count).max(1)
    }

    fn last_checkpoint(&self, is_before: impl FnMut(&(usize, usize)) -> bool) -> (usize, usize) {
        self.checkpoints[self.checkpoints.partition_point(is_before).saturating_sub(1)]
    }

    /// A byte range of whole lines that contains the page.
    pub fn span(&self, request: PageRequest) -> Range<usize> {
        let (_, start) = self.last_checkpoint(|(number, _)| *number <= request.first);
        let bytes = usize::try_from(request.tokens.saturating_mul(MAX_BYTES_PER_TOKEN));
        let max_end =
            bytes.unwrap_or(usize::MAX).saturating_add(start + 2 * BYTES_BETWEEN_CHECKPOINTS);
        let after = request.first.saturating_add(request.max_lines);
        let end = self.checkpoints.partition_point(|(number, at)| *number < after && *at < max_end);
        start..self.checkpoints.get(end).map_or(self.len, |(_, at)| *at)
    }

    /// The page, and a sentence that says where it ends. `span` is the text at [`Self::span`].
    pub fn page_in(&self, span: &str, request: PageRequest) -> (String, String) {
        let PageRequest { first, max_lines, tokens: mut tokens_left } = request;
        let (number, _) = self.last_checkpoint(|(number, _)| *number <= first);
        let (mut page, mut shown) = (String::new(), 0);
        for line in lines(span).skip(first.saturating_sub(number)).take(max_lines) {
            let size = tokens::in_text(line);
            if size > tokens_left && shown > 0 {
                break;
            }
            page.push_str(line);
            (shown, tokens_left) = (shown + 1, tokens_left.saturating_sub(size));
        }
        let (next, total) = (first + shown, self.count);
        let position = match (shown, next <= total) {
            (0, _) => format!("The file has only {}.", counted(total, "line")),
            (_, true) => {
                format!("Lines {first} to {} of {total}. Read on with offset {next}.", next - 1)
            }
            (_, false) => format!("Lines {first} to {total}: the end of the file."),
        };
        (page, position)
    }

    /// Like [`Self::page_in`], given the whole text.
    pub fn page(&self, text: &str, request: PageRequest) -> (String, String) {
        self.page_in(&text[self.span(request)], request)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_is_the_same_through_the_index_and_with_either_line_break() {
        let text: String =
            (0..600).map(|n| format!("{}{}\n", "行".repeat(n % 3), "x".repeat(n))).collect();
        let all: Vec<_> = lines(&text).collect();
        assert_eq!(all.concat(), text);
        for spelled in [text.clone(), text.replace('\n', "\r\n")] {
            let index = LineIndex::of(&spelled);
            assert_eq!(index.count(), all.len());
            for first in 1..=all.len() {
                let (page, _) =
                    index.page(&spelled, PageRequest { first, max_lines: 40, tokens: 5_000 });
                assert_eq!(
                    page.replace('\r', ""),
                    all[first - 1..all.len().min(first + 39)].concat()
                );
            }
        }
        let (index, mut offset) = (LineIndex::of(&text), 0);
        for (number, line) in (1..).zip(all) {
            assert_eq!(index.line_at(&text, offset), number);
            offset += line.len();
        }
    }
}
