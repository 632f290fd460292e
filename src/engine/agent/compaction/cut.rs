//! Divides a history into the middle, which is summarised, and the tail, which is kept. A call and
//! its results always fall on the same side.

use serde_json::{Map, Value};
use teamhand_llm::Message;
use teamhand_text::one_line;

use crate::{domain::fence, text::tokens};

/// Results (in characters) and arguments (in bytes) up to this size are about one line already.
const ONE_LINE_SIZE: usize = 400;

pub struct Cut<'m> {
    pub middle: &'m [Message],
    pub tail: Vec<Message>,
}

/// Splits the history. The tail is what the model has yet to respond to, and before it up to
/// `latest_turns` tokens. Where all that would pass `whole_tail`, the turns before are dropped,
/// oldest first, and in the end the newest messages are themselves shortened.
pub fn cut(messages: &[Message], latest_turns: u64, whole_tail: u64) -> Cut<'_> {
    let last_reply = messages.iter().rposition(|message| matches!(message, Message::Assistant(_)));
    let newest_from = last_reply.map_or(0, |at| at + usize::from(!has_calls(&messages[at])));
    let (older, newest) = messages.split_at(newest_from);
    let newest = shorten_to_fit(newest, whole_tail);
    let allowance = latest_turns.min(whole_tail.saturating_sub(tokens::in_messages(&newest)));

    let (mut kept, mut used, mut from, mut whole) = (Vec::new(), 0, older.len(), true);
    for turn in older.chunk_by(|_, next| matches!(next, Message::Tool(_))).rev() {
        whole &= used + tokens::in_messages(turn) <= allowance * 2 / 3;
        let turn = if whole { turn.to_vec() } else { turn.iter().map(abbreviated).collect() };
        used += tokens::in_messages(&turn);
        if used > allowance {
            break;
        }
        from -= turn.len();
        kept.push(turn);
    }
    Cut { middle: &older[..from], tail: kept.into_iter().rev().flatten().chain(newest).collect() }
}

fn has_calls(message: &Message) -> bool {
    matches!(message, Message::Assistant(assistant) if !assistant.calls.is_empty())
}

/// The message with a long result or long arguments cut down to one line.
fn abbreviated(message: &Message) -> Message {
    let mut message = message.clone();
    match &mut message {
        Message::User { images, .. } => images.clear(),
        Message::Assistant(assistant) => {
            for call in assistant.calls.iter_mut().filter(|it| it.arguments.len() > ONE_LINE_SIZE) {
                call.arguments = brief_arguments(&call.arguments);
            }
        }
        Message::Tool(result) => {
            result.images.clear();
            if result.text.chars().count() > ONE_LINE_SIZE {
                let text = &fence::without_tags(&result.text);
                let (start, count) = (one_line(text, 240), text.chars().count());
                let line = format!("{start} (cut from {count} characters)");
                result.text = fence::data("earlier result", &line);
            }
        }
    }
    message
}

fn brief_arguments(arguments: &str) -> String {
    let arguments: Map<String, Value> = serde_json::from_str(arguments).unwrap_or_default();
    let brief = arguments.into_iter().take(6).map(|(key, value)| match value {
        Value::String(text) => (key, one_line(&text, 60).into()),
        Value::Array(_) | Value::Object(_) => (key, one_line(&value.to_string(), 60).into()),
        small => (key, small),
    });
    Value::Object(brief.collect()).to_string()
}

/// The largest cap on each of `sizes` that keeps their sum within `left`.
pub fn fair_share(mut sizes: Vec<u64>, mut left: u64) -> u64 {
    sizes.sort_unstable();
    for (done, size) in sizes.iter().enumerate() {
        let even = left / (sizes.len() - done) as u64;
        if *size > even {
            return even;
        }
        left -= size;
    }
    u64::MAX
}

/// Shortens the largest messages until all fit. All but the model's own keep their start and end.
fn shorten_to_fit(messages: &[Message], max_tokens: u64) -> Vec<Message> {
    let share = fair_share(messages.iter().map(tokens::in_message).collect(), max_tokens).max(60);
    let fit = |message: &Message| {
        let has_long_calls = has_calls(message) && tokens::in_message(message) > share;
        let mut message = if has_long_calls { abbreviated(message) } else { message.clone() };
        if tokens::in_message(&message) > share {
            match &mut message {
                // The person's pictures stay, since they are what the request is about.
                Message::User { text, .. } => *text = tokens::shorten(text, share),
                // A mark of the cut in the model's own turn would be something for it to copy.
                Message::Assistant(turn) => turn.text = tokens::head(&turn.text, share).into(),
                Message::Tool(result) => {
                    result.images.clear();
                    result.text = tokens::shorten(&result.text, share);
                }
            }
        }
        message
    };
    messages.iter().map(fit).collect()
}
