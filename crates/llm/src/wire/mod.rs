//! The three wire formats. Each has a half that writes requests and a half that reads replies.

mod chat;
mod encoder;
mod layout;
mod messages;
mod parts;
mod responses;

use serde_json::Value;

pub(super) use self::encoder::Encoder;
use super::{Api, ModelError, OnText, Reply};

/// Builds one reply. Servers leave out, null and retype fields freely, so it reads loose JSON.
pub(super) trait Reader: Send {
    fn event(&mut self, event: &Value, on_text: OnText) -> Result<Flow, ModelError>;

    /// Takes the body of a server that does not stream.
    fn whole(&mut self, body: &Value, on_text: OnText) -> Result<(), ModelError>;

    /// Whether the model has said that it is done.
    fn may_end(&self) -> bool;

    /// The reply, and what the provider wants back with it.
    fn finish(self: Box<Self>) -> (Reply, Option<Value>);
}

pub(super) enum Flow {
    /// Only a sign of life, which does not put off the time-out.
    Idle,
    Progress,
    End,
}

pub(super) fn reader(api: Api) -> Box<dyn Reader> {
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

/// The first of `places` that holds a number. The cap keeps later sums from overflowing.
fn tokens<const N: usize>(places: [&Value; N]) -> Option<u64> {
    places.into_iter().find_map(Value::as_u64).map(|count| count.min(u32::MAX.into()))
}

/// Arguments should be JSON in a string, but some servers send the object itself.
fn arguments(value: &Value) -> std::borrow::Cow<'_, str> {
    match value {
        Value::Null | Value::String(_) => text(value).into(),
        other => other.to_string().into(),
    }
}

/// Adds visible text to `so_far` and shows it.
fn show(so_far: &mut String, more: &str, on_text: OnText) {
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
