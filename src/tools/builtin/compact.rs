//! `compact_conversation`: the model asks for its own context to be summarised.

use async_trait::async_trait;
use serde_json::{Map, Value, json};

use super::built_in;
use crate::{
    config::Offer,
    session::{Conversation, Event},
    text::clip,
    tools::{Context, Effect, Nature, Output, Runner, Tool, ToolError},
};

pub fn tool() -> Tool {
    let description = "Replace the earlier part of this conversation with a summary, to free room \
        in the context. `focus` says what the summary must keep in detail.";
    let parameters = json!({"type": "object", "properties": {"focus": {"type": "string"}}});
    built_in(
        ("compact_conversation", description),
        parameters,
        Nature::Idempotent,
        Offer::OnDemand,
        Compact,
    )
}

struct Compact;

#[async_trait]
impl Runner for Compact {
    fn asks_by_default(&self, _: &Map<String, Value>, _: &Conversation) -> bool {
        false
    }

    async fn run(
        &self,
        arguments: Map<String, Value>,
        _: &Context<'_>,
    ) -> Result<Output, ToolError> {
        let focus = arguments.get("focus").and_then(Value::as_str).unwrap_or_default();
        let wish = Event::CompactionWanted { focus: clip(focus, 500).into() };
        Ok(Output::text("Any earlier turns are summarised before your next step.")
            .with(Effect::Record(wish.into())))
    }
}
