//! Parses requests and writes replies in OpenAI's Chat Completions format, for the scripted model.

use serde_json::{Value, json};

use super::{
    Provider, Role, SeenMessage,
    reply::{Events, Refusal, Reply, halves, unseal},
    request::{ParsedRequest, list, seen_call, text},
    step::End,
};

pub(super) fn read(body: &Value, provider: Provider, parsed: &mut ParsedRequest) {
    for tool in list(&body["tools"]) {
        parsed.require(tool["type"] == "function", "Missing required parameter: 'tools[].type'.");
        parsed.tool(&tool["function"], "parameters");
    }
    for (at, entry) in list(&body["messages"]).iter().enumerate() {
        let mut message = content(&entry["content"]);
        match text(&entry["role"]) {
            "system" => {
                parsed.require(at == 0, "System message must be at the beginning.");
                parsed.request.system = message.text;
                continue;
            }
            "user" => parsed.allow_only(entry, &["role", "content"]),
            "tool" => {
                parsed.allow_only(entry, &["role", "content", "tool_call_id"]);
                parsed.require(entry["content"].is_string(), "tool content must be a string");
                message.role = Role::Tool;
                message.result_of = Some(text(&entry["tool_call_id"]).into());
            }
            "assistant" => {
                parsed.require(entry["tool_calls"] != json!([]), "'tool_calls': empty array.");
                let calls = list(&entry["tool_calls"]).iter();
                message.role = Role::Assistant;
                message.calls =
                    calls.map(|call| seen_call(&call["id"], &call["function"])).collect();
                message.reasoning = read_reasoning(entry, at, provider, parsed);
            }
            other => parsed.require(false, format!("Invalid value for 'role': '{other}'")),
        }
        parsed.request.messages.push(message);
    }
}

fn content(content: &Value) -> SeenMessage {
    let parts = list(content).iter();
    let images = parts.clone().filter_map(|part| part["image_url"]["url"].as_str());
    SeenMessage {
        text: parts.map(|part| text(&part["text"])).chain([text(content)]).collect(),
        images: images.map(str::to_owned).collect(),
        ..SeenMessage::default()
    }
}

fn read_reasoning(
    entry: &Value,
    at: usize,
    provider: Provider,
    parsed: &mut ParsedRequest,
) -> Option<String> {
    let field = match provider {
        Provider::LlamaCpp | Provider::DeepSeek => "reasoning_content",
        Provider::OpenRouter => "reasoning_details",
        Provider::Gemini => "extra_content",
    };
    parsed.allow_only(entry, &["role", "content", "tool_calls", field]);
    let (call, given) = (&entry["tool_calls"][0], &entry[field]);
    let signature = text(&call["extra_content"]["google"]["thought_signature"]);
    parsed.require(
        provider == Provider::Gemini || signature.is_empty(),
        "extra_content: Extra inputs are not permitted",
    );
    let (token, reasoning) = match provider {
        Provider::LlamaCpp => (given.as_str()?, text(given).into()),
        Provider::DeepSeek => {
            parsed.require(
                call.is_null() || !text(given).is_empty(),
                "The `reasoning_content` in the thinking mode must be passed back to the API.",
            );
            (given.as_str().filter(|it| *it != " ")?, text(given).into())
        }
        Provider::OpenRouter => {
            let block = list(given).first()?;
            let (sealed, thought) = (text(&block["signature"]), text(&block["text"]));
            let whole = list(given).len() == 1 && unseal(sealed).as_deref() == Some(thought);
            parsed.require(whole, "Invalid `signature` in `thinking` block");
            (sealed, thought.into())
        }
        Provider::Gemini => {
            parsed.require(
                call.is_null() || !signature.is_empty(),
                "Function call is missing a thought_signature in functionCall parts.",
            );
            if ["", "skip_thought_signature_validator"].contains(&signature) {
                return None;
            }
            (signature, unseal(signature).unwrap_or_default())
        }
    };
    parsed.replayed.push((token.into(), at));
    Some(reasoning)
}

