//! The content of one Slack message, and how Markdown is split into such parts.

use slack_morphism::prelude::*;
use teamhand_protocol::markdown::{self, Dialect, Layout, Limit};

/// The limit for one message. Slack takes 12,000, and may count an emoji twice.
pub const MARKDOWN_LIMIT: Limit = Limit::Characters(11_000);
/// How an answer is split into messages. The longest answer that is posted as text takes two if it
/// is plain prose.
pub const LAYOUT: Layout =
    Layout { dialect: Dialect::Slack, limit: MARKDOWN_LIMIT, max_messages: 4 };
/// `chat.update` refuses a `text` of more than 4,000 characters.
const MAX_FALLBACK_BYTES: usize = 3_900;

pub struct MessagePart {
    /// What notifications and screen readers show. It is not escaped yet.
    pub plain: String,
    pub body: Body,
}

pub enum Body {
    Markdown(String),
    /// Blocks in which nothing is markup or a link.
    Literal(Vec<SlackBlock>),
}

impl MessagePart {
    pub fn from_markdown(text: &str) -> Vec<Self> {
        let parts = markdown::render(text, Dialect::Slack, MARKDOWN_LIMIT).into_iter();
        parts.map(|part| Self { plain: part.plain, body: Body::Markdown(part.markup) }).collect()
    }

    pub fn for_post(&self) -> SlackMessageContent {
        let blocks = match &self.body {
            Body::Markdown(text) => {
                vec![SlackBlock::Markdown(SlackMarkdownBlock::new(text.clone()))]
            }
            Body::Literal(blocks) => blocks.clone(),
        };
        SlackMessageContent::new().with_text(fallback(&self.plain)).with_blocks(blocks)
    }

    /// The content for an edit, which cannot turn previews off and so holds nothing that Slack
    /// links.
    pub fn for_edit(&self) -> SlackMessageContent {
        let blocks = match &self.body {
            Body::Markdown(_) => vec![paragraph(vec![literal(&self.plain, None)])],
            Body::Literal(blocks) => blocks.clone(),
        };
        SlackMessageContent::new().with_text(fallback(&unlinked(&self.plain))).with_blocks(blocks)
    }

    /// The Markdown as bare text, for when Slack refuses the blocks that it makes of it, such as a
    /// table that is too large.
    pub fn without_blocks(&self) -> Option<SlackMessageContent> {
        match &self.body {
            Body::Markdown(text) => Some(SlackMessageContent::new().with_text(text.clone())),
            Body::Literal(_) => None,
        }
    }
}

pub fn literal(text: &str, style: Option<SlackRichTextStyle>) -> SlackRichTextInlineElement {
    SlackRichTextInlineElement::Text(SlackRichTextText { text: text.to_owned(), style })
}

pub fn paragraph(elements: Vec<SlackRichTextInlineElement>) -> SlackBlock {
    let section = SlackRichTextElement::Section(SlackRichTextSection { elements });
    SlackBlock::RichText(SlackRichTextBlock::new(vec![section]))
}

/// The message's `text` field: escaped, cut to length, and with anything that could notify somebody
/// or load content broken up.
fn fallback(plain: &str) -> String {
    let start = &plain[..plain.floor_char_boundary(MAX_FALLBACK_BYTES + 1)];
    let mut escaped = String::with_capacity(start.len());
    for c in Dialect::Slack.defuse(start).chars() {
        if escaped.len() >= MAX_FALLBACK_BYTES {
            return escaped + "…";
        }
        match c {
            '&' => escaped += "&amp;",
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            _ => escaped.push(c),
        }
    }
    if start.len() < plain.len() { escaped + "…" } else { escaped }
}

/// Puts an invisible space into `https://…` and names such as `example.com`, which Slack would
/// link.
fn unlinked(text: &str) -> String {
    let mut broken = String::with_capacity(text.len());
    for c in text.chars() {
        if (c == '/' && broken.ends_with(':')) || (c.is_alphabetic() && broken.ends_with('.')) {
            broken.push('\u{200B}');
        }
        broken.push(c);
    }
    broken
}
