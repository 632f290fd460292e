//! Keeps tagged reasoning, fences and tool calls out of the chat. A tag in Markdown code, or one
//! that stands in a sentence like a word, is left alone: there the model is talking about it.

use super::{Filter, Filtered, Hook, position::Position};
use crate::session::fence;

const REASONING: [&str; 4] = ["think", "thinking", "thought", "reasoning"];
const CALLS: [&str; 5] = ["tool_call", "tool_calls", "tool_use", "function_call", "function_calls"];
const FENCES: [&str; 6] =
    [fence::NOTE, fence::DATA, "tool_result", "tool_response", fence::MEMORY, "memory_context"];
const LONGEST_TAG: usize = 120;

pub struct InternalTags;

impl Hook for InternalTags {
    fn before_model(&self) -> Option<Box<dyn Filter>> {
        Some(Box::<TagFilter>::default())
    }
}

#[derive(Default)]
struct TagFilter {
    /// What may be the start of a tag, or a whole one until the next character shows what it is.
    tag: String,
    follows_space: bool,
    hidden: Option<Hidden>,
    position: Position,
    /// The last few characters, whatever became of them.
    latest: String,
    has_reasoned: bool,
}

struct Hidden {
    closer: String,
    opener: String,
    text: String,
    /// It opened in mid-line, so if it never closes it was only a mention of the tag.
    mid_line: bool,
}

impl Filter for TagFilter {
    fn push(&mut self, chunk: &str) -> Filtered {
        let mut passed = Filtered::default();
        for c in chunk.chars() {
            self.read(c, &mut passed);
            self.watch_for_bare_closer(c, &mut passed);
        }
        passed
    }

    fn finish(&mut self) -> Filtered {
        let mut passed = Filtered::default();
        if self.tag.ends_with('>') {
            self.settle_tag(' ', &mut passed);
        }
        let mention =
            |hidden: &Hidden| hidden.mid_line && !hidden.text.trim_start().starts_with(['{', '[']);
        if let Some(Hidden { opener, text, .. }) = self.hidden.take().filter(mention) {
            passed.text += &opener;
            text.chars().for_each(|c| self.read(c, &mut passed));
            if let Some(Hidden { opener, text, .. }) = self.hidden.take().filter(mention) {
                passed.text.extend([opener, text]);
            }
        }
        passed.text += &std::mem::take(self).tag;
        passed
    }
}

impl TagFilter {
    fn read(&mut self, c: char, passed: &mut Filtered) {
        if self.tag.ends_with('>') {
            self.settle_tag(c, passed);
        }
        if let Some(hidden) = &mut self.hidden {
            hidden.text.push(c);
            let end = hidden
                .text
                .len()
                .checked_sub(hidden.closer.len())
                .and_then(|at| hidden.text.get(at..));
            if end.is_some_and(|end| end.eq_ignore_ascii_case(&hidden.closer)) {
                self.hidden = None;
            }
            return;
        }
        if !self.tag.is_empty() {
            if !matches!(c, '<' | '\n' | '`') && self.tag.len() < LONGEST_TAG {
                return self.tag.push(c);
            }
            self.let_tag_through(passed);
        }
        let before = self.position;
        self.position.advance(c);
        if c == '<' && !self.position.in_code() {
            self.position.mid_line = before.mid_line;
            self.follows_space = self.latest.ends_with([' ', '(', '"', '\'']);
            self.tag.push(c);
        } else {
            passed.text.push(c);
        }
    }

    fn settle_tag(&mut self, next: char, passed: &mut Filtered) {
        let name = self
            .tag
            .trim_start_matches(['<', '/'])
            .split([' ', '>'])
            .next()
            .unwrap_or_default()
            .to_lowercase();
        let [is_reasoning, is_call, is_fence] =
            [&REASONING[..], &CALLS, &FENCES].map(|names| names.contains(&name.as_str()));
        let is_word = self.position.mid_line && self.follows_space && " ,.;:)\"'".contains(next);
        if is_word || !(is_reasoning || is_call || is_fence) {
            return self.let_tag_through(passed);
        }
        let tag = std::mem::take(&mut self.tag);
        if !tag.starts_with("</") {
            passed.held_a_call |= is_call;
            let (closer, mid_line) = (format!("</{name}>"), self.position.mid_line);
            self.hidden = Some(Hidden { closer, opener: tag, text: String::new(), mid_line });
        } else if is_reasoning && !self.has_reasoned {
            self.restart(passed);
        }
        self.has_reasoned |= is_reasoning;
    }

    fn let_tag_through(&mut self, passed: &mut Filtered) {
        passed.text += &std::mem::take(&mut self.tag);
        self.position.mid_line = true;
    }

    /// Some templates write the opening tag themselves. The reasoning can then leave code or a
    /// fence open, which must not hide the line that ends it.
    fn watch_for_bare_closer(&mut self, c: char, passed: &mut Filtered) {
        self.latest.push(c);
        self.has_reasoned |= self.position.in_code() && self.latest.ends_with("<think>");
        if !self.has_reasoned && self.latest.ends_with("\n</think>") {
            self.restart(passed);
        }
        if self.latest.len() > 256 {
            self.latest.drain(..self.latest.floor_char_boundary(200));
        }
    }

    /// All the text so far was reasoning.
    fn restart(&mut self, passed: &mut Filtered) {
        *self = Self { has_reasoned: true, ..Self::default() };
        *passed = Filtered { restart: true, ..Filtered::default() };
    }
}
