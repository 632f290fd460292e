//! Parses requests and writes replies in Anthropic's Messages format, for the scripted model.

use serde_json::{Value, json};

use super::{
    Role, SeenCall, SeenMessage,
    reply::{Events, Refusal, Reply, halves, named_event, unseal},
    request::{ParsedRequest, list, text},
    step::End,
};

pub(super) fn read(body: &Value, parsed: &mut ParsedRequest) {
    parsed.require(body["max_tokens"].is_u64(), "max_tokens: Field required");
    for foreign in ["stream_options", "prompt_cache_key", "max_completion_tokens"] {
        parsed
            .require(body[foreign].is_null(), format!("{foreign}: Extra inputs are not permitted"));
    }
    parsed.request.system = content(&body["system"], parsed).text;
    for tool in list(&body["tools"]) {
        parsed.allow_only(tool, &["name", "description", "input_schema", "cache_control"]);
        parsed.tool(tool, "input_schema");
    }
    for (at, entry) in list(&body["messages"]).iter().enumerate() {
        parsed.allow_only(entry, &["role", "content"]);
        match text(&entry["role"]) {
            "user" => read_user(&entry["content"], parsed),
            "assistant" => read_assistant(&entry["content"], at, parsed),
            other => {
                parsed.require(false, format!("role '{other}' is not supported on this model"))
            }
        }
    }
    parsed.require(
        !parsed.request.tools.is_empty() || parsed.request.calls().is_empty(),
        "Requests which include `tool_use` or `tool_result` blocks must define `tools`.",
    );
}

fn content(content: &Value, parsed: &mut ParsedRequest) -> SeenMessage {
    let mut message = SeenMessage { text: text(content).into(), ..SeenMessage::default() };
    for block in list(content) {
        match text(&block["type"]) {
            "text" => {
                let said = text(&block["text"]);
                parsed.require(!said.trim().is_empty(), "text content blocks must be non-empty");
                message.text.push_str(said);
            }
            "image" => {
                let source = &block["source"];
                let (kind, data) = (text(&source["media_type"]), text(&source["data"]));
                message.images.push(format!("data:{kind};base64,{data}"));
            }
            "tool_use" | "tool_result" | "thinking" | "redacted_thinking" => {}
            other => parsed.require(false, format!("Input tag '{other}' does not match any tag")),
        }
    }
    message
}

fn read_user(blocks: &Value, parsed: &mut ParsedRequest) {
    // Results count only ahead of everything else, so any later one is left missing.
    let results = list(blocks).iter().take_while(|block| block["type"] == "tool_result");
    for block in results.clone() {
        let result = content(&block["content"], parsed);
        parsed.require(
            block["is_error"] != true || result.images.is_empty(),
            "all content must be type `text` if `is_error` is true",
        );
        let result_of = Some(text(&block["tool_use_id"]).into());
        parsed.request.messages.push(SeenMessage { role: Role::Tool, result_of, ..result });
    }
    let results = results.count();
    if results == 0 || results < list(blocks).len() {
        let message = content(blocks, parsed);
        parsed.request.messages.push(message);
    }
}

fn read_assistant(blocks: &Value, at: usize, parsed: &mut ParsedRequest) {
    let mut message = SeenMessage { role: Role::Assistant, ..content(blocks, parsed) };
    let mut thoughts = Vec::new();
    for (position, block) in list(blocks).iter().enumerate() {
        let sealed = match text(&block["type"]) {
            "tool_use" => {
                let (id, name) = (text(&block["id"]).into(), text(&block["name"]).into());
                message.calls.push(SeenCall { id, name, arguments: block["input"].clone() });
                continue;
            }
            "thinking" => {
                message.reasoning = Some(text(&block["thinking"]).into());
                let sealed = text(&block["signature"]);
                let intact = unseal(sealed) == message.reasoning;
                parsed.require(intact, "Invalid `signature` in `thinking` block");
                sealed
            }
            "redacted_thinking" => text(&block["data"]),
            _ => continue,
        };
        parsed.require(
            position + 1 < list(blocks).len(),
            "The final block in an assistant message cannot be `thinking`.",
        );
        parsed.replayed.push((sealed.into(), at));
        thoughts.push((position, text(&block["type"])));
    }
    parsed.require(
        thoughts.is_empty() || thoughts == [(0, "thinking"), (1, "redacted_thinking")],
        "`thinking` or `redacted_thinking` blocks cannot be modified.",
    );
    parsed.request.messages.push(message);
}

