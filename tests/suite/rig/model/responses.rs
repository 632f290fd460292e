//! Parses requests and writes replies in OpenAI's Responses format, for the scripted model.

use serde_json::{Value, json};

use super::{
    Role, SeenMessage,
    reply::{Events, Reply, halves, named_event, unseal},
    request::{ParsedRequest, list, seen_call, text},
    step::End,
};

/// Ends the id of an item that followed reasoning.
const REASONED: &str = "_reasoned";

pub(super) fn read(body: &Value, parsed: &mut ParsedRequest) {
    parsed.request.system = text(&body["instructions"]).into();
    parsed.require(body["store"] == false, "the provider was left to store the conversation");
    parsed.require(body["max_tokens"].is_null(), "Unknown parameter: 'max_tokens'.");
    for tool in list(&body["tools"]) {
        parsed.require(tool["strict"] == false, "'additionalProperties' is required to be false");
        parsed.tool(tool, "parameters");
    }
    let items = list(&body["input"]);
    for (at, item) in items.iter().enumerate() {
        match (item["type"].as_str().unwrap_or("message"), text(&item["role"])) {
            ("message", "user") => {
                let message = content(&item["content"], "input_text", parsed);
                parsed.request.messages.push(message);
            }
            ("function_call_output", _) => {
                let result_of = Some(text(&item["call_id"]).into());
                let output = content(&item["output"], "input_text", parsed);
                parsed.request.messages.push(SeenMessage { role: Role::Tool, result_of, ..output });
            }
            ("message", "assistant") => {
                let said = content(&item["content"], "output_text", parsed).text;
                assistant(item, parsed).text.push_str(&said);
            }
            ("function_call", _) => {
                assistant(item, parsed).calls.push(seen_call(&item["call_id"], item));
            }
            ("reasoning", _) => {
                parsed.allow_only(item, &["type", "id", "summary", "content", "encrypted_content"]);
                parsed.require(
                    items.get(at + 1).is_some_and(|next| text(&next["id"]).ends_with(REASONED)),
                    format!(
                        "Item {} of type 'reasoning' was provided without its required following \
                         item.",
                        item["id"]
                    ),
                );
                let sealed = text(&item["encrypted_content"]);
                parsed.replayed.push((sealed.into(), at));
                assistant(item, parsed).reasoning = unseal(sealed);
            }
            ("message", "system" | "developer") => {
                parsed.require(false, "System message must be at the beginning.");
            }
            (kind, role) => parsed.require(false, format!("Invalid item: '{kind}' '{role}'")),
        }
    }
}

/// The turn that an item of the model's belongs to.
fn assistant<'a>(item: &Value, parsed: &'a mut ParsedRequest) -> &'a mut SeenMessage {
    let messages = &mut parsed.request.messages;
    if messages.last().is_none_or(|last| last.role != Role::Assistant) {
        messages.push(SeenMessage { role: Role::Assistant, ..SeenMessage::default() });
    }
    let reasoned = messages.last().unwrap().reasoning.is_some();
    parsed.require(
        reasoned || !text(&item["id"]).ends_with(REASONED),
        format!("Item {} was provided without its required 'reasoning' item.", item["id"]),
    );
    parsed.request.messages.last_mut().unwrap()
}

fn content(content: &Value, text_type: &str, parsed: &mut ParsedRequest) -> SeenMessage {
    let mut message = SeenMessage { text: text(content).into(), ..SeenMessage::default() };
    for part in list(content) {
        match text(&part["type"]) {
            "input_image" => message.images.push(text(&part["image_url"]).into()),
            kind => {
                parsed.require(kind == text_type, format!("Invalid value: '{kind}'."));
                message.text.push_str(text(&part["text"]));
            }
        }
    }
    message
}

pub(super) fn write(reply: &Reply) -> Events {
    let step = reply.step;
    let cut = step.end == End::Length;
    let reasoned = if step.reasoning.is_some() { REASONED } else { "" };
    let item_event = |stage: &str, index: usize, item: &Value| {
        let kind = format!("response.output_item.{stage}");
        named_event(json!({ "type": kind, "output_index": index, "item": item }))
    };
    let delta = |of: &str, index: usize, delta: &str| {
        let kind = format!("response.{of}.delta");
        named_event(json!({ "type": kind, "output_index": index, "delta": delta }))
    };
    let mut events = Events::default();
    let mut output = Vec::new();
    let created = json!({ "status": "in_progress", "error": null, "output": [] });
    events.content.push(named_event(json!({ "type": "response.created", "response": created })));
    if let Some(thought) = &step.reasoning {
        let id = format!("rs_{}", reply.serial);
        let mut item = json!({ "type": "reasoning", "id": id, "summary": [] });
        events.content.push(item_event("added", 0, &item));
        events.content.push(delta("reasoning_summary_text", 0, thought));
        if list(&reply.body["include"]).contains(&"reasoning.encrypted_content".into()) {
            item["encrypted_content"] = reply.seal(thought).into();
            events.issued.push(reply.seal(thought));
        }
        events.content.push(item_event("done", 0, &item));
        output.push(item);
    }
    if !step.chunks.is_empty() {
        let index = output.len();
        let mut item = json!({
            "type": "message", "id": format!("msg_{}{reasoned}", reply.serial), "role": "assistant",
            "phase": if step.calls.is_empty() { "final_answer" } else { "commentary" },
            "status": "in_progress", "content": [],
        });
        events.content.push(item_event("added", index, &item));
        step.chunks.iter().for_each(|piece| events.text(delta("output_text", index, piece)));
        item["content"] = json!([{ "type": "output_text", "text": step.chunks.concat() }]);
        item["status"] = status(cut && step.calls.is_empty()).into();
        events.content.push(item_event("done", index, &item));
        output.push(item);
    }
    for (at, call_id, call) in reply.calls() {
        let index = output.len();
        let mut item = json!({
            "type": "function_call", "id": format!("fc_{}_{at}{reasoned}", reply.serial),
            "call_id": call_id, "name": call.name, "arguments": "", "status": "in_progress",
        });
        events.content.push(item_event("added", index, &item));
        let pieces = halves(&call.arguments);
        events.content.extend(pieces.map(|it| delta("function_call_arguments", index, it)));
        item["arguments"] = call.arguments.clone().into();
        item["status"] = status(cut && at + 1 == step.calls.len()).into();
        events.content.push(item_event("done", index, &item));
        output.push(item);
    }
    let usage = json!({
        "input_tokens": reply.input, "output_tokens": reply.output,
        "input_tokens_details": { "cached_tokens": reply.cached },
    });
    let response = json!({
        "status": status(cut), "error": null, "output": output,
        "incomplete_details": cut.then(|| json!({ "reason": "max_output_tokens" })),
        "usage": (!step.no_usage).then_some(usage),
    });
    let kind = format!("response.{}", status(cut));
    events.ending.push(named_event(json!({ "type": kind, "response": response })));
    events
}

fn status(cut: bool) -> &'static str {
    if cut { "incomplete" } else { "completed" }
}
