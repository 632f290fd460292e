//! A hook that builds a one-line preview of each tool call, for the person's progress display.

use serde_json::{Map, Value};
use teamhand_llm::ToolCall;
use teamhand_protocol::Progress;
use teamhand_text::one_line;

use super::Hook;

pub struct Previews;

impl Hook for Previews {
    fn before_tool(&self, call: &ToolCall) -> Option<Progress> {
        let arguments: Map<String, Value> = serde_json::from_str(&call.arguments).ok()?;
        let first_value = arguments.values().find_map(|value| match value {
            Value::String(text) => Some(one_line(text, 60)),
            Value::Number(number) => Some(number.to_string()),
            _ => None,
        });
        let value = first_value.map(|value| format!(": {value}")).unwrap_or_default();
        Some(Progress::Tool(format!("{}{value}", call.name)))
    }
}
