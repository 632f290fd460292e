//! Estimates tokens without a tokenizer, and cuts text to a number of them. Four ASCII bytes or one
//! other character make a token. The provider's own counts correct the estimate.

use teamhand_llm::{Message, ToolCall, ToolSpec};

const IMAGE_TOKENS: u64 = 1_600;
const FRAMING_TOKENS: u64 = 6;

/// A byte's size in quarters of a token, so that pieces add up.
pub(super) fn weight(byte: u8) -> u64 {
    match byte {
        0x00..0x80 => 1,
        0x80..0xc0 => 0,
        0xc0.. => 4,
    }
}

pub fn in_text(text: &str) -> u64 {
    let quarters = if text.is_ascii() { text.len() as u64 } else { text.bytes().map(weight).sum() };
    quarters.div_ceil(4)
}

pub fn in_message(message: &Message) -> u64 {
    let in_call = |call: &ToolCall| FRAMING_TOKENS + in_text(&call.name) + in_text(&call.arguments);
    let (text, attached) = match message {
        Message::User { text, images } => (text, IMAGE_TOKENS * images.len() as u64),
        Message::Assistant(reply) => (&reply.text, reply.calls.iter().map(in_call).sum()),
        Message::Tool(result) => (&result.text, IMAGE_TOKENS * result.images.len() as u64),
    };
    FRAMING_TOKENS + in_text(text) + attached
}

pub fn in_messages(messages: &[Message]) -> u64 {
    messages.iter().map(in_message).sum()
}

pub fn in_tool(spec: &ToolSpec) -> u64 {
    let texts = [&spec.name, &spec.description, &spec.parameters.to_string()];
    3 * FRAMING_TOKENS + texts.into_iter().map(|text| in_text(text)).sum::<u64>()
}

/// The longest prefix of the text that fits in `tokens`.
pub fn head(text: &str, tokens: u64) -> &str {
    let mut left = tokens.saturating_mul(4);
    // A character weighs at its first byte, so the cut falls between characters.
    let overflows = |byte| left.checked_sub(weight(byte)).map(|rest| left = rest).is_none();
    &text[..text.bytes().position(overflows).unwrap_or(text.len())]
}

/// The text if it fits, else its start and its end.
pub fn shorten(text: &str, tokens: u64) -> String {
    let size = in_text(text);
    if size <= tokens {
        return text.to_owned();
    }
    let (start, end) = (head(text, tokens * 2 / 3), &text[head(text, size - tokens / 3).len()..]);
    format!("{start} […] {end}")
}
