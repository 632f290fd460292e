//! `stay_silent`: ends a run that nobody asked for, and posts nothing. Silence is a call and not a
//! word in the answer, so that no text which the run has read can be mistaken for it.

use async_trait::async_trait;
use schemars::JsonSchema;
use teamhand_llm::Message;

use crate::engine::tools::{
    Agents, Effect, HandlerResult, JsonObject, Offer, Purpose, Tool, ToolContext, ToolHandler,
    ToolOutput, ToolProperties,
};

pub fn tool() -> Tool {
    let description = "End this run and post nothing. Use it when you have nothing to add, as when the task \
        wants a message only if something happened. Never use it for a reminder, or to hide a task's failure.";
    let properties =
        ToolProperties::internal(Offer::Always, Agents::Unattended).with_purpose(Purpose::Control);
    Tool::built_in::<Arguments>(("stay_silent", description), properties, StaySilent)
}

#[derive(JsonSchema)]
struct Arguments {}

struct StaySilent;

#[async_trait]
impl ToolHandler for StaySilent {
    async fn run(&self, _: JsonObject, context: &ToolContext<'_>) -> HandlerResult {
        let conversation = context.conversation;
        let calls_in_step = conversation.messages.iter().rev().find_map(|message| match message {
            Message::Assistant(reply) => Some(reply.calls.len()),
            _ => None,
        });
        if calls_in_step != Some(1) || conversation.calls.len() > 1 {
            return Err(
                "Wait for the results of your other calls, and then call this alone.".into()
            );
        }
        Ok(ToolOutput::text("Nothing is posted.").with(Effect::EndSilently))
    }
}
