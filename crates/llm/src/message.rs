//! The messages of a conversation, independent of any wire format. They are stored in the journal,
//! so their serde form must not change.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The id that pairs a tool call with its result.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CallId(String);

/// One message of the history that a model is sent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
pub enum Message {
    /// Input for the model, which is never empty. Several may follow one another.
    User {
        text: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        images: Vec<Image>,
    },
    /// The model's text, calls or both. The calls' results follow at once, in the same order.
    Assistant(AssistantMessage),
    Tool(ToolResult),
}

impl Message {
    /// Whether this is a user message or a result that contains `needle`.
    pub fn holds(&self, needle: &str) -> bool {
        match self {
            Self::User { text, .. } | Self::Tool(ToolResult { text, .. }) => text.contains(needle),
            Self::Assistant(_) => false,
        }
    }

    pub fn user(text: String) -> Self {
        Self::User { text, images: Vec::new() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AssistantMessage {
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<Reasoning>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolCall {
    /// The id. In a [`Reply`](crate::Reply) it is as the provider sent it, and may be empty.
    pub id: CallId,
    pub name: String,
    /// The model's raw text in a [`Reply`](crate::Reply), and always a JSON object in a request.
    pub arguments: String,
    /// The model had not finished writing this call, so it must never run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cut_off: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolResult {
    pub call: CallId,
    /// The result, which is never empty.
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

/// Data that a provider wants sent back with an assistant turn: thinking, signatures and the like.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reasoning {
    /// The [`origin`](crate::Endpoint::origin) of the model that wrote it. No other is sent it.
    pub origin: String,
    /// Opaque to all but the wire format that wrote it.
    pub data: Value,
}

/// A tool as it is described to the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    /// A name that matches `[a-zA-Z0-9_-]{1,64}`.
    pub name: String,
    pub description: String,
    /// A JSON Schema, as the tool's author wrote it.
    pub parameters: Value,
}

impl ToolCall {
    pub(crate) fn new(id: &str, name: &str, arguments: String) -> Self {
        Self { id: CallId::new(id), name: name.into(), arguments, cut_off: false }
    }
}

impl CallId {
    pub fn new(id: impl Into<String>) -> Self {
        Self(id.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether every provider accepts the id's length and characters.
    pub fn is_portable(&self) -> bool {
        self.0.len() <= 40
            && self.0.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
    }
}

impl std::fmt::Display for CallId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}
