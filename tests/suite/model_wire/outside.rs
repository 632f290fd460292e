//! Tests the model client on responses recorded from real providers. The expected values were read
//! from the recordings themselves, apart from our parser.

use std::{fs, path::PathBuf};

use serde_json::{Value, json};
use teamhand_llm::ErrorClass;
use teamhand_llm::FinishReason;
use teamhand_llm::ModelError;
use teamhand_llm::Reply;
use teamhand_llm::ToolCall;
use teamhand_llm::Usage;

use super::{Conversation, SSE, call, cut, decode};
use crate::rig::model::{fails, serves};

type Outcome = Result<(String, Vec<ToolCall>, FinishReason, Option<Usage>), ErrorClass>;

fn folder() -> PathBuf {
    let data = std::env::var_os("TEAMHAND_OUTSIDE_DATA").expect("set TEAMHAND_OUTSIDE_DATA");
    PathBuf::from(data).join("model-streams")
}

/// A recording's format and its body as it went over the wire.
fn recording(name: &str) -> (&'static str, String) {
    let text = fs::read_to_string(folder().join(name)).unwrap();
    let api = match name.split('-').next().unwrap() {
        "chat" => "chat",
        "responses" => "responses",
        _ => "anthropic",
    };
    if !name.ends_with(".jsonl") {
        return (api, text);
    }
    let frame = |line: &str| match serde_json::from_str::<Value>(line).unwrap()["type"].as_str() {
        Some(kind) => format!("event: {kind}\ndata: {line}\n\n"),
        None => format!("data: {line}\n\n"),
    };
    let close = if api == "chat" { "data: [DONE]\n\n" } else { "" };
    (api, text.lines().map(frame).collect::<String>() + close)
}

fn outcome(result: Result<Reply, ModelError>) -> Outcome {
    let reply = result.map_err(|error| error.class)?;
    Ok((reply.message.text, reply.message.calls, reply.ending, reply.usage))
}

