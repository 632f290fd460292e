//! The three wire formats. Each has a module that writes requests and one that reads replies.
//! They do no I/O.

mod chat;
mod encoder;
mod messages;
mod request_parts;
mod responses;
mod turn_order;

use serde_json::Value;

pub(super) use self::encoder::Encoder;
use crate::{Api, ModelError, OnText, Reply};

/// Builds one reply from a server's JSON. It reads untyped values, since servers omit fields, send
/// null and change types freely.
pub(super) trait ReplyReader: Send {
    /// Reads one event of a stream.
    fn event(&mut self, event: &Value, on_text: OnText) -> Result<EventEffect, ModelError>;

    /// Reads the whole body from a server that does not stream.
    fn whole(&mut self, body: &Value, on_text: OnText) -> Result<(), ModelError>;

    /// Whether the model has said that it is done.
    fn is_finished(&self) -> bool;

    /// Returns the reply, and the data that the provider wants sent back with it in later requests.
    fn finish(self: Box<Self>) -> (Reply, Option<Value>);
}

/// What an event means for the stream.
pub(super) enum EventEffect {
    /// A keep-alive, which does not extend the timeout.
    Idle,
    Progress,
    End,
}

pub(super) fn reader(api: Api) -> Box<dyn ReplyReader> {
    match api {
        Api::Chat => Box::<chat::ChatReader>::default(),
        Api::Responses => Box::<responses::ResponsesReader>::default(),
        Api::Anthropic => Box::<messages::MessagesReader>::default(),
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The token count in the first of `places` that holds one. The cap keeps later sums from
/// overflowing.
fn tokens<const N: usize>(places: [&Value; N]) -> Option<u64> {
    places.into_iter().find_map(Value::as_u64).map(|count| count.min(u32::MAX.into()))
}

/// A call's arguments as JSON text. They should come in a string, but some servers send the object
/// itself.
fn arguments(value: &Value) -> std::borrow::Cow<'_, str> {
    match value {
        Value::Null | Value::String(_) => text(value).into(),
        other => other.to_string().into(),
    }
}

/// Appends answer text to `so_far` and passes it to `on_text`.
fn emit_text(so_far: &mut String, more: &str, on_text: OnText) {
    if !more.is_empty() {
        so_far.push_str(more);
        on_text(more);
    }
}

/// Extends the string under `key`, which may not be there yet.
fn append(fields: &mut serde_json::Map<String, Value>, key: &str, more: &str) {
    match fields.get_mut(key) {
        Some(Value::String(so_far)) => so_far.push_str(more),
        _ => drop(fields.insert(key.into(), more.into())),
    }
}
