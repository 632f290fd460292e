//! Keeps tagged reasoning, fences and tool calls out of the chat. Tags inside
//! Markdown code are left alone, since there the model is talking about them.

use super::{Filter, Filtered, Hook, position::Position};
use crate::session::fence;

const REASONING: [&str; 4] = ["think", "thinking", "thought", "reasoning"];
const CALLS: [&str; 5] = ["tool_call", "tool_calls", "tool_use", "function_call", "function_calls"];
const FENCES: [&str; 7] = [
    fence::NOTE,
    fence::DATA,
    "tool_result",
    "tool_response",
    "memory",
    "memory-context",
    "memory_context",
];
const LONGEST_TAG: usize = 120;

pub struct InternalTags;

impl Hook for InternalTags {
    fn before_model(&self) -> Option<Box<dyn Filter>> {
        Some(Box::<TagFilter>::default())
    }
}

#[derive(Default)]
struct TagFilter {
    /// What may be the start of a tag.
    tag: String,
    hidden: Option<Hidden>,
    position: Position,
}

struct Hidden {
    closer: String,
    opener: String,
    text: String,
    /// It opened in mid-sentence, so if it never closes it was only a mention of the tag.
    mid_line: bool,
}

impl Filter for TagFilter {
    fn push(&mut self, chunk: &str) -> Filtered {
        let mut passed = Filtered::default();
        chunk.chars().for_each(|c| self.read(c, &mut passed));
        passed
    }

    fn finish(&mut self) -> Filtered {
        let mut passed = Filtered::default();
        let mention =
            |hidden: &Hidden| hidden.mid_line && !hidden.text.trim_start().starts_with(['{', '[']);
        if let Some(Hidden { opener, text, .. }) = self.hidden.take().filter(mention) {
            passed.text = opener;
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
            if c == '>' {
                return self.close_tag(passed);
            }
            if !matches!(c, '<' | '\n' | '`') && self.tag.len() < LONGEST_TAG {
                return self.tag.push(c);
            }
            passed.text += &std::mem::take(&mut self.tag);
            self.position.mid_line = true;
        }
        let before = self.position;
        self.position.advance(c);
        if c == '<' && !self.position.in_code() {
            self.position.mid_line = before.mid_line;
            self.tag.push(c);
        } else {
            passed.text.push(c);
        }
    }

    fn close_tag(&mut self, passed: &mut Filtered) {
        let tag = std::mem::take(&mut self.tag) + ">";
        let closes = tag.starts_with("</");
        let name = tag
            .trim_start_matches(['<', '/'])
            .split([' ', '>'])
            .next()
            .unwrap_or_default()
            .to_lowercase();
        let is_reasoning = REASONING.contains(&name.as_str());
        if !is_reasoning && !CALLS.contains(&name.as_str()) && !FENCES.contains(&name.as_str()) {
            passed.text += &tag;
            self.position.mid_line = true;
        } else if !closes {
            let (closer, mid_line) = (format!("</{name}>"), self.position.mid_line);
            self.hidden = Some(Hidden { closer, opener: tag, text: String::new(), mid_line });
        } else if is_reasoning {
            // Some templates write the opening tag themselves, so all the text so far was reasoning.
            *passed = Filtered { restart: true, text: String::new() };
            self.position.mid_line = false;
        }
    }
}
