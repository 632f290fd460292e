//! Turns untrusted Markdown into messages that a platform can take. It does no I/O.
//!
//! The text is parsed once and written out again, so none of the author's markup reaches the
//! platform unchecked: raw HTML becomes text, an image becomes a link, and a mention notifies only
//! somebody whom the caller lists.

mod adapt;
mod block;
mod dialect;
mod inline;
mod links;
mod mentions;
mod parse;
mod preprocess;
mod split;
mod table;
#[cfg(test)]
mod tests;
mod url;
mod write;

pub use dialect::Dialect;
use inline::Inline;
pub use links::{addresses, can_carry_data, trim_unfinished_link, unlink_unknown};
use mentions::Mentions;
pub use mentions::{code_ranges, mentions, replace_mentions, with_plain_mentions};
pub use url::escape_address;
use write::TextContext;

use crate::UserId;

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
    /// The same words with no styling. They are not escaped, so show them only as literal text. A
    /// live mention stands here as in `markup`, since its name proves nothing.
    pub plain: String,
    /// The people whom `markup` notifies.
    pub pings: Vec<UserId>,
}

/// What rendered text may do.
#[derive(Clone, Copy, Debug)]
pub struct Allowed<'a> {
    /// False for a call that cannot switch previews off: every address is then shown as code, and
    /// so is whatever looks like a host name.
    pub links: bool,
    /// The people whose mentions are live.
    pub pings: &'a [UserId],
}

/// What the markup is written for.
#[derive(Clone, Copy, Debug)]
struct Target {
    dialect: Dialect,
    has_links: bool,
}

/// Renders Markdown as messages, split between blocks where possible. A limit below 256 counts as
/// 256, and blank text has no parts. It notifies nobody.
pub fn render(markdown: &str, dialect: Dialect, limit: Limit) -> Vec<Part> {
    render_allowing(markdown, dialect, limit, Allowed { links: true, pings: &[] })
}

/// Like [`render`], without [links](Allowed::links).
pub fn render_unlinked(markdown: &str, dialect: Dialect, limit: Limit) -> Vec<Part> {
    render_allowing(markdown, dialect, limit, Allowed { links: false, pings: &[] })
}

pub fn render_allowing(
    markdown: &str,
    dialect: Dialect,
    limit: Limit,
    allowed: Allowed<'_>,
) -> Vec<Part> {
    Layout { dialect, limit, max_messages: usize::MAX }.render(markdown, allowed)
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
        let allowed = Allowed { links: true, pings: &[] };
        markdown.len() <= ALWAYS_FITS || self.render(markdown, allowed).len() <= self.max_messages
    }

    /// Stops soon after `max_messages`.
    fn render(self, markdown: &str, allowed: Allowed<'_>) -> Vec<Part> {
        let Self { dialect, limit, max_messages } = self;
        let target = Target { dialect, has_links: allowed.links };
        let (markdown, mentions) = Mentions::take_from(markdown, dialect, allowed.pings);
        let blocks = parse::blocks(&markdown, mentions, limit.size() / 4);
        split::into_parts(adapt::to_target(blocks, target), target, limit, max_messages)
    }
}

impl Dialect {
    /// Escapes any text as one paragraph that reads as typed. Blank lines and indents are not kept.
    /// An address is shown as code, since nobody has checked where it leads.
    pub fn literal(self, text: &str) -> String {
        // Discord links only an address that has its scheme.
        let has_links = self == Self::Discord && url::find(text).is_none();
        Inline::literal(text).markup(Target { dialect: self, has_links }, TextContext::Paragraph)
    }

    /// Wraps any text in a code block that it cannot break out of. It needs lines of its own.
    pub fn code_block(self, text: &str) -> String {
        block::code_block("", text, Target { dialect: self, has_links: true })
    }
}
