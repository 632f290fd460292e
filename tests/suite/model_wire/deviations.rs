//! Tests the model client on streams that deviate from their wire format as some servers do. The
//! streams are written for these tests.

use serde_json::{Value, json};
use teamhand_llm::ErrorClass;
use teamhand_llm::FinishReason;
use teamhand_llm::Price;
use teamhand_llm::Reply;
use teamhand_llm::ToolCall;
use teamhand_llm::Usage;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
};

use super::{Conversation, SSE, call, cut, decode};
use crate::rig::{
    WAIT_TIMEOUT,
    model::{calls_raw, serves},
};

const DONE: &str = "data: [DONE]\n\n";

fn sse(events: impl IntoIterator<Item = Value>) -> String {
    events.into_iter().map(|event| format!("data: {event}\n\n")).collect()
}

fn delta(delta: Value) -> Value {
    json!({ "choices": [{ "delta": delta }] })
}

fn finish(reason: &str) -> Value {
    json!({ "choices": [{ "delta": {}, "finish_reason": reason }] })
}

async fn chat(chunks: impl IntoIterator<Item = Value>) -> Result<Reply, ErrorClass> {
    decode("chat", &(sse(chunks) + DONE), true).await.map_err(|error| error.class)
}

fn fragment(index: Option<u64>, id: &str, name: &str, arguments: impl Into<Value>) -> Value {
    let function = json!({ "name": name, "arguments": arguments.into() });
    delta(json!({ "tool_calls": [{ "index": index, "id": id, "function": function }] }))
}

/// The calls that fragments make up. The ending is `stop`, as Gemini has it.
async fn calls_of(fragments: &[(Option<u64>, &str, &str, &str)]) -> Vec<ToolCall> {
    let chunks = fragments.iter().map(|(index, id, name, more)| fragment(*index, id, name, *more));
    chat(chunks.chain([finish("stop")])).await.unwrap().message.calls
}

#[tokio::test]
async fn calls_are_told_apart_without_a_useful_index() {
    for at in [None, Some(0), Some(1)] {
        let fragments = [(at, "a", "f", "{\"x\""), (at, "", "", ":1}"), (at, "b", "f", "{}")];
        assert_eq!(calls_of(&fragments).await, [call("a", "f", "{\"x\":1}"), call("b", "f", "{}")]);
        let no_ids = [(at, "", "f", "{}"), (at, "", "f", "{\"x\":1}"), (at, "", "g", "{}")];
        let expected = [call("", "f", "{}"), call("", "f", "{\"x\":1}"), call("", "g", "{}")];
        assert_eq!(calls_of(&no_ids).await, expected);
    }
}

#[tokio::test]
async fn fragments_may_interleave_and_repeat_their_id_and_name() {
    let (a, b) = (Some(0), Some(1));
    let fragments =
        [(a, "a", "f", "{\"x\":"), (b, "b", "g", "{"), (a, "a", "f", "{}}"), (b, "", "", "}")];
    assert_eq!(calls_of(&fragments).await, [call("a", "f", "{\"x\":{}}"), call("b", "g", "{}")]);
}

#[tokio::test]
async fn arguments_may_be_an_object() {
    let reply = chat([fragment(Some(0), "a", "f", json!({ "x": 1 }))]).await.unwrap();
    assert_eq!(reply.message.calls, [call("a", "f", "{\"x\":1}")]);
}

#[tokio::test]
async fn the_upstreams_reason_reveals_a_cut_that_the_relay_hides() {
    let ending = json!({ "finish_reason": "tool_calls", "native_finish_reason": "MAX_TOKENS" });
    let reply = chat([fragment(Some(0), "a", "f", ""), json!({ "choices": [ending] })]).await;
    assert_eq!(reply.unwrap().message.calls, [cut(call("a", "f", ""))]);
}

#[tokio::test]
async fn content_may_be_null_a_list_of_parts_or_a_refusal() {
    let parts = json!([
        { "type": "thinking", "thinking": [{ "type": "text", "text": "hidden" }] },
        { "type": "text", "text": "你好" },
    ]);
    let nulls = json!({ "content": null, "tool_calls": null, "refusal": "", "reasoning": null });
    let chunks =
        [json!({ "choices": [], "error": null }), delta(nulls), delta(json!({ "content": parts }))];
    let reply = chat(chunks).await.unwrap();
    assert_eq!((reply.message.text.as_str(), reply.ending), ("你好", FinishReason::Finished));
    let reply = chat([delta(json!({ "refusal": "No." })), finish("stop")]).await.unwrap();
    assert_eq!((reply.message.text.as_str(), reply.ending), ("No.", FinishReason::Refused));
}

