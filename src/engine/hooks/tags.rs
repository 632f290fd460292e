//! Filters a model's streamed reply: removes tagged reasoning, tool calls and copies of the
//! prompt's tagged sections. A marker in Markdown code, or one that stands in a sentence like a
//! word, is left alone: there the model is talking about it.

use std::mem::take;

use super::{
    FilteredText, Hook, TextFilter,
    markup::{self, Block, Marker, Match},
    position::Position,
};

/// How many openers that never close are read past at the end of a reply. Each costs another pass.
const MAX_UNCLOSED: usize = 4;
/// How much of the hidden text's end is kept, which is longer than any closer.
const TAIL_BYTES: usize = 256;

pub struct InternalTags;

impl Hook for InternalTags {
    fn before_model(&self) -> Option<Box<dyn TextFilter>> {
        Some(Box::<TagFilter>::default())
    }
}

#[derive(Default)]
struct TagFilter {
    state: State,
    /// `position`, `last` and `last_visible` describe the text that was let through.
    position: Position,
    last: Option<char>,
    last_visible: Option<char>,
    /// A closing tag of reasoning no longer means that all before it was reasoning.
    has_reasoned: bool,
    is_wrapped: bool,
}

#[derive(Default)]
enum State {
    /// Ordinary text, which is let through.
    #[default]
    Text,
    /// What may be the start of a marker.
    Partial(String),
    /// A marker in a sentence. What follows, past one space, shows whether it is a word.
    InSentence { text: String, marker: Marker, has_space: bool },
    /// Inside a block that is being removed.
    Hidden(Hidden),
    /// A closing tag of reasoning in code, and all after it. It is real if the code never closes.
    InOpenCode { text: String, rest: String },
}

struct Hidden {
    block: Block,
    /// `closer` and `tail` are normalised by [`markup::folded`].
    closer: String,
    tail: String,
    /// The opener and the text after it, kept if the opener may be only a mention. They are shown
    /// if it never closes.
    mention: Option<(String, String)>,
}

impl TextFilter for TagFilter {
    fn push(&mut self, chunk: &str, last: bool) -> FilteredText {
        let mut passed = FilteredText::default();
        self.read_all(chunk, &mut passed);
        if last {
            self.finish(&mut passed);
        }
        passed
    }
}

impl TagFilter {
    /// Decides on whatever is still held back, and starts afresh.
    fn finish(&mut self, passed: &mut FilteredText) {
        let mut unclosed = 0;
        loop {
            match take(&mut self.state) {
                State::Text => break,
                // The output limit came inside a special token.
                State::Partial(text) if self.is_cut_token(&text) => {}
                State::Partial(text) => self.reject(&text, passed),
                State::InSentence { text, marker, .. } => {
                    if markup::is_special(&text) || self.ends_sentence() {
                        self.apply(text, marker, passed);
                    } else {
                        self.emit(&text, passed);
                    }
                }
                State::Hidden(Hidden { mention: Some((opener, rest)), .. }) if !is_call(&rest) => {
                    unclosed += 1;
                    passed.text += &opener;
                    match unclosed < MAX_UNCLOSED {
                        true => self.read_all(&rest, passed),
                        false => passed.text += &rest,
                    }
                }
                State::Hidden(hidden) => passed.removed_a_call |= hidden.block == Block::Call,
                State::InOpenCode { text, rest } => {
                    if self.code_closes_in(&rest) {
                        self.has_reasoned = true;
                        self.emit(&text, passed);
                    } else {
                        self.restart(passed);
                    }
                    self.read_all(&rest, passed);
                }
            }
        }
        *self = Self::default();
    }

    fn read_all(&mut self, text: &str, passed: &mut FilteredText) {
        text.chars().for_each(|c| self.read(c, passed));
    }

    fn read(&mut self, c: char, passed: &mut FilteredText) {
        match take(&mut self.state) {
            State::Text => self.match_marker(c.encode_utf8(&mut [0; 4]), passed),
            State::Partial(mut text) => {
                text.push(c);
                self.match_marker(&text, passed);
            }
            State::InSentence { text, marker, has_space: false } if c == ' ' => {
                self.state = State::InSentence { text, marker, has_space: true };
            }
            State::InSentence { text, marker, has_space } => {
                match self.is_word(&text, &marker, has_space, c) {
                    true => self.emit(&text, passed),
                    false => self.apply(text, marker, passed),
                }
                self.read_all(if has_space { " " } else { "" }, passed);
                self.read(c, passed);
            }
            State::Hidden(hidden) => self.hide(hidden, c, passed),
            State::InOpenCode { text, rest } if rest.is_empty() && c == '`' => {
                self.emit(&text, passed);
                self.read(c, passed);
            }
            State::InOpenCode { text, mut rest } => {
                rest.push(c);
                self.state = State::InOpenCode { text, rest };
            }
        }
    }

