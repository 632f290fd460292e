//! A request to the scripted model, parsed into one form that tests can inspect, whichever wire
//! format it came in.

use serde_json::Value;

const TOKENS_PER_MESSAGE: u64 = 4;
const TOKENS_PER_IMAGE: u64 = 100;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Chat,
    Responses,
    Messages,
}

#[derive(Clone, Debug, Default)]
pub struct ModelRequest {
    pub format: Format,
    pub model: String,
    pub system: String,
    pub tools: Vec<SeenTool>,
    /// Without the system text. Every tool result is a message of its own.
    pub messages: Vec<SeenMessage>,
    /// The `x-session-affinity` header.
    pub cache_key: String,
    pub body: String,
    /// The provider's words, if the request was refused.
    pub refusal: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SeenTool {
    pub name: String,
    pub description: String,
    pub schema: Value,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    User,
    Assistant,
    Tool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SeenMessage {
    pub role: Role,
    pub text: String,
    pub calls: Vec<SeenCall>,
    /// The id of the call that a tool message answers.
    pub result_of: Option<String>,
    /// As data URLs.
    pub images: Vec<String>,
    pub reasoning: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SeenCall {
    pub id: String,
    pub name: String,
    /// Null where the text was not JSON.
    pub arguments: Value,
}

/// One token for every four ASCII bytes, rounded up, and one for every other character.
pub fn count_tokens(text: &str) -> u64 {
    let ascii = text.bytes().filter(u8::is_ascii).count();
    (ascii.div_ceil(4) + text.chars().count() - ascii) as u64
}

impl ModelRequest {
    pub fn tool_names(&self) -> Vec<&str> {
        self.tools.iter().map(|tool| tool.name.as_str()).collect()
    }

    /// The text of the last message, be it a person's or a tool's.
    pub fn last_text(&self) -> &str {
        self.messages.last().map_or("", |message| &message.text)
    }

    pub fn texts(&self, role: Role) -> Vec<&str> {
        let messages = self.messages.iter().filter(|message| message.role == role);
        messages.map(|message| message.text.as_str()).collect()
    }

    pub fn calls(&self) -> Vec<&SeenCall> {
        self.messages.iter().flat_map(|message| &message.calls).collect()
    }

    pub fn results(&self) -> Vec<&str> {
        self.texts(Role::Tool)
    }

    pub fn images(&self) -> Vec<&str> {
        self.messages.iter().flat_map(|message| &message.images).map(String::as_str).collect()
    }

    pub fn reasoning(&self) -> Vec<&str> {
        self.messages.iter().filter_map(|message| message.reasoning.as_deref()).collect()
    }

    /// Whether the model can read `text` anywhere: system text, tools, messages or calls.
    pub fn contains(&self, text: &str) -> bool {
        self.readable().any(|piece| piece.contains(text))
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }

    /// [`count_tokens`] of all that the model can read, and 4 for a message and 100 for an image.
    pub fn tokens(&self) -> u64 {
        self.readable().map(|piece| count_tokens(&piece)).sum::<u64>()
            + TOKENS_PER_MESSAGE * self.messages.len() as u64
            + TOKENS_PER_IMAGE * self.images().len() as u64
    }

    fn readable(&self) -> impl Iterator<Item = String> {
        let tools =
            self.tools.iter().map(|it| format!("{} {} {}", it.name, it.description, it.schema));
        let calls =
            self.calls().into_iter().map(|call| format!("{} {}", call.name, call.arguments));
        let texts = self.messages.iter().map(|message| message.text.clone());
        let reasoning = self.reasoning().into_iter().map(str::to_owned);
        [self.system.clone()].into_iter().chain(tools).chain(texts).chain(calls).chain(reasoning)
    }
}

/// A request as parsed so far, with the errors found in it.
#[derive(Default)]
pub(super) struct ParsedRequest {
    pub request: ModelRequest,
    pub faults: Vec<String>,
    /// Each piece of reasoning sent back, and the place in the list where its turn starts.
    pub replayed: Vec<(String, usize)>,
}

impl ParsedRequest {
    pub fn require(&mut self, holds: bool, otherwise: impl Into<String>) {
        if !holds {
            self.faults.push(otherwise.into());
        }
    }

    pub fn allow_only(&mut self, entry: &Value, keys: &[&str]) {
        for key in entry.as_object().into_iter().flat_map(|fields| fields.keys()) {
            self.require(
                keys.contains(&key.as_str()),
                format!("{key}: Extra inputs are not permitted"),
            );
        }
    }

    pub fn tool(&mut self, tool: &Value, schema: &str) {
        self.request.tools.push(SeenTool {
            name: text(&tool["name"]).into(),
            description: text(&tool["description"]).into(),
            schema: tool[schema].clone(),
        });
    }
}

/// A call whose name and JSON text are under `name` and `arguments`.
pub(super) fn seen_call(id: &Value, call: &Value) -> SeenCall {
    SeenCall {
        id: text(id).into(),
        name: text(&call["name"]).into(),
        arguments: serde_json::from_str(text(&call["arguments"])).unwrap_or_default(),
    }
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