#[tokio::test]
async fn usage_is_found_wherever_it_is_and_the_last_one_wins() {
    let early = json!({ "usage": { "prompt_tokens": 1, "completion_tokens": 1 } });
    let places = [
        json!({ "choices": [{ "usage": { "prompt_tokens": 9, "completion_tokens": 2, "cached_tokens": 4 } }] }),
        json!({ "usage": { "prompt_tokens": 9, "completion_tokens": 2, "prompt_cache_hit_tokens": 4 } }),
        json!({ "usage": { "prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 11 }, "timings": { "cache_n": 4 } }),
    ];
    for last in places {
        let reply = chat([early.clone(), last, json!({ "usage": null })]).await.unwrap();
        let expected = Usage { input: 9, cache_read: 4, output: 2, ..Usage::default() };
        assert_eq!(reply.usage, Some(expected));
    }
}

#[tokio::test]
async fn a_reported_cost_beats_the_configured_price() {
    let usage = json!({ "usage": { "prompt_tokens": 9, "completion_tokens": 2, "cost": 0.25 } });
    let mut conversation = Conversation::with("price = { input = 1, output = 1 }").await;
    let reply = conversation.attempt(serves(SSE, [sse([usage]) + DONE])).await.unwrap();
    assert_eq!(reply.usage.unwrap().cost, Some(0.25));
}

#[tokio::test]
async fn anthropics_cached_tokens_are_added_to_its_input() {
    let usage = json!({
        "input_tokens": 10, "cache_read_input_tokens": 200, "cache_creation_input_tokens": 40,
    });
    let later = json!({ "input_tokens": null, "output_tokens": 5 });
    let body = sse([
        json!({ "type": "message_start", "message": { "usage": usage } }),
        json!({ "type": "message_delta", "delta": { "stop_reason": "end_turn" }, "usage": later }),
    ]);
    let usage = decode("anthropic", &body, true).await.unwrap().usage.unwrap();
    assert_eq!(
        usage,
        Usage { input: 250, cache_read: 200, cache_write: 40, output: 5, cost: None }
    );
    let price = Price { input: 4e6, output: 20e6, cache_read: Some(1e6), cache_write: Some(5e6) };
    assert_eq!(price.cost(&usage), 40.0 + 200.0 + 200.0 + 100.0);
}

#[tokio::test]
async fn a_stream_is_whole_only_once_it_says_so() {
    let text = sse([delta(json!({ "content": "Hi" }))]);
    let whole = [
        format!("{text}data: [DONE]"),
        text.clone() + &sse([finish("stop"), finish("stop")]),
        format!(": keep-alive\n\n{text}{DONE}").replace('\n', "\r\n"),
    ];
    for body in whole {
        assert_eq!(decode("chat", &body, true).await.unwrap().message.text, "Hi");
    }
    let said = sse([json!({ "type": "response.output_text.delta", "delta": "Hi" })]);
    let started =
        sse([json!({ "type": "content_block_start", "content_block": { "text": "Hi" } })]);
    let broken = [
        ("chat", String::new()),
        ("chat", text.clone()),
        ("chat", format!("{text}data: {{\"choi")),
        ("responses", said + DONE),
        ("anthropic", started),
    ];
    for (api, body) in broken {
        assert_eq!(decode(api, &body, true).await.unwrap_err().class, ErrorClass::Interrupted);
    }
}

#[tokio::test]
async fn a_failure_inside_a_successful_response_is_an_error() {
    use ErrorClass::*;
    let minimax = |code: u32| json!({ "base_resp": { "status_code": code, "status_msg": "no" } });
    let cases = [
        (finish("insufficient_system_resource"), Overloaded),
        (finish("model_context_window_exceeded"), Overflow),
        (finish("content_filter"), ContentFilter),
        (json!({ "error": { "code": 429, "message": "Slow down" } }), RateLimit),
        (json!({ "choices": [{ "error": { "code": 402, "message": "Top up" } }] }), Billing),
        (json!({ "error": "worker died" }), Overloaded),
        (minimax(1002), RateLimit),
        (minimax(1004), Auth),
        (minimax(2049), Auth),
        (minimax(1008), Billing),
        (minimax(2056), Billing),
        (minimax(1026), ContentFilter),
    ];
    for (chunk, class) in cases {
        assert_eq!(chat([finish("stop"), chunk.clone()]).await, Err(class), "{chunk}");
    }
    assert_eq!(chat([minimax(0)]).await, Ok(Reply::default()));

    let stop = |reason| json!({ "type": "message_delta", "delta": { "stop_reason": reason } });
    let failed = json!({ "error": { "code": "context_length_exceeded", "message": "Too long" } });
    let filtered = json!({ "incomplete_details": { "reason": "content_filter" } });
    let cases = [
        (
            "anthropic",
            json!({ "type": "error", "error": { "type": "overloaded_error" } }),
            Overloaded,
        ),
        ("anthropic", stop("refusal"), ContentFilter),
        ("anthropic", stop("model_context_window_exceeded"), Overflow),
        ("responses", json!({ "type": "error", "code": "rate_limit_exceeded" }), RateLimit),
        ("responses", json!({ "type": "response.failed", "response": failed }), Overflow),
        (
            "responses",
            json!({ "type": "response.incomplete", "response": filtered }),
            ContentFilter,
        ),
    ];
    for (api, event, class) in cases {
        assert_eq!(decode(api, &sse([event]), true).await.unwrap_err().class, class);
    }
    let plain = decode("chat", "event: error\ndata: Engine overloaded\n\n", true).await;
    assert_eq!(plain.unwrap_err().detail, "Engine overloaded");
}

#[tokio::test]
async fn a_server_may_answer_with_one_json_body() {
    let function = json!({ "name": "f", "arguments": "{\"x\":1}" });
    let message = json!({ "content": "Hi", "tool_calls": [{ "id": "a", "function": function }] });
    let bodies = [
        ("chat", json!({ "choices": [{ "message": message }] })),
        (
            "responses",
            json!({ "status": "completed", "output": [
            { "type": "message", "content": [{ "type": "output_text", "text": "Hi" }] },
            { "type": "function_call", "call_id": "a", "name": "f", "arguments": "{\"x\":1}" },
        ] }),
        ),
        (
            "anthropic",
            json!({ "stop_reason": "tool_use", "content": [
            { "type": "text", "text": "Hi" },
            { "type": "tool_use", "id": "a", "name": "f", "input": { "x": 1 } },
        ] }),
        ),
    ];
    for (api, body) in bodies {
        let json = |body: &str| serves("application/json; charset=utf-8", ["\n\n", body]);
        let (mut conversation, body) = (Conversation::over(api).await, body.to_string());
        let reply = conversation.attempt(json(&body)).await.unwrap();
        assert_eq!(conversation.shown, ["Hi"], "{api}");
        assert_eq!(reply.message.calls, [call("a", "f", "{\"x\":1}")]);
        let half = conversation.attempt(json(&body[..40])).await.unwrap_err();
        assert_eq!(half.class, ErrorClass::Interrupted);
        let other = conversation.attempt(json("{\"ok\":true}")).await.unwrap_err();
        assert!(other.detail.contains("base_url"), "{other}");
    }
}

#[tokio::test]
async fn responses_events_without_an_index_are_matched_by_id() {
    let item = |stage: &str, item: Value| json!({ "type": format!("response.output_item.{stage}"), "item": item });
    let more = |id| json!({ "type": "response.function_call_arguments.delta", "item_id": id, "delta": "{}" });
    let function = |id, arguments| json!({ "type": "function_call", "call_id": id, "name": "f", "arguments": arguments });
    let body = sse([
        item("added", json!({ "type": "message", "id": "m", "content": [] })),
        json!({ "type": "response.output_text.delta", "item_id": "m", "delta": "Hi" }),
        item("added", function("a", "")),
        more("a"),
        item("added", function("b", "")),
        more("b"),
        item("done", json!({ "type": "message", "id": "m", "content": [{ "text": "Hi!" }] })),
        item("done", function("a", "{}")),
        item("done", function("b", "{}")),
        json!({ "type": "response.completed", "response": {} }),
    ]);
    let message = decode("responses", &body, true).await.unwrap().message;
    assert_eq!(message.text, "Hi!");
    assert_eq!(message.calls, [call("a", "f", "{}"), call("b", "f", "{}")]);
}

#[tokio::test]
async fn a_response_that_used_its_whole_limit_was_cut_even_if_called_completed() {
    let mut conversation = Conversation::with("api = 'responses'\nmax_output_tokens = 3").await;
    let reply = conversation.attempt(calls_raw("weather", r#"{"a":"bcde"}"#)).await.unwrap();
    assert_eq!((reply.ending, reply.message.calls[0].cut_off), (FinishReason::Length, true));
    let reply = conversation.attempt(calls_raw("weather", r#"{"a":1}"#)).await.unwrap();
    assert_eq!((reply.ending, reply.message.calls[0].cut_off), (FinishReason::Finished, false));
}

#[tokio::test]
async fn a_local_server_may_serve_one_request_on_a_connection_without_saying_so() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let server = async {
        let mut used = Vec::new();
        for _ in 0..2 {
            let (mut socket, _) = listener.accept().await.unwrap();
            let mut request = Vec::new();
            while !request.ends_with(b"}]}") {
                assert_ne!(socket.read_buf(&mut request).await.unwrap(), 0);
            }
            let reply = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{DONE}", DONE.len());
            socket.write_all(reply.as_bytes()).await.unwrap();
            used.push(socket);
        }
    };
    let client = async {
        let seconds = WAIT_TIMEOUT.as_secs();
        let settings = format!("base_url = 'http://{address}/v1'\ntimeout_seconds = {seconds}");
        let mut conversation = Conversation::with(&settings).await;
        conversation.tools.clear();
        for _ in 0..2 {
            assert_eq!(conversation.send().await, Ok(Reply::default()));
        }
    };
    tokio::join!(server, client);
}
