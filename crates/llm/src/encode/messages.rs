//! Writes a request for Anthropic's Messages API, which itself joins consecutive user messages.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Result, Value, value::RawValue};

use super::{
    Body, Encoder,
    parts::{CachedText, WireMessage, cache_marker, call_id, visible_content},
};
use crate::{
    AssistantMessage, Endpoint, Image, Message, Request, ToolResult,
    layout::{Part, arrange},
};

pub fn add_fixed_fields(endpoint: &Endpoint, head: &mut Value) {
    head["max_tokens"] = endpoint.max_output_tokens.into();
    // A marker at the top level follows the end of the history without changing any of its bytes.
    head["cache_control"] = cache_marker(endpoint);
}

pub fn write(encoder: &Encoder, request: Request, body: &mut Body) -> Result<()> {
    if !request.system.trim().is_empty() {
        let cache_control = cache_marker(&encoder.endpoint);
        body.field("system", [CachedText { text: request.system, cache_control }])?;
    }
    // Some hosts refuse tool blocks in a request that has no tools, so there they become text.
    let (has_tools, vision) = (!request.tools.is_empty(), encoder.endpoint.vision);
    body.open_list("messages")?;
    for group in request.messages.chunk_by(|a, b| as_result(a).and(as_result(b)).is_some()) {
        let content = match group {
            [Message::Assistant(turn)] => {
                write_assistant(turn, encoder.reasoning_of(turn), has_tools, body)?;
                continue;
            }
            [Message::User { text, images }] => {
                let (text, images) = visible_content(text, images, vision);
                images.into_iter().map(Block::image).chain([Block::text(text)]).collect()
            }
            _ => {
                let results = group.iter().filter_map(as_result);
                Vec::from_iter(results.flat_map(|result| result_blocks(result, has_tools, vision)))
            }
        };
        body.push(WireMessage { role: "user", content })?;
    }
    Ok(())
}

fn as_result(message: &Message) -> Option<&ToolResult> {
    if let Message::Tool(result) = message { Some(result) } else { None }
}

fn write_assistant(
    turn: &AssistantMessage,
    layout: &Value,
    has_tools: bool,
    body: &mut Body,
) -> Result<()> {
    let layout = if has_tools || turn.calls.is_empty() { layout } else { &Value::Null };
    let mut content = Vec::new();
    for part in arrange(turn, layout) {
        content.push(match part {
            Part::Reasoning(block) => Block::Verbatim(block),
            Part::Text(text, _) => Block::text(text),
            Part::Call(..) if !has_tools => continue,
            Part::Call(call, _) => {
                let input = serde_json::from_str(&call.arguments)?;
                Block::ToolUse { id: call_id(&call.id), name: &call.name, input }
            }
        });
    }
    if !content.is_empty() {
        body.push(WireMessage { role: "assistant", content })?;
    }
    // Without tools, calls are told in user turns: in its own turn the model would copy them.
    turn.calls.iter().filter(|_| !has_tools).try_for_each(|call| {
        let text = format!("[You called {} with {}]", call.name, call.arguments);
        body.push(WireMessage { role: "user", content: [Block::text(text)] })
    })
}

fn result_blocks(result: &ToolResult, has_tools: bool, vision: bool) -> Vec<Block<'_>> {
    // A failed result may hold only text.
    let (text, images) = visible_content(&result.text, &result.images, vision && !result.is_error);
    let text = if has_tools { text } else { format!("[The tool returned]\n{text}").into() };
    let images = images.into_iter().map(Block::image);
    let content = [Block::text(text)].into_iter().chain(images).collect();
    if !has_tools {
        return content;
    }
    let tool_use_id = call_id(&result.call);
    vec![Block::ToolResult { tool_use_id, content, is_error: result.is_error }]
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
        Self::Image { source: Source { media_type: &image.media_type, data: &image.base64 } }
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "base64")]
struct Source<'a> {
    media_type: &'a str,
    data: &'a str,
}