#[rustfmt::skip]
fn expected() -> Vec<(&'static str, Outcome)> {
    use FinishReason::{Finished, Length, Refused};
    let used = |input, cache_read, output| Some(Usage { input, cache_read, output, ..Usage::default() });
    let paid = |input, output, cost| Some(Usage { input, output, cost: Some(cost), ..Usage::default() });
    let ok = |text: &str, calls: &[ToolCall], ending, usage| Ok((text.into(), calls.into(), ending, usage));
    let first = |name, arguments| call("call_REDACTED_1", name, arguments);
    let second = |name, arguments| call("call_REDACTED_2", name, arguments);
    let san_francisco = r#"{"location": "San Francisco"}"#;
    let thinking = "<think>\nOkay, the user is asking for the current time in UTC. Let me check the tools \
        available. There's a function called get_time that takes a timezone parameter. Since UTC is the \
        standard time zone, I need to specify that. So I'll call get_time with the timezone set to \"UTC\". \
        That should retrieve the time correctly.\n</think>\n\n";
    vec![
        ("chat-azure-empty-first-chunk.jsonl", ok("Capital of Denmark.", &[], Finished, used(15, 0, 78))),
        ("chat-claude-index-from-1.sse",
            ok("Reading it.", &[call("toolu_sanitized", "read_file", r#"{"path": "a.txt"}"#)], Finished, None)),
        ("chat-deepseek-cut-empty-args.sse", ok("", &[cut(first("file_report", ""))], Length, used(355, 256, 16))),
        ("chat-deepseek-reasoning-tool.sse",
            ok("", &[first("get_weather", r#"{"city": "Tokyo, Japan"}"#)], Finished, used(381, 256, 74))),
        ("chat-deepseek-second-call-cut.sse",
            ok("", &[first("page_oncall", r#"{"team": "platform"}"#), cut(second("file_report", r#"{"summary": "#))],
                Length, used(434, 384, 56))),
        // It reports 12 tokens of output and 109 in all; the rest is thinking.
        ("chat-gemini-empty-id.json", ok("", &[call("", "get_current_time", "{}")], Finished, used(35, 0, 74))),
        ("chat-glm-empty-name.jsonl",
            ok("", &[call("chatcmpl-tool-9f149c74c42f265b", "webSearchTool", r#"{"query": "current Berlin weather"}"#)],
                Finished, used(171, 128, 14))),
        ("chat-groq-event-error.sse", Err(ErrorClass::BadRequest)),
        ("chat-llamacpp-parallel.sse",
            ok("", &[first("read_file_head", "{}"), second("read_file_tail", "{}")], Finished, used(226, 225, 38))),
        ("chat-mistral-no-index.jsonl", ok("", &[call("gSIMJiOkT", "weather", san_francisco)], Finished, used(124, 0, 22))),
        ("chat-ollama-tool.jsonl", ok("", &[call("call_tv2vqyef", "get_current_time", "{}")], Finished, None)),
        ("chat-openai-parallel.sse",
            ok("", &[first("lookup_harbor_label", "{}"), second("lookup_orchard_label", "{}")], Finished, used(157, 0, 45))),
        ("chat-openai-refusal.sse", ok("I'm very sorry, but I can't assist with that.", &[], Refused, used(49, 0, 12))),
        ("chat-openrouter-cut-call.sse",
            ok("", &[cut(first("file_report", r#"{"summary":"The cache warmer raced"#))], Length, paid(101, 16, 0.00002475))),
        ("chat-openrouter-error-in-200.sse", Err(ErrorClass::BadRequest)),
        ("chat-openrouter-signed-reasoning-parallel.sse",
            ok("", &[call("toolu_REDACTED_1", "alpha", r#"{"value": "red"}"#), call("toolu_REDACTED_2", "beta", r#"{"value": "blue"}"#)],
                Finished, paid(695, 191, 0.00165))),
        ("chat-qwen-empty-id.jsonl",
            ok("", &[call("call_eee11723464a4b9eb8cee71d", "weather", san_francisco)], Finished, used(295, 0, 22))),
        ("chat-snowflake-no-finish-reason.sse", ok("4", &[], Finished, used(22, 0, 5))),
        ("chat-vllm-think-tags-tool.jsonl",
            ok(thinking, &[call("chatcmpl-tool-41faa6bedd074d51a6335cd2447deeab", "get_time", r#"{"timezone": "UTC"}"#)], Finished, None)),
        ("messages-redacted-thinking.sse", ok("OK", &[], Finished, used(100, 0, 13))),
        ("messages-thinking-tool.sse",
            ok("Sure! Let me compute 17 times 23 right away!", &[call("toolu_REDACTED_1", "multiply", r#"{"a": 17, "b": 23}"#)],
                Finished, used(609, 0, 104))),
        ("messages-tool-no-args.jsonl",
            ok("I'll update the issue list for you.", &[call("toolu_01QE1WLsSVp5hy5Q3GmGTmjP", "updateIssueList", "{}")],
                Finished, used(565, 0, 48))),
        ("responses-deepseek-tool.sse",
            ok("", &[call("call_00_xjY8Z2BvSlzgEmmw0DtH0464", "get_temperature", r#"{"city": "Tokyo"}"#)], Finished, used(366, 256, 59))),
        ("responses-openai-cut-call.sse", ok("", &[cut(first("add", r#"{"x":48151"#))], Length, used(83, 0, 16))),
        ("responses-openai-quota-in-200.jsonl", Err(ErrorClass::Billing)),
        ("responses-openai-reasoning-tool.sse", ok("", &[first("lookup_harbor_label", "{}")], Finished, used(130, 0, 52))),
    ]
}

#[tokio::test]
#[ignore = "needs TEAMHAND_OUTSIDE_DATA"]
async fn every_recording_gives_its_text_calls_and_usage_however_it_is_split() {
    let names = fs::read_dir(folder()).unwrap().map(|it| it.unwrap().file_name().into_string());
    let is_recording =
        |name: &String| ["chat-", "responses-", "messages-"].iter().any(|it| name.starts_with(it));
    let mut names: Vec<String> = names.map(Result::unwrap).filter(is_recording).collect();
    names.sort();
    assert_eq!(names, expected().iter().map(|(name, _)| *name).collect::<Vec<_>>());

    for (name, expected) in expected() {
        let (api, body) = recording(name);
        let streamed = !name.ends_with(".json");
        assert_eq!(outcome(decode(api, &body, streamed).await), expected, "{name}");
        let step =
            serves(if streamed { SSE } else { "application/json" }, body.as_bytes().chunks(97));
        assert_eq!(
            outcome(Conversation::over(api).await.attempt(step).await),
            expected,
            "{name} by HTTP"
        );
    }
}

#[tokio::test]
#[ignore = "needs TEAMHAND_OUTSIDE_DATA"]
async fn a_recording_that_ends_early_is_never_a_shorter_reply() {
    for (name, expected) in expected() {
        let (Ok((text, calls, ..)), (api, body)) = (expected, recording(name)) else { continue };
        let mut conversation = Conversation::over(api).await;
        for (end, _) in body.match_indices("\n\n") {
            match outcome(conversation.attempt(serves(SSE, [&body[..end]])).await) {
                Ok(early) => assert_eq!((&early.0, &early.1), (&text, &calls), "{name} at {end}"),
                Err(class) => assert_eq!(class, ErrorClass::Interrupted, "{name} at {end}"),
            }
        }
    }
}

#[tokio::test]
#[ignore = "needs TEAMHAND_OUTSIDE_DATA"]
async fn recorded_reasoning_goes_back_as_it_came() {
    let deepseek = "The user wants to know the weather in Tokyo, Japan. Let me call the \
                    get_weather tool to get the current weather conditions.";
    let thinking = json!({
        "type": "thinking", "thinking": "The user wants to multiply 17 and 23.",
        "signature": "signature_REDACTED_1",
    });
    let encrypted = json!({
        "type": "reasoning", "id": "rs_REDACTED_1", "content": [], "summary": [],
        "encrypted_content": "encrypted_content_REDACTED_2",
    });
    let cases = [
        ("chat-deepseek-reasoning-tool.sse", "/messages/2/reasoning_content", json!(deepseek)),
        (
            "chat-openrouter-signed-reasoning-parallel.sse",
            "/messages/2/reasoning_details/0/signature",
            json!("signature_REDACTED_1"),
        ),
        ("messages-thinking-tool.sse", "/messages/1/content/0", thinking),
        (
            "messages-redacted-thinking.sse",
            "/messages/1/content/1",
            json!({ "type": "redacted_thinking", "data": "redacted_thinking_REDACTED_2" }),
        ),
        ("responses-openai-reasoning-tool.sse", "/input/1", encrypted),
        (
            "responses-deepseek-tool.sse",
            "/input/1/content/0/text",
            json!("The user asks about temperature in Tokyo. I'll call the tool."),
        ),
    ];
    for (name, place, expected) in cases {
        let (api, body) = recording(name);
        let mut conversation = Conversation::over(api).await;
        conversation.turn(serves(SSE, [body])).await;
        // The scripted model did not issue this reasoning, and so refuses it.
        conversation.send().await.unwrap_err();
        assert_eq!(conversation.sent().pointer(place), Some(&expected), "{name}");
    }
}

#[tokio::test]
#[ignore = "needs TEAMHAND_OUTSIDE_DATA"]
async fn every_recorded_error_gets_its_class() {
    let lines = fs::read_to_string(folder().join("errors.jsonl")).unwrap();
    let lines: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(lines.len(), 17);
    let mut conversation = Conversation::over("chat").await;
    for line in &lines {
        // One line labels a rejected key `model_missing`. The line before it has the very same
        // status and body and says `auth`, so the first label of a response is the one that holds.
        let same =
            |other: &&Value| other["body"] == line["body"] && other["status"] == line["status"];
        let label = &lines.iter().find(same).unwrap()["class"];
        let step = fails(line["status"].as_u64().unwrap() as u16, line["body"].as_str().unwrap());
        let error = conversation.attempt(step).await.unwrap_err();
        assert_eq!(&json!(error.class), label, "{line}");
        assert_eq!(error.window, (label == "overflow").then_some(512));
    }
}