pub(super) fn write(reply: &Reply) -> Events {
    let chunk = |choices: Value, usage: Value| {
        let chunk = json!({
            "id": format!("chatcmpl-{}", reply.serial), "object": "chat.completion.chunk",
            "model": reply.body["model"], "choices": choices, "usage": usage,
        });
        format!("data: {chunk}\n\n")
    };
    let choice = |delta: Value, reason: Option<&str>| {
        chunk(json!([{ "index": 0, "delta": delta, "finish_reason": reason }]), Value::Null)
    };
    let delta = |delta| choice(delta, None);
    let step = reply.step;
    let mut events = Events::default();
    events.content.push(delta(json!({ "role": "assistant", "content": "" })));
    let sealed = reply.seal(step.reasoning.as_deref().unwrap_or_default());
    match (reply.provider, &step.reasoning) {
        (Provider::Gemini, _) => events.issued.push(sealed.clone()),
        (_, None) => {}
        (Provider::LlamaCpp | Provider::DeepSeek, Some(thought)) => {
            events
                .content
                .extend(halves(thought).map(|it| delta(json!({ "reasoning_content": it }))));
            events.issued.push(thought.clone());
        }
        (Provider::OpenRouter, Some(thought)) => {
            let detail =
                |key: &str, value| json!([{ "type": "reasoning.text", "index": 0, key: value }]);
            let piece =
                |it| delta(json!({ "reasoning": it, "reasoning_details": detail("text", it) }));
            events.content.extend(halves(thought).map(piece));
            events
                .content
                .push(delta(json!({ "reasoning_details": detail("signature", &sealed) })));
            events.issued.push(sealed.clone());
        }
    }
    for piece in &step.chunks {
        events.text(delta(json!({ "content": piece })));
    }
    for (index, id, call) in reply.calls() {
        let function = json!({ "name": call.name, "arguments": "" });
        let mut fragments =
            vec![json!({ "index": index, "id": id, "type": "function", "function": function })];
        let more = |it| json!({ "index": index, "function": { "arguments": it } });
        fragments.extend(halves(&call.arguments).map(more));
        if reply.provider == Provider::Gemini && index == 0 {
            let extra = json!({ "google": { "thought_signature": sealed } });
            fragments.push(json!({ "index": index, "extra_content": extra }));
        }
        events.content.extend(fragments.iter().map(|it| delta(json!({ "tool_calls": [it] }))));
    }
    let reason = match step.end {
        End::Length => "length",
        _ if step.calls.is_empty() => "stop",
        _ => "tool_calls",
    };
    events.ending.push(choice(json!({}), Some(reason)));
    if !step.no_usage && reply.body["stream_options"]["include_usage"] == true {
        let usage = json!({
            "prompt_tokens": reply.input, "completion_tokens": reply.output,
            "total_tokens": reply.input + reply.output,
            "prompt_tokens_details": { "cached_tokens": reply.cached },
        });
        events.ending.push(chunk(json!([]), usage));
    }
    events.ending.push("data: [DONE]\n\n".into());
    events
}

pub(super) fn refuse(refusal: Refusal) -> (u16, Value) {
    let (status, code, message) = match refusal {
        Refusal::Key => (401, Some("invalid_api_key"), "Incorrect API key provided.".into()),
        Refusal::Model(name) => {
            (404, Some("model_not_found"), format!("The model `{name}` does not exist."))
        }
        Refusal::Overflow { tokens, window } => (
            400,
            Some("context_length_exceeded"),
            format!(
                "This model's maximum context length is {window} tokens. However, your messages \
                 resulted in {tokens} tokens. Please reduce the length of the messages."
            ),
        ),
        Refusal::Invalid(fault) => (400, None, fault),
    };
    (
        status,
        json!({ "error": { "message": message, "type": "invalid_request_error", "code": code } }),
    )
}
