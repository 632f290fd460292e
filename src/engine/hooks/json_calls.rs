//! Removes from a streamed reply any tool call written as bare JSON or Python. It is never run.

use std::sync::LazyLock;

use regex::Regex;

use super::{FilteredText, Hook, TextFilter, position::Position};
use crate::text::pattern;

/// Enough for the longest name and the key after it.
const LOOK_AHEAD_BYTES: usize = 120;

static OPENING: LazyLock<Regex> = LazyLock::new(|| {
    // Plenty of ordinary JSON has a name and parameters, so there the name must look like a tool's.
    pattern(
        r#"(?x-u) ^ \[? \s* \{ \s* (?:
            "type" \s*:\s* "function" \s*,\s* "name" \s*:\s* "[\w.-]+" \s*,\s* "(?:arguments|parameters)"
            | "(?:name|tool)" \s*:\s* (?: "[\w.-]+" \s*,\s* "arguments" | "[\w.-]+_\w+" \s*,\s* "parameters" )
            | "(?:tool_calls|tool_uses|function_call)"
            | "recipient_name"
        ) \s*:
        # Llama writes calls as a Python list.
        | ^ \[ \w+_\w+ \( \w+ ="#,
    )
});

pub struct JsonCalls;

impl Hook for JsonCalls {
    fn before_model(&self) -> Option<Box<dyn TextFilter>> {
        Some(Box::<CallFilter>::default())
    }
}

#[derive(Default)]
struct CallFilter {
    position: Position,
    /// The start of an object that began a line.
    suspect: String,
    /// How deep we are inside a call.
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl TextFilter for CallFilter {
    fn push(&mut self, chunk: &str, last: bool) -> FilteredText {
        let (mut text, mut removed_a_call) = (String::new(), false);
        for c in chunk.chars() {
            if self.depth > 0 {
                self.skip(c);
                continue;
            }
            let starts_line = !self.position.mid_line;
            self.position.advance(c);
            let may_open = matches!(c, '{' | '[') && starts_line && !self.position.in_code();
            if self.suspect.is_empty() && !may_open {
                text.push(c);
                continue;
            }
            self.suspect.push(c);
            if matches!(c, ':' | '=') && OPENING.is_match(&self.suspect) {
                self.depth = self.suspect.matches(['[', '{']).count();
                self.suspect.clear();
                removed_a_call = true;
            } else if matches!(c, '}' | ']') || self.suspect.len() > LOOK_AHEAD_BYTES {
                text += &std::mem::take(&mut self.suspect);
            }
        }
        if last {
            text += &std::mem::take(self).suspect;
        }
        FilteredText { restart: false, removed_a_call, text }
    }
}

impl CallFilter {
    fn skip(&mut self, c: char) {
        match (std::mem::take(&mut self.escaped), self.in_string, c) {
            (false, true, '\\') => self.escaped = true,
            (false, _, '"') => self.in_string = !self.in_string,
            (_, false, '{' | '[') => self.depth += 1,
            (_, false, '}' | ']') => self.depth -= 1,
            _ => {}
        }
    }
}
