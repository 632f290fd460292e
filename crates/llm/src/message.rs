//! A conversation as every wire format sees it.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use teamhand_protocol::string_id;

string_id!(
    /// Pairs a call with its result.
    CallId
);
string_id!(
    /// One model at one endpoint. Reasoning goes back only to the origin that wrote it.
    Origin
);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
pub enum Message {
    /// Never empty. Several may follow one another.
    User {
        text: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        images: Vec<Image>,
    },
    /// Has text, calls or both. Each call's result follows at once, in the order of the calls.
    Assistant(Assistant),
    Tool(ToolResult),
}

impl Message {
    /// Whether the model was told this text in it.
    pub fn holds(&self, told: &str) -> bool {
        match self {
            Self::User { text, .. } | Self::Tool(ToolResult { text, .. }) => text.contains(told),
            Self::Assistant(_) => false,
        }
    }

    pub fn user(text: String) -> Self {
        Self::User { text, images: Vec::new() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Assistant {
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<Reasoning>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolCall {
    /// In a [`Reply`](super::Reply), as the provider sent it, and so possibly empty.
    pub id: CallId,
    pub name: String,
    /// In a [`Reply`](super::Reply), the model's own text. In a request, always a JSON object.
    pub arguments: String,
    /// The model had not finished writing this call, so it must never run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cut_off: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolResult {
    pub call: CallId,
    /// Never empty.
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    pub media_type: String,
    pub base64: String,
}

/// What a provider wants back with an assistant turn: thinking, signatures, encrypted items.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reasoning {
    pub origin: Origin,
    /// Read only by the wire format that wrote it.
    pub data: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    /// Matches `[a-zA-Z0-9_-]{1,64}`.
    pub name: String,
    pub description: String,
    /// A JSON Schema, as the tool's author wrote it.
    pub parameters: Value,
}

impl CallId {
    /// Whether every provider takes its length and its characters.
    pub fn is_portable(&self) -> bool {
        let id = self.as_str();
        id.len() <= 40
            && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
    }
}
