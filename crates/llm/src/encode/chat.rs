//! Writes a Chat Completions request, for OpenAI and compatible servers.

use std::{borrow::Cow, sync::LazyLock};

use serde::Serialize;
use serde_json::{Result, Value, json};

use super::{
    Body, Encoder,
    parts::{CachedText, DataUrl, WireMessage, cache_marker, call_id, visible_content},
};
use crate::{AssistantMessage, Endpoint, Message, Request, decode::list};

/// Separates a tool's result from a user message that is joined to it.
const AFTER_RESULT: &str = "\n\n[The result has ended. A message from the user follows.]\n";

/// What Gemini takes in place of a signature, for a call that it did not sign.
static NO_SIGNATURE: LazyLock<Value> = LazyLock::new(
    || json!({ "google": { "thought_signature": "skip_thought_signature_validator" } }),
);

pub fn add_fixed_fields(endpoint: &Endpoint, head: &mut Value) {
    let output_field = endpoint.dialect.output_field.as_deref().unwrap_or("max_tokens");
    head["stream_options"] = json!({ "include_usage": true });
    head[output_field] = endpoint.max_output_tokens.into();
    if marks_cache(endpoint) {
        head["cache_control"] = cache_marker(endpoint);
    }
}

fn marks_cache(endpoint: &Endpoint) -> bool {
    endpoint.dialect.cache_control_for.as_ref().is_some_and(|it| endpoint.name.starts_with(it))
}

pub fn write(encoder: &Encoder, request: Request, alternates: bool, body: &mut Body) -> Result<()> {
    body.open_list("messages")?;
    match request.system {
        "" => {}
        text if marks_cache(&encoder.endpoint) => {
            let part = CachedText { text, cache_control: cache_marker(&encoder.endpoint) };
            body.push(WireMessage { role: "system", content: [part] })?;
        }
        text => body.push(WireMessage { role: "system", content: text })?,
    }
    let joins = |earlier: &Message, later: &Message| match (earlier, later) {
        (Message::Assistant(_), _) | (_, Message::Assistant(_)) => false,
        (_, Message::Tool(_)) => matches!(earlier, Message::Tool(_)),
        (_, Message::User { .. }) => alternates,
    };
    request.messages.chunk_by(joins).try_for_each(|group| match group {
        [Message::Assistant(turn)] => body.push(assistant(encoder, turn)),
        _ => write_input(group, encoder.endpoint.vision, body),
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
                    parts.push(Part::Text { text });
                }
                tool_messages.push(WireToolResult { role: "tool", tool_call_id, content });
                images
            }
            Message::User { text, images } => {
                let (text, images) = visible_content(text, images, vision);
                match (parts.last_mut(), tool_messages.last_mut()) {
                    (Some(Part::Text { text: so_far }), _) => {
                        so_far.to_mut().extend(["\n\n", &text]);
                    }
                    (None, Some(result)) if images.is_empty() => {
                        result.content.to_mut().extend([AFTER_RESULT, &text]);
                    }
                    _ => parts.push(Part::Text { text }),
                }
                images
            }
            Message::Assistant(_) => continue,
        };
        let urls = images.into_iter().map(|image| ImageUrl { url: DataUrl(image) });
        parts.extend(urls.map(|image_url| Part::ImageUrl { image_url }));
    }
    tool_messages.into_iter().try_for_each(|turn| body.push(turn))?;
    match &parts[..] {
        [] => Ok(()),
        [Part::Text { text }] => body.push(WireMessage { role: "user", content: text }),
        _ => body.push(WireMessage { role: "user", content: parts }),
    }
}

fn assistant<'a>(encoder: &Encoder, turn: &'a AssistantMessage) -> WireAssistant<'a> {
    let dialect = &encoder.endpoint.dialect;
    let reasoning = encoder.reasoning_of(turn);
    let calls = turn.calls.iter().enumerate().map(|(position, call)| Call {
        id: call_id(&call.id),
        r#type: "function",
        function: Function { name: &call.name, arguments: &call.arguments },
        extra_content: (reasoning["calls"][position].get("extra_content"))
            .or_else(|| (dialect.needs_signatures && position == 0).then(|| &*NO_SIGNATURE)),
    });
    WireAssistant {
        role: "assistant",
        content: Some(turn.text.as_str()).filter(|text| !text.is_empty()),
        // Where the field is required, a space is accepted, while an empty string may not be.
        reasoning_content: (reasoning["reasoning_content"].as_str())
            .or(dialect.needs_reasoning.then_some(" ")),
        reasoning: reasoning["reasoning"].as_str(),
        reasoning_details: (list(&reasoning["reasoning_details"]).iter())
            .map(|detail| with_current_id(detail, reasoning, turn))
            .collect(),
        extra_content: reasoning.get("extra_content"),
        tool_calls: calls.collect(),
    }
}

/// Updates the call id in a reasoning detail.
/// OpenRouter ties a Gemini signature to its call by id, and the call may have a new id by now.
fn with_current_id<'a>(
    detail: &'a Value,
    reasoning: &Value,
    turn: &AssistantMessage,
) -> Cow<'a, Value> {
    let mut calls = list(&reasoning["calls"]).iter().zip(&turn.calls);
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
    Text { text: Cow<'a, str> },
    ImageUrl { image_url: ImageUrl<'a> },
}

#[derive(Serialize)]
struct ImageUrl<'a> {
    url: DataUrl<'a>,
}
