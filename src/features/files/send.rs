//! `send_file`: masks secrets in a stored file and posts it in the chat as an attachment.

use teamhand_protocol::File;

use crate::{
    engine::{
        tools::{Effect, HandlerResult, ToolContext, ToolOutput},
        workspace::{Scrubbed, file_name, scrub_file},
    },
    text::Secrets,
};

/// The file is queued in the transaction that records the result, so a retry sends it once.
pub async fn send(path: &str, secrets: &Secrets, context: &ToolContext<'_>) -> HandlerResult {
    let (bytes, memory) = context.tree.load(path).await?;
    let (bytes, message) = match scrub_file(bytes, secrets).await? {
        Scrubbed::Clean(bytes) => (bytes, "The file is on its way."),
        Scrubbed::Masked(bytes) => (
            bytes,
            "The file is on its way, with [secret] in place of each key or password that it held.",
        ),
        Scrubbed::CannotMask => {
            let why = "The file was not sent: it holds a key or password, which can be masked only in a text file.";
            return Err(why.into());
        }
    };
    let file = File { name: file_name(path), bytes: bytes.into() };
    if file.bytes.is_empty() {
        return Err("The file is empty, so it was not sent.".into());
    }
    if file.bytes.len() <= context.capabilities.max_file_bytes {
        let output = ToolOutput::text(message).with(Effect::Send(file));
        return Ok(ToolOutput { memory: Some(memory), ..output });
    }
    let max_mib = context.capabilities.max_file_bytes >> 20;
    let notice = rust_i18n::t!("files.too_large_to_send", name = file.name, most = max_mib);
    let text = format!("The file was not sent: this platform takes at most {max_mib} MiB.");
    Ok(ToolOutput { is_error: true, ..ToolOutput::text(text).with(Effect::Tell(notice.into())) })
}
