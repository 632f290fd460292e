//! `compact_conversation`: records the model's request to have its earlier turns summarised.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use teamhand_text::clip;

use crate::{
    domain::Event,
    engine::tools::{
        Agents, Effect, HandlerResult, JsonObject, Offer, Tool, ToolContext, ToolHandler,
        ToolOutput, ToolProperties, typed,
    },
};

pub fn tool() -> Tool {
    let description = "Replace the earlier part of this conversation with a summary, to free room \
        in the context. `focus` says what the summary must keep in detail.";
    let properties = ToolProperties::internal(Offer::OnDemand, Agents::IfListed);
    Tool::built_in::<Arguments>(("compact_conversation", description), properties, Compact)
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    #[serde(default)]
    focus: String,
}

struct Compact;

#[async_trait]
impl ToolHandler for Compact {
    async fn run(&self, arguments: JsonObject, _: &ToolContext<'_>) -> HandlerResult {
        let Arguments { focus } = &typed(arguments)?;
        let event = Event::CompactionWanted { focus: clip(focus, 500).into() };
        Ok(ToolOutput::text("Any earlier turns are summarised before your next step.")
            .with(Effect::Record(event.into())))
    }
}
