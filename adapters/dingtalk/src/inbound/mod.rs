//! Parses the frames of DingTalk's Stream WebSocket, and builds their acknowledgements.

mod click;
mod content;
mod message;

use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};
use serde_with::{Bytes, DeserializeAs};

pub use self::{
    click::Callback,
    message::{OVER_QUOTA, RobotMessage},
};

pub const MESSAGES: &str = "/v1.0/im/bot/messages/get";
pub const CALLBACKS: &str = "/v1.0/card/instances/callback";

#[derive(Deserialize)]
pub struct Frame {
    #[serde(rename = "type")]
    kind: String,
    headers: Headers,
    /// The payload, which is JSON in a string.
    #[serde(default, deserialize_with = "lossy_text")]
    pub data: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Headers {
    topic: String,
    message_id: String,
}

impl Frame {
    pub fn id(&self) -> &str {
        &self.headers.message_id
    }

    /// The frame's type and topic.
    pub fn subject(&self) -> (&str, &str) {
        (&self.kind, &self.headers.topic)
    }

    pub fn acknowledgement(&self, data: &str) -> String {
        let headers = json!({"contentType": "application/json", "messageId": self.id()});
        json!({"code": 200, "headers": headers, "message": "OK", "data": data}).to_string()
    }
}

/// Reads a string as bytes, since a lone surrogate in it would otherwise cost the frame.
fn lossy_text<'de, D: Deserializer<'de>>(field: D) -> Result<String, D::Error> {
    let bytes: Vec<u8> = Bytes::deserialize_as(field)?;
    Ok(String::from_utf8(bytes).unwrap_or_else(|it| String::from_utf8_lossy(it.as_bytes()).into()))
}

/// Reads a number that DingTalk may have written as a string.
fn number(value: &Value) -> Option<i64> {
    value.as_i64().or_else(|| value.as_str()?.parse().ok())
}

/// Reads an object that DingTalk may have written as a string of JSON.
fn parse_nested_json(value: Value) -> Value {
    let inner = value.as_str().and_then(|text| serde_json::from_str(text).ok());
    inner.filter(Value::is_object).unwrap_or(value)
}

fn non_empty(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}
