//! `send_file`: posts a stored file where the conversation is.

use async_trait::async_trait;
use serde_json::{Map, Value, json};
use teamhand_protocol::File;

use super::built_in;
use crate::{
    config::Offer,
    session::Conversation,
    text::Secrets,
    tools::{Context, Effect, Nature, Output, Runner, Tool, ToolError},
    workspace::{Scrubbed, file_name, scrub_file},
};

pub fn tool(secrets: &Secrets) -> Tool {
    let description = "Send a stored file to the person, as an attachment in this chat.";
    let parameters =
        json!({"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]});
    // The file enters the outbox in the transaction that records the result, so a repeat sends one.
    built_in(
        ("send_file", description),
        parameters,
        Nature::Idempotent,
        Offer::OnDemand,
        SendFile(secrets.clone()),
    )
}

struct SendFile(Secrets);

#[async_trait]
impl Runner for SendFile {
    fn normalise(&self, arguments: &mut Value) {
        super::normalise_path(arguments);
    }

    fn asks_by_default(&self, _: &Map<String, Value>, _: &Conversation) -> bool {
        false
    }

    async fn run(
        &self,
        arguments: Map<String, Value>,
        context: &Context<'_>,
    ) -> Result<Output, ToolError> {
        let path = arguments.get("path").and_then(Value::as_str).unwrap_or_default();
        let (bytes, memory) = context.tree.load(path).await.map_err(ToolError::ForModel)?;
        let (bytes, word) = match scrub_file(bytes, &self.0).await.map_err(ToolError::ForModel)? {
            Scrubbed::Clean(bytes) => (bytes, "The file is on its way."),
            Scrubbed::Masked(bytes) => (
                bytes,
                "The file is on its way, with [secret] in place of each key or password that it held.",
            ),
            Scrubbed::CannotMask => {
                return Err(ToolError::ForModel(
                    "The file was not sent: it holds a key or password, which can be masked only in a text file.".into(),
                ));
            }
        };
        let file = File { name: file_name(path), bytes: bytes.into() };
        if file.bytes.is_empty() {
            return Err(ToolError::ForModel("The file is empty, so it was not sent.".into()));
        }
        let most = context.abilities.largest_file >> 20;
        if file.bytes.len() <= context.abilities.largest_file {
            return Ok(Output {
                memory: Some(memory),
                ..Output::text(word).with(Effect::Send(file))
            });
        }
        let notice = rust_i18n::t!("files.too_large_to_send", name = file.name, most = most);
        let refusal =
            Output::text(format!("The file was not sent: this platform takes at most {most} MiB."));
        Ok(Output { is_error: true, ..refusal.with(Effect::Tell(notice.into())) })
    }
}
