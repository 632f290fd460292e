//! Styled text within a block, and how it is written so that it reads back as the same text.

use std::{ops::Range, rc::Rc};

use super::Dialect;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mark {
    Strong,
    Emphasis,
    Strikethrough,
    /// The address is encoded already.
    Link(Rc<str>),
}

#[derive(Clone, Debug)]
struct Run {
    text: String,
    is_code: bool,
    /// Outermost first.
    marks: Vec<Mark>,
}

#[derive(Clone, Debug, Default)]
pub struct Inline(Vec<Run>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    Paragraph,
    Heading,
    Cell,
}

impl Inline {
    pub fn push(&mut self, text: &str, is_code: bool, marks: &[Mark]) {
        match self.0.last_mut() {
            // Joined, so that a mention spelled in pieces is seen whole.
            Some(last) if last.is_code == is_code && last.marks == marks => last.text += text,
            _ if text.is_empty() => {}
            _ => self.0.push(Run { text: text.to_owned(), is_code, marks: marks.to_vec() }),
        }
    }

    pub fn append(&mut self, other: &Self) {
        for run in &other.0 {
            self.push(&run.text, run.is_code, &run.marks);
        }
    }

    pub fn is_blank(&self) -> bool {
        self.0.iter().all(|run| run.text.trim().is_empty())
    }

    /// The characters that [`Self::slice`] counts.
    pub fn text(&self) -> String {
        self.0.iter().map(|run| run.text.as_str()).collect()
    }

    pub fn slice(&self, bytes: Range<usize>) -> Self {
        let mut slice = Self::default();
        let mut at = 0;
        for run in &self.0 {
            let within = |offset: usize| offset.saturating_sub(at).min(run.text.len());
            slice.push(&run.text[within(bytes.start)..within(bytes.end)], run.is_code, &run.marks);
            at += run.text.len();
        }
        slice
    }

    /// The text, with each link's address after its label.
    pub fn plain(&self) -> String {
        fn link(run: &Run) -> Option<&str> {
            run.marks.iter().find_map(|mark| match mark {
                Mark::Link(address) => Some(&**address),
                _ => None,
            })
        }
        let stretches = self.0.chunk_by(|a, b| link(a) == link(b)).map(|runs| {
            let label: String = runs.iter().map(|run| run.text.as_str()).collect();
            match runs.first().and_then(link) {
                Some(address) if address != label => format!("{label} ({address})"),
                _ => label,
            }
        });
        stretches.collect()
    }

    pub fn markup(&self, dialect: Dialect, setting: Setting) -> String {
        let mut writer = Writer { out: String::new(), open: &[], space: String::new(), setting };
        for run in &self.0 {
            if run.is_code {
                writer.code(&dialect.defuse_code(&run.text), &run.marks);
            } else {
                writer.prose(&dialect.defuse(&run.text), &run.marks);
            }
        }
        writer.close_to(0);
        writer.out
    }
}

struct Writer<'a> {
    out: String,
    open: &'a [Mark],
    /// White space is held back, because a marker next to it would not count as one.
    space: String,
    setting: Setting,
}

impl<'a> Writer<'a> {
    fn prose(&mut self, text: &str, marks: &'a [Mark]) {
        for (at, c) in text.char_indices() {
            if c.is_whitespace() {
                self.space.push(c);
                continue;
            }
            self.restyle(marks);
            let rest = &text[at + c.len_utf8()..];
            match c {
                '<' => self.out += "&lt;",
                '>' => self.out += "&gt;",
                '&' if continues_entity(rest) => self.out += "&amp;",
                _ if self.is_markup(c, rest) => self.out.extend(['\\', c]),
                _ => self.out.push(c),
            }
        }
    }

    /// Escapes are sparing, since each one would break a bare web address.
    fn is_markup(&self, c: char, rest: &str) -> bool {
        let starts_line = |text: &str| text.is_empty() || text.ends_with('\n');
        let after_word = self.out.ends_with(char::is_alphanumeric);
        match c {
            '\\' | '`' | '*' | '~' => true,
            '[' | ']' if self.open.iter().any(|mark| matches!(mark, Mark::Link(_))) => true,
            '[' => self.out.is_empty() || self.out.ends_with(['!', ']', '\n']),
            ']' => rest.starts_with(['(', '[', ':']),
            '_' => !after_word,
            '#' => !after_word && !rest.starts_with(char::is_alphanumeric),
            '|' => self.setting == Setting::Cell || starts_line(&self.out),
            '-' | '+' | '=' => starts_line(&self.out),
            ':' => starts_line(&self.out) && rest.starts_with('-'),
            '.' | ')' => {
                after_word
                    && !rest.starts_with(|next: char| !next.is_whitespace())
                    && starts_line(self.out.trim_end_matches(|c: char| c.is_ascii_digit()))
            }
            _ => false,
        }
    }

    fn code(&mut self, code: &str, marks: &'a [Mark]) {
        self.restyle(marks);
        let ticks = "`".repeat(longest_backtick_run(code) + 1);
        let is_padded = code.starts_with(' ') && code.ends_with(' ') && !code.trim().is_empty();
        let pad = if is_padded || code.contains('`') { " " } else { "" };
        let code = if self.setting == Setting::Cell { &code.replace('|', "\\|") } else { code };
        self.out.extend([&ticks, pad, code, pad, &ticks]);
    }

    /// Gets ready for the next visible character.
    fn restyle(&mut self, marks: &'a [Mark]) {
        let kept = self.open.iter().zip(marks).take_while(|(open, mark)| open == mark).count();
        self.close_to(kept);
        if !self.out.is_empty() {
            self.out += match (self.space.contains(['\n', '\r']), self.setting) {
                (false, _) => &self.space,
                (true, Setting::Paragraph) => "\n",
                (true, Setting::Heading | Setting::Cell) => " ",
            };
        }
        self.space.clear();
        for mark in &marks[kept..] {
            // An exclamation mark would turn the link into an image.
            if matches!(mark, Mark::Link(_)) && self.out.ends_with('!') {
                self.out.insert(self.out.len() - 1, '\\');
            }
            self.out += mark.opener();
        }
        self.open = marks;
    }

    fn close_to(&mut self, depth: usize) {
        for mark in self.open[depth..].iter().rev() {
            match mark {
                Mark::Link(address) => self.out.extend(["](", address, ")"]),
                symmetric => self.out += symmetric.opener(),
            }
        }
        self.open = &self.open[..depth];
    }
}

impl Mark {
    /// A link to a web or mail address, encoded so that nothing in it can end the link.
    pub fn link(address: &str, longest: usize) -> Option<Self> {
        let (scheme, _) = address.split_once(':')?;
        let mut encoded = String::new();
        for (at, byte) in address.bytes().enumerate() {
            let is_entity = byte == b'&' && continues_entity(&address[at + 1..]);
            if byte.is_ascii_graphic() && !b"<>()\\|`\"".contains(&byte) && !is_entity {
                encoded.push(char::from(byte));
            } else {
                encoded += &format!("%{byte:02X}");
            }
        }
        let is_known = matches!(scheme.to_ascii_lowercase().as_str(), "http" | "https" | "mailto");
        (is_known && encoded.len() <= longest).then(|| Self::Link(encoded.into()))
    }

    fn opener(&self) -> &'static str {
        match self {
            Self::Strong => "**",
            Self::Emphasis => "*",
            Self::Strikethrough => "~~",
            Self::Link(_) => "[",
        }
    }
}

fn continues_entity(rest: &str) -> bool {
    rest.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '#').starts_with(';')
}

pub fn longest_backtick_run(code: &str) -> usize {
    code.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}
