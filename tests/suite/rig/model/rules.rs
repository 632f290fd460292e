//! The scripted model's checks for all wire formats: valid tools and messages, a result for each
//! call, and a prompt that only grows, so that a provider's cache can serve it.

use std::{
    collections::HashSet,
    hash::{DefaultHasher, Hash, Hasher},
};

use serde_json::Value;

use super::{
    Format, ModelRequest, Role,
    request::{ParsedRequest, list},
};

const MAX_CHAT_TOOLS: usize = 128;

pub(super) fn check(parsed: &mut ParsedRequest) {
    let request = std::mem::take(&mut parsed.request);
    check_tools(&request, parsed);
    check_messages(&request, parsed);
    check_pairs(&request, parsed);
    parsed.request = request;
}

fn is_plain(name: &str, max: usize) -> bool {
    (1..=max).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

fn mismatch(what: &str, value: &str, max: usize) -> String {
    format!("Invalid {what} '{value}': string does not match pattern '^[a-zA-Z0-9_-]{{1,{max}}}$'")
}

fn check_tools(request: &ModelRequest, parsed: &mut ParsedRequest) {
    let fits = request.format != Format::Chat || request.tools.len() <= MAX_CHAT_TOOLS;
    parsed.require(fits, "Invalid 'tools': array too long. Expected a maximum length of 128.");
    let mut names = HashSet::new();
    for tool in &request.tools {
        let (name, schema) = (&tool.name, &tool.schema);
        parsed.require(is_plain(name, 64), mismatch("tool name", name, 64));
        parsed.require(names.insert(name), format!("tools: Tool names must be unique: {name}"));
        let invalid = |why: &str| format!("Invalid schema for function '{name}': {why}");
        parsed.require(schema["type"] == "object", invalid("type: Input should be 'object'"));
        parsed.require(
            ["oneOf", "allOf", "anyOf"].iter().all(|keyword| schema.get(keyword).is_none()),
            invalid("input_schema does not support oneOf, allOf, or anyOf at the top level"),
        );
        let itemless = request.format != Format::Messages && lacks_items(schema);
        parsed.require(!itemless, invalid("array schema missing items"));
    }
}

fn lacks_items(schema: &Value) -> bool {
    let is_array = schema["type"] == "array" || list(&schema["type"]).contains(&"array".into());
    let named = ["properties", "$defs"].into_iter().filter_map(|key| schema[key].as_object());
    let mut children = (named.flat_map(|children| children.values()))
        .chain(list(&schema["anyOf"]))
        .chain(schema.get("items"));
    (is_array && schema.get("items").is_none()) || children.any(lacks_items)
}

fn check_messages(request: &ModelRequest, parsed: &mut ParsedRequest) {
    let last = request.messages.last().map(|message| message.role);
    parsed.require(last.is_some(), "messages: at least one message is required");
    parsed.require(
        last != Some(Role::Assistant),
        "This model does not support assistant message prefill. \
         The conversation must end with a user message.",
    );
    for (at, message) in request.messages.iter().enumerate() {
        let blank = message.text.trim().is_empty();
        let filled = !blank || !message.calls.is_empty() || !message.images.is_empty();
        parsed.require(filled, format!("messages.{at}: all messages must have non-empty content"));
        for image in &message.images {
            let known = ["png", "jpeg", "gif", "webp"]
                .iter()
                .any(|kind| image.starts_with(&format!("data:image/{kind};base64,")));
            parsed.require(known, format!("messages.{at}: You uploaded an unsupported image."));
        }
    }
    let max_id = if request.format == Format::Chat { 40 } else { 64 };
    let mut ids = HashSet::new();
    for call in request.calls() {
        let id = &call.id;
        parsed.require(is_plain(id, max_id), mismatch("tool call id", id, max_id));
        parsed.require(ids.insert(id), format!("`tool_use` ids must be unique: {id}"));
        parsed.require(is_plain(&call.name, 64), mismatch("function name", &call.name, 64));
        parsed.require(
            call.arguments.is_object(),
            format!("arguments of call {id}: Input should be a valid dictionary"),
        );
    }
}

fn check_pairs(request: &ModelRequest, parsed: &mut ParsedRequest) {
    let (orphan, missing) = match request.format {
        Format::Chat => (
            "Invalid parameter: messages with role 'tool' must be a response to a preceeding \
             message with 'tool_calls'. tool_call_id:",
            "An assistant message with 'tool_calls' must be followed by tool messages responding \
             to each 'tool_call_id'. The following tool_call_ids did not have response messages:",
        ),
        Format::Responses => (
            "No tool call found for function call output with call_id",
            "No tool output found for function call",
        ),
        Format::Messages => (
            "unexpected `tool_use_id` found in `tool_result` blocks:",
            "`tool_use` ids were found without `tool_result` blocks immediately after:",
        ),
    };
    let mut open: Vec<&str> = Vec::new();
    for message in &request.messages {
        if let Some(id) = message.result_of.as_deref() {
            parsed.require(open.contains(&id), format!("{orphan} {id}"));
            open.retain(|waiting| *waiting != id);
        } else {
            parsed.require(open.is_empty(), format!("{missing} {}", open.join(", ")));
            open = message.calls.iter().map(|call| call.id.as_str()).collect();
        }
    }
    parsed.require(open.is_empty(), format!("{missing} {}", open.join(", ")));
}

/// A digest of all that comes before each entry of the history, and last of the whole request.
pub(super) fn digests(body: &Value) -> Vec<u64> {
    let mut hasher = DefaultHasher::new();
    for field in ["model", "tools", "system", "instructions"] {
        body[field].to_string().hash(&mut hasher);
    }
    let mut digests = vec![hasher.finish()];
    for entry in list(&body["messages"]).iter().chain(list(&body["input"])) {
        entry.to_string().hash(&mut hasher);
        digests.push(hasher.finish());
    }
    digests
}

/// Says where `later` stops repeating `earlier`, if it does so before the closing brackets.
pub(super) fn broken_prefix(earlier: &ModelRequest, later: &ModelRequest) -> Option<String> {
    let prefix = earlier.body.strip_suffix("]}").unwrap_or(&earlier.body);
    if later.body.starts_with(prefix) || extends_last_turn(earlier, later) {
        return None;
    }
    let at = prefix.bytes().zip(later.body.bytes()).take_while(|(a, b)| a == b).count();
    let around = |body: &str| {
        let bytes = &body.as_bytes()[at.saturating_sub(60)..body.len().min(at + 120)];
        String::from_utf8_lossy(bytes).into_owned()
    };
    Some(format!(
        "a request under cache key {} does not start with the one before it; at byte {at}, \
         `{}` became `{}`",
        later.cache_key,
        around(&earlier.body),
        around(&later.body)
    ))
}

/// Text that is joined to the last turn leaves the tokens before it as they were.
fn extends_last_turn(earlier: &ModelRequest, later: &ModelRequest) -> bool {
    let (Some(start), Some(last)) = (earlier.body.rfind(r#"{"role":"#), earlier.messages.last())
    else {
        return false;
    };
    let has_grown = later.messages.get(earlier.messages.len() - 1).is_some_and(|now| {
        (now.role, &now.result_of) == (last.role, &last.result_of)
            && now.text.starts_with(&last.text)
            && now.images.starts_with(&last.images)
    });
    earlier.format == Format::Chat && later.body.starts_with(&earlier.body[..start]) && has_grown
}