pub(super) fn write(reply: &Reply) -> Events {
    let step = reply.step;
    // Nothing is cached unless the request asks for it.
    let cached = if reply.body["cache_control"].is_object() { reply.cached } else { 0 };
    let usage = |usage: Value| (!step.no_usage).then_some(usage);
    let opening = json!({
        "input_tokens": reply.input - cached, "cache_read_input_tokens": cached, "output_tokens": 1,
    });
    let message = json!({ "role": "assistant", "content": [], "usage": usage(opening) });
    let mut events = Events::default();
    events.content.push(named_event(json!({ "type": "message_start", "message": message })));

    let mut blocks: Vec<(Value, Vec<Value>)> = Vec::new();
    if let Some(thought) = &step.reasoning {
        let (signature, data) = (reply.seal(thought), format!("redacted-{}", reply.serial));
        let pieces = halves(thought).map(|it| json!({ "type": "thinking_delta", "thinking": it }));
        let signing = json!({ "type": "signature_delta", "signature": signature });
        let start = json!({ "type": "thinking", "thinking": "", "signature": "" });
        blocks.push((start, pieces.into_iter().chain([signing]).collect()));
        blocks.push((json!({ "type": "redacted_thinking", "data": data }), Vec::new()));
        events.issued.extend([signature, data]);
    }
    if !step.chunks.is_empty() {
        let pieces = step.chunks.iter().map(|it| json!({ "type": "text_delta", "text": it }));
        blocks.push((json!({ "type": "text", "text": "" }), pieces.collect()));
    }
    for (_, id, call) in reply.calls() {
        let piece = |it| json!({ "type": "input_json_delta", "partial_json": it });
        let start = json!({ "type": "tool_use", "id": id, "name": call.name, "input": {} });
        blocks.push((start, halves(&call.arguments).map(piece).into()));
    }
    for (index, (start, deltas)) in blocks.into_iter().enumerate() {
        let start =
            json!({ "type": "content_block_start", "index": index, "content_block": start });
        events.content.push(named_event(start));
        for delta in deltas {
            let event = json!({ "type": "content_block_delta", "index": index, "delta": delta });
            if delta["type"] == "text_delta" {
                events.text(named_event(event));
            } else {
                events.content.push(named_event(event));
            }
        }
        events.content.push(named_event(json!({ "type": "content_block_stop", "index": index })));
    }

    let reason = match step.end {
        End::Length => "max_tokens",
        _ if step.calls.is_empty() => "end_turn",
        _ => "tool_use",
    };
    let (delta, usage) =
        (json!({ "stop_reason": reason }), usage(json!({ "output_tokens": reply.output })));
    events.ending = vec![
        named_event(json!({ "type": "message_delta", "delta": delta, "usage": usage })),
        named_event(json!({ "type": "message_stop" })),
    ];
    events
}

pub(super) fn refuse(refusal: Refusal) -> (u16, Value) {
    let (status, kind, message) = match refusal {
        Refusal::Key => (401, "authentication_error", "API key is invalid.".into()),
        Refusal::Model(name) => (404, "not_found_error", format!("model: {name}")),
        Refusal::Overflow { tokens, window } => {
            let message = format!("prompt is too long: {tokens} tokens > {window} maximum");
            (400, "invalid_request_error", message)
        }
        Refusal::Invalid(fault) => (400, "invalid_request_error", fault),
    };
    (status, json!({ "type": "error", "error": { "type": kind, "message": message } }))
}
