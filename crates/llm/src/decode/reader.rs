//! What the readers of the three wire formats share. They read untyped JSON, since servers omit
//! fields, send null and change types freely.

use serde_json::Value;

use crate::{ModelError, OnText, Reply};

/// Builds one reply from a server's JSON.
pub trait ReplyReader: Send {
    /// Reads one event of a stream.
    fn event(&mut self, event: &Value, out: &mut PartialReply) -> Result<EventEffect, ModelError>;

    /// Reads the whole body from a server that does not stream.
    fn whole(&mut self, body: &Value, out: &mut PartialReply) -> Result<(), ModelError>;

    /// Completes the reply. Returns the reasoning data that later requests are to send back.
    fn finish(self: Box<Self>, reply: &mut Reply) -> Option<Value>;
}

/// A reply that is being read.
pub struct PartialReply<'a> {
    pub reply: Reply,
    /// Whether the model has said that it is done.
    pub is_finished: bool,
    pub on_text: OnText<'a>,
}

/// What an event means for the stream.
pub enum EventEffect {
    /// A keep-alive, which does not extend the timeout.
    Idle,
    Progress,
    End,
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The token count in the first of `places` that has one, capped so that sums cannot overflow.
pub fn tokens<const N: usize>(places: [&Value; N]) -> Option<u64> {
    places.into_iter().find_map(Value::as_u64).map(|count| count.min(u32::MAX.into()))
}

/// A call's arguments as JSON text. Some servers send the object itself in place of a string.
pub fn arguments(value: &Value) -> std::borrow::Cow<'_, str> {
    match value {
        Value::Null | Value::String(_) => text(value).into(),
        other => other.to_string().into(),
    }
}

/// Appends answer text to `so_far` and passes it to `on_text`.
pub fn emit_text(so_far: &mut String, more: &str, on_text: OnText) {
    if !more.is_empty() {
        so_far.push_str(more);
        on_text(more);
    }
}
