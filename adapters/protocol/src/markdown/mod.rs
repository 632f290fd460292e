//! Turns untrusted Markdown into messages that a platform can take.
//!
//! The text is parsed once and written out again, so no markup of the author's reaches the platform
//! unread: raw HTML becomes text, an image becomes a link, and mentions are defused.

mod block;
mod dialect;
mod inline;
mod parse;
mod split;
#[cfg(test)]
mod tests;

pub use dialect::Dialect;

/// How long one message may be, in what the platform counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Characters(usize),
    Bytes(usize),
}

impl Limit {
    /// The deepest nesting and a link need this much room around a character.
    const SMALLEST: usize = 256;

    fn size(self) -> usize {
        let (Self::Characters(size) | Self::Bytes(size)) = self;
        size.max(Self::SMALLEST)
    }

    fn measure(self, text: &str) -> usize {
        match self {
            Self::Characters(_) => text.chars().count(),
            Self::Bytes(_) => text.len(),
        }
    }
}

/// One message, which renders on its own.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Part {
    /// In the dialect, and within the limit.
    pub markup: String,
    /// The same words with no styling. They are not escaped, so show them only as literal text.
    pub plain: String,
}

/// Splits between blocks where it can. A limit below 256 counts as 256; blank text has no parts.
pub fn render(markdown: &str, dialect: Dialect, limit: Limit) -> Vec<Part> {
    let blocks = parse::blocks(markdown, limit.size() / 4);
    split::into_parts(blocks, dialect, limit)
}
