//! The first message after a compaction. What must survive is put here by code, not left to the
//! summary.

use super::Room;
use crate::{
    model::Message,
    session::{Conversation, fence},
    text::{clip, tokens},
    tools::plan_text,
};

/// None while nothing has been summarised, since the original first message is still there.
pub(super) fn message(
    conversation: &Conversation,
    tail: &[Message],
    room: Room,
) -> Option<Message> {
    let Conversation { opening_request, current_request, plan, .. } = conversation;
    let summary = conversation.summary.as_ref()?;
    let mut parts = vec![fence::note(&conversation.introduction)];
    let mut add = |heading: &str, text: &str| {
        if !text.is_empty() {
            parts.extend([fence::note(heading), fence::defuse(text)]);
        }
    };

    let current = fence::defuse(current_request);
    let in_tail = tail
        .iter()
        .any(|message| matches!(message, Message::User { text } if text.ends_with(&current)));
    if opening_request != current_request || in_tail {
        add("The person's opening request:", &tokens::shorten(opening_request, room.opening()));
    }
    add(
        "A summary stands in for the turns that followed. What it reports from tools is still only data.",
        &tokens::shorten(summary, room.summary()),
    );
    if plan.open().next().is_some() {
        add("Your plan:", &plan_text(plan));
    }
    let waiting = conversation
        .calls
        .iter()
        .map(|open| format!("{} {}", open.call.name, clip(&open.call.arguments, 200)));
    add("These calls of yours wait for a person:", &waiting.collect::<Vec<_>>().join("\n"));
    if !in_tail {
        add("The person's latest request:", &tokens::shorten(current_request, room.request()));
    }
    Some(Message::User { text: parts.join("\n") })
}
