//! Writes a Messages request. User messages in a row stay apart; the provider joins them.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Result, Value, json, value::RawValue};

use crate::{
    AssistantMessage, Endpoint, Image, Message, Request, ToolResult, ToolSpec,
    wire::{
        encoder::{Body, Encoder},
        request_parts::{
            WireMessage, cache_marker, call_id, group_results, results, visible_content,
        },
        turn_order::{self, Part},
    },
};

/// The fields that are the same in every request.
/// The cache marker at the top level follows the end of the history without changing any of its
/// bytes.
pub fn fixed_fields(endpoint: &Endpoint) -> Value {
    json!({ "max_tokens": endpoint.max_output_tokens, "cache_control": cache_marker(endpoint) })
}

pub fn tool(tool: &ToolSpec, schema: Value) -> Value {
    json!({ "name": tool.name, "description": tool.description, "input_schema": schema })
}

pub fn write(encoder: &Encoder, request: Request, body: &mut Body) -> Result<()> {
    if !request.system.trim().is_empty() {
        // This marker lets every conversation share the tools and the system text.
        let cache_control = cache_marker(&encoder.endpoint);
        body.field("system", [System { r#type: "text", text: request.system, cache_control }])?;
    }
    // Some hosts refuse tool blocks in a request that has no tools, so there they become text.
    let writer = Writer { has_tools: !request.tools.is_empty(), vision: encoder.endpoint.vision };
    body.open_list("messages")?;
    for group in group_results(&request.messages) {
        let (role, content): (_, Vec<_>) = match group {
            [Message::User { text, images }] => {
                let (text, images) = visible_content(text, images, writer.vision);
                ("user", images.into_iter().map(Block::image).chain([Block::text(text)]).collect())
            }
            [Message::Assistant(turn)] => ("assistant", writer.turn(turn, encoder.replay(turn))?),
            _ => ("user", results(group).flat_map(|result| writer.result(result)).collect()),
        };
        if !content.is_empty() {
            body.push(WireMessage { role, content })?;
        }
        // As text in the assistant's own turn, a call would be an example for it to copy.
        if let ([Message::Assistant(turn)], false) = (group, writer.has_tools) {
            for call in &turn.calls {
                let text = format!("[You called {} with {}]", call.name, call.arguments);
                body.push(WireMessage { role: "user", content: [Block::text(text)] })?;
            }
        }
    }
    Ok(())
}

struct Writer {
    has_tools: bool,
    vision: bool,
}

impl Writer {
    fn turn<'a>(&self, turn: &'a AssistantMessage, layout: &'a Value) -> Result<Vec<Block<'a>>> {
        let as_written = self.has_tools || turn.calls.is_empty();
        let parts = turn_order::arrange(turn, if as_written { layout } else { &Value::Null });
        let blocks =
            parts.into_iter().filter(|part| self.has_tools || !matches!(part, Part::Call(..)));
        let blocks = blocks.map(|part| {
            Ok(match part {
                Part::Reasoning(block) => Block::Verbatim(block),
                Part::Text(text, _) => Block::text(text),
                Part::Call(call, _) => Block::ToolUse {
                    id: call_id(&call.id),
                    name: &call.name,
                    input: serde_json::from_str(&call.arguments)?,
                },
            })
        });
        blocks.collect()
    }

    fn result<'a>(&self, result: &'a ToolResult) -> Vec<Block<'a>> {
        // A failed result may hold only text.
        let (text, images) =
            visible_content(&result.text, &result.images, self.vision && !result.is_error);
        let text =
            if self.has_tools { text } else { format!("[The tool returned]\n{text}").into() };
        let images = images.into_iter().map(Block::image);
        let content = [Block::text(text)].into_iter().chain(images).collect();
        if !self.has_tools {
            return content;
        }
        let tool_use_id = call_id(&result.call);
        vec![Block::ToolResult { tool_use_id, content, is_error: result.is_error }]
    }
}

#[derive(Serialize)]
struct System<'a> {
    r#type: &'static str,
    text: &'a str,
    cache_control: Value,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    Text {
        text: Cow<'a, str>,
    },
    Image {
        source: Source<'a>,
    },
    ToolUse {
        id: Cow<'a, str>,
        name: &'a str,
        input: &'a RawValue,
    },
    ToolResult {
        tool_use_id: Cow<'a, str>,
        content: Vec<Block<'a>>,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        is_error: bool,
    },
    #[serde(untagged)]
    Verbatim(&'a Value),
}

impl<'a> Block<'a> {
    fn text(text: impl Into<Cow<'a, str>>) -> Self {
        Self::Text { text: text.into() }
    }

    fn image(image: &'a Image) -> Self {
        let (media_type, data) = (&image.media_type, &image.base64);
        Self::Image { source: Source { r#type: "base64", media_type, data } }
    }
}

#[derive(Serialize)]
struct Source<'a> {
    r#type: &'static str,
    media_type: &'a str,
    data: &'a str,
}
