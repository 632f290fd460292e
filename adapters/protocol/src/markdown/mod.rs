//! Turns untrusted Markdown into messages that a platform can take. It does no I/O.
//!
//! The text is parsed once and written out again, so none of the author's markup reaches the
//! platform unchecked: raw HTML becomes text, an image becomes a link, and mentions notify nobody.

mod adapt;
mod block;
mod dialect;
mod inline;
mod parse;
mod preprocess;
mod split;
mod table;
#[cfg(test)]
mod tests;
mod url;
mod write;

use inline::Inline;
use write::TextContext;

pub use dialect::Dialect;

/// How long one message may be, in what the platform counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// Counted in UTF-16 units, so it also holds on a platform that counts code points.
    Characters(usize),
    Bytes(usize),
}

impl Limit {
    /// The smallest limit. One character in a link at the deepest nesting needs this much space.
    const MIN_SIZE: usize = 256;

    fn size(self) -> usize {
        let (Self::Characters(size) | Self::Bytes(size)) = self;
        size.max(Self::MIN_SIZE)
    }

    fn measure(self, text: &str) -> usize {
        match self {
            Self::Characters(_) => text.chars().map(char::len_utf16).sum(),
            Self::Bytes(_) => text.len(),
        }
    }
}

/// One message, which renders on its own.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Part {
    /// The text in the dialect, within the limit.
    pub markup: String,
    /// The same words with no styling. They are not escaped, so show them only as literal text.
    pub plain: String,
}

/// What the markup is written for.
#[derive(Clone, Copy, Debug)]
struct Target {
    dialect: Dialect,
    has_links: bool,
}

/// Renders Markdown as messages, split between blocks where possible. A limit below 256 counts as
/// 256, and blank text has no parts.
pub fn render(markdown: &str, dialect: Dialect, limit: Limit) -> Vec<Part> {
    render_for(markdown, Target { dialect, has_links: true }, limit, usize::MAX)
}

/// Like [`render`], for a call that cannot switch previews off: every address is shown as code,
/// and so is whatever looks like a host name.
pub fn render_unlinked(markdown: &str, dialect: Dialect, limit: Limit) -> Vec<Part> {
    render_for(markdown, Target { dialect, has_links: false }, limit, usize::MAX)
}

fn render_for(markdown: &str, target: Target, limit: Limit, max_parts: usize) -> Vec<Part> {
    let blocks = parse::blocks(markdown, limit.size() / 4);
    split::into_parts(adapt::to_target(blocks, target), target, limit, max_parts)
}

/// How a platform splits text into messages, and how many of them one text may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub dialect: Dialect,
    pub limit: Limit,
    pub max_messages: usize,
}

impl Layout {
    /// Whether the rendered text is within `max_messages`. Tables and rules can make it a hundred
    /// times as long as its Markdown, so rendering stops once it is over.
    pub fn fits(self, markdown: &str) -> bool {
        /// Bytes that are too few to fill a message, so most answers are not rendered twice.
        const ALWAYS_FITS: usize = 96;
        let target = Target { dialect: self.dialect, has_links: true };
        markdown.len() <= ALWAYS_FITS
            || render_for(markdown, target, self.limit, self.max_messages).len()
                <= self.max_messages
    }
}

impl Dialect {
    /// Escapes any text as one paragraph that reads as typed. Blank lines and indents are not kept.
    pub fn literal(self, text: &str) -> String {
        Inline::literal(text)
            .markup(Target { dialect: self, has_links: true }, TextContext::Paragraph)
    }

    /// Wraps any text in a code block that it cannot break out of. It needs lines of its own.
    pub fn code_block(self, text: &str) -> String {
        block::code_block("", text, Target { dialect: self, has_links: true })
    }
}
