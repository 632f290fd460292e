//! Records and restores the order of an assistant turn's reasoning, text and calls, since Responses
//! and Messages want a turn sent back as the model wrote it.
//!
//! The record, a "layout", is a list of slots that is stored with the turn. It holds the reasoning
//! itself but only the positions of text and calls, which the caller may filter or repair.

use serde_json::{Value, json};

use crate::{AssistantMessage, ToolCall, decode::list};

pub fn reasoning_slot(block: Value) -> Value {
    json!({ "reasoning": block })
}

pub fn text_slot(text: &str, labels: Value) -> Value {
    json!({ "text": text.len(), "labels": labels })
}

pub fn call_slot(labels: Value) -> Value {
    json!({ "call": true, "labels": labels })
}

/// The layout of these slots. None if they hold nothing that a provider wants sent back.
pub fn if_needed(slots: Vec<Value>) -> Option<Value> {
    let is_needed =
        |slot: &Value| slot.get("reasoning").is_some() || slot["labels"]["phase"].is_string();
    slots.iter().any(is_needed).then(|| slots.into())
}

/// One piece of a turn. Text and calls carry their slot's labels, such as the provider's item id,
/// or null.
pub enum Part<'a> {
    Reasoning(&'a Value),
    Text(&'a str, &'a Value),
    Call(&'a ToolCall, &'a Value),
}

/// Splits a turn into its pieces, in the order of `layout`.
pub fn arrange<'a>(turn: &'a AssistantMessage, layout: &'a Value) -> Vec<Part<'a>> {
    let slots = list(layout);
    let length = |slot: &Value| usize::try_from(slot["text"].as_u64()?).ok();
    let unchanged = slots.iter().filter_map(length).sum::<usize>() == turn.text.len();
    let (mut text, mut calls) = (turn.text.as_str(), turn.calls.iter());
    let mut parts = Vec::new();
    for slot in slots {
        if let Some(block) = slot.get("reasoning") {
            parts.push(Part::Reasoning(block));
        } else if let Some(length) = length(slot) {
            let piece;
            (piece, text) =
                text.split_at_checked(length).filter(|_| unchanged).unwrap_or((text, ""));
            parts.push(Part::Text(piece, &slot["labels"]));
        } else {
            parts.extend(calls.next().map(|call| Part::Call(call, &slot["labels"])));
        }
    }
    let first_call = parts.iter().position(|part| matches!(part, Part::Call(..)));
    parts.insert(first_call.unwrap_or(parts.len()), Part::Text(text, &Value::Null));
    parts.extend(calls.map(|call| Part::Call(call, &Value::Null)));

    // Providers refuse blank text, and reasoning that leads to nothing.
    parts.retain(|part| !matches!(part, Part::Text(text, _) if text.trim().is_empty()));
    while matches!(parts.last(), Some(Part::Reasoning(_))) {
        parts.pop();
    }
    parts
}