    fn match_marker(&mut self, text: &str, passed: &mut FilteredText) {
        let marker = match markup::recognise(text, !self.position.mid_line) {
            Match::No => return self.reject(text, passed),
            Match::Partial => return self.state = State::Partial(text.into()),
            Match::Whole(marker) => marker,
        };
        let (position, text) = (self.next_position(), text.to_owned());
        if !position.in_code() {
            if position.mid_line && matches!(self.last, Some(' ' | '(' | '"' | '\'')) {
                self.state = State::InSentence { text, marker, has_space: false };
            } else {
                self.apply(text, marker, passed);
            }
        } else if marker == Marker::EndsReasoning
            && !self.has_reasoned
            && !position.in_indented_code()
        {
            // Reasoning whose opening tag was left out can itself leave code open.
            self.state = State::InOpenCode { text, rest: String::new() };
        } else {
            self.emit(&text, passed);
        }
    }

    /// Lets the first character through. A marker may still start at any of the others.
    fn reject(&mut self, text: &str, passed: &mut FilteredText) {
        let (first, rest) = text.split_at(text.ceil_char_boundary(1));
        self.emit(first, passed);
        self.read_all(rest, passed);
    }

    fn emit(&mut self, text: &str, passed: &mut FilteredText) {
        passed.text += text;
        for c in text.chars() {
            self.position.advance(c);
            self.last = Some(c);
            self.last_visible = Some(c).filter(|c| !c.is_whitespace()).or(self.last_visible);
        }
    }

    fn apply(&mut self, text: String, marker: Marker, passed: &mut FilteredText) {
        // A run of backticks ends here, although nothing is let through.
        if self.last == Some('`') {
            self.position = self.next_position();
        }
        match marker {
            Marker::Opens(block, closer) => {
                let may_be_mention = self.position.mid_line
                    && !markup::is_special(&text)
                    && !text.contains('=')
                    && closer.starts_with("</")
                    && (self.last == Some(' ') || !self.ends_sentence());
                self.state = State::Hidden(Hidden {
                    block,
                    closer: closer.chars().filter_map(markup::folded).collect(),
                    tail: String::new(),
                    mention: may_be_mention.then(|| (text, String::new())),
                });
            }
            Marker::EndsReasoning if !self.has_reasoned => self.restart(passed),
            Marker::Wrapper { opens: true } if self.has_reasoned && self.last_visible.is_none() => {
                self.is_wrapped = true;
            }
            Marker::Wrapper { opens: false } if self.is_wrapped => {}
            Marker::Wrapper { .. } => self.emit(&text, passed),
            Marker::EndsReasoning | Marker::Stray => {}
        }
    }

    fn hide(&mut self, mut hidden: Hidden, c: char, passed: &mut FilteredText) {
        hidden.mention.iter_mut().for_each(|(_, rest)| rest.push(c));
        hidden.tail.extend(markup::folded(c));
        if !hidden.closer.is_empty() && hidden.tail.ends_with(&hidden.closer) {
            self.has_reasoned |= hidden.block == Block::Reasoning;
            passed.removed_a_call |= hidden.block == Block::Call;
            return;
        }
        // Reasoning whose opening tag was left out can name a tag that it never closes.
        let end_of_reasoning = if hidden.mention.is_some() { "</think>" } else { "\n</think>" };
        if !self.has_reasoned && hidden.tail.ends_with(end_of_reasoning) {
            return self.restart(passed);
        }
        if hidden.tail.len() > 2 * TAIL_BYTES {
            hidden.tail.drain(..hidden.tail.floor_char_boundary(TAIL_BYTES));
        }
        self.state = State::Hidden(hidden);
    }

    /// Discards the text so far, which has turned out to be reasoning.
    fn restart(&mut self, passed: &mut FilteredText) {
        *self = Self { has_reasoned: true, ..Self::default() };
        *passed = FilteredText { restart: true, ..FilteredText::default() };
    }

    fn is_word(&self, text: &str, marker: &Marker, has_space: bool, next: char) -> bool {
        match (has_space, self.ends_sentence()) {
            (false, _) => ",.;:)\"'".contains(next),
            (true, true) => next.is_lowercase() && !markup::is_special(text),
            (true, false) if *marker == Marker::EndsReasoning && next.is_uppercase() => false,
            (true, false) => !"<{[\n".contains(next),
        }
    }

    fn ends_sentence(&self) -> bool {
        self.last_visible.is_some_and(|c| ".!?。！？".contains(c))
    }

    /// Where the next character stands, if it is no backtick.
    fn next_position(&self) -> Position {
        let mut position = self.position;
        if self.last == Some('`') {
            position.advance(' ');
        }
        position
    }

    fn is_cut_token(&self, text: &str) -> bool {
        markup::is_special(text) && !text.starts_with("<| ") && !self.next_position().in_code()
    }

    /// Whether the open code closes in `rest`, which an odd count of backticks or fences shows.
    fn code_closes_in(&self, rest: &str) -> bool {
        let marks = match self.next_position().in_fence() {
            true => rest.matches("```").count() + rest.matches("~~~").count(),
            false => rest.lines().next().unwrap_or_default().matches('`').count(),
        };
        marks % 2 == 1
    }
}

/// Whether what follows an opener is a call that was cut off, and not the rest of a sentence.
fn is_call(text: &str) -> bool {
    text.trim_start().starts_with(['{', '[', '<']) || text.contains("<arg_key>")
}
