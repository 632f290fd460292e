//! Writes a Chat Completions request.

use std::{borrow::Cow, sync::LazyLock};

use serde::Serialize;
use serde_json::{Result, Value, json};

use crate::{
    AssistantMessage, Endpoint, Image, Message, Request, ToolSpec,
    wire::{
        encoder::{Body, Encoder},
        list,
        request_parts::{DataUrl, WireMessage, cache_marker, call_id, visible_content},
    },
};

/// Separates a tool's result from a user message that is joined to it.
const AFTER_RESULT: &str = "\n\n[The result has ended. A message from the user follows.]\n";

/// What Gemini takes in place of a signature, for a call that it did not sign.
static UNSIGNED: LazyLock<Value> = LazyLock::new(
    || json!({ "google": { "thought_signature": "skip_thought_signature_validator" } }),
);

pub fn fixed_fields(endpoint: &Endpoint) -> Value {
    let mut fixed_fields = json!({ "stream_options": { "include_usage": true } });
    let output_field = endpoint.dialect.output_field.as_deref().unwrap_or("max_tokens");
    fixed_fields[output_field] = endpoint.max_output_tokens.into();
    if marks_cache(endpoint) {
        fixed_fields["cache_control"] = cache_marker(endpoint);
    }
    fixed_fields
}

fn marks_cache(endpoint: &Endpoint) -> bool {
    endpoint.dialect.cache_control_for.as_ref().is_some_and(|it| endpoint.name.starts_with(it))
}

pub fn tool(tool: &ToolSpec, schema: Value) -> Value {
    let function =
        json!({ "name": tool.name, "description": tool.description, "parameters": schema });
    json!({ "type": "function", "function": function })
}

pub fn write(encoder: &Encoder, request: Request, body: &mut Body) -> Result<()> {
    body.open_list("messages")?;
    match request.system {
        "" => {}
        text if marks_cache(&encoder.endpoint) => {
            let cache_control = Some(cache_marker(&encoder.endpoint));
            let part = Part::Text { text: text.into(), cache_control };
            body.push(WireMessage { role: "system", content: [part] })?;
        }
        text => body.push(WireMessage { role: "system", content: text })?,
    }
    let (vision, alternates) = (encoder.endpoint.vision, encoder.alternates());
    let joins = |earlier: &Message, later: &Message| match (earlier, later) {
        (Message::Assistant(_), _) | (_, Message::Assistant(_)) => false,
        (_, Message::Tool(_)) => matches!(earlier, Message::Tool(_)),
        (_, Message::User { .. }) => alternates,
    };
    request.messages.chunk_by(joins).try_for_each(|group| match group {
        [Message::Assistant(turn)] => body.push(assistant(encoder, turn)),
        _ => write_input(group, vision, body),
    })
}

/// Writes a step's results, if any, and the user messages after them as one turn.
///
/// A tool message holds only text, so the results' images go in the user turn. Without images,
/// user messages join the last result, since strict templates refuse a user turn after a result.
fn write_input(group: &[Message], vision: bool, body: &mut Body) -> Result<()> {
    let (mut tool_messages, mut parts) = (Vec::new(), Vec::new());
    for message in group {
        let images = match message {
            Message::Tool(result) => {
                let (content, images) = visible_content(&result.text, &result.images, vision);
                let tool_call_id = call_id(&result.call);
                if !images.is_empty() {
                    let text = format!("Images in the result of call {tool_call_id}:").into();
                    parts.push(Part::Text { text, cache_control: None });
                }
                tool_messages.push(WireToolResult { role: "tool", tool_call_id, content });
                images
            }
            Message::User { text, images } => {
                let (text, images) = visible_content(text, images, vision);
                match (parts.last_mut(), tool_messages.last_mut()) {
                    (Some(Part::Text { text: so_far, .. }), _) => {
                        so_far.to_mut().extend(["\n\n", &text]);
                    }
                    (None, Some(result)) if images.is_empty() => {
                        result.content.to_mut().extend([AFTER_RESULT, &text]);
                    }
                    _ => parts.push(Part::Text { text, cache_control: None }),
                }
                images
            }
            Message::Assistant(_) => continue,
        };
        parts.extend(images.into_iter().map(Part::image));
    }
    tool_messages.into_iter().try_for_each(|turn| body.push(turn))?;
    match &parts[..] {
        [] => Ok(()),
        [Part::Text { text, .. }] => body.push(WireMessage { role: "user", content: text }),
        _ => body.push(WireMessage { role: "user", content: parts }),
    }
}

fn assistant<'a>(encoder: &Encoder, turn: &'a AssistantMessage) -> WireAssistant<'a> {
    let dialect = &encoder.endpoint.dialect;
    let replay = encoder.replay(turn);
    let calls = turn.calls.iter().enumerate().map(|(position, call)| Call {
        id: call_id(&call.id),
        r#type: "function",
        function: Function { name: &call.name, arguments: &call.arguments },
        extra_content: (replay["calls"][position].get("extra_content"))
            .or_else(|| (dialect.needs_signatures && position == 0).then(|| &*UNSIGNED)),
    });
    WireAssistant {
        role: "assistant",
        content: Some(turn.text.as_str()).filter(|text| !text.is_empty()),
        // Reports differ on whether an empty string will do; a space does.
        reasoning_content: (replay["reasoning_content"].as_str())
            .or(dialect.needs_reasoning.then_some(" ")),
        reasoning: replay["reasoning"].as_str(),
        reasoning_details: (list(&replay["reasoning_details"]).iter())
            .map(|detail| with_current_id(detail, replay, turn))
            .collect(),
        extra_content: replay.get("extra_content"),
        tool_calls: calls.collect(),
    }
}

/// Updates the call id in a reasoning detail.
/// OpenRouter ties a Gemini signature to its call by id, and the call may have a new id by now.
fn with_current_id<'a>(
    detail: &'a Value,
    replay: &Value,
    turn: &AssistantMessage,
) -> Cow<'a, Value> {
    let mut calls = list(&replay["calls"]).iter().zip(&turn.calls);
    let mut detail = Cow::Borrowed(detail);
    if let Some((_, call)) = calls.find(|(issued, _)| issued["id"] == detail["id"])
        && let Some(id) = detail.to_mut().get_mut("id")
    {
        *id = call_id(&call.id).into();
    }
    detail
}

#[derive(Serialize)]
struct WireAssistant<'a> {
    role: &'static str,
    content: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    reasoning_details: Vec<Cow<'a, Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<&'a Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Call<'a>>,
}

#[derive(Serialize)]
struct Call<'a> {
    id: Cow<'a, str>,
    r#type: &'static str,
    function: Function<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<&'a Value>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    arguments: &'a str,
}

#[derive(Serialize)]
struct WireToolResult<'a> {
    role: &'static str,
    tool_call_id: Cow<'a, str>,
    content: Cow<'a, str>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part<'a> {
    Text {
        text: Cow<'a, str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        cache_control: Option<Value>,
    },
    ImageUrl {
        image_url: ImageUrl<'a>,
    },
}

impl<'a> Part<'a> {
    fn image(image: &'a Image) -> Self {
        Self::ImageUrl { image_url: ImageUrl { url: DataUrl(image) } }
    }
}

#[derive(Serialize)]
struct ImageUrl<'a> {
    url: DataUrl<'a>,
}
