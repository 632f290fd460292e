//! Tests the model client's errors: their class, their retry delay, and what their text may hold.

use std::time::Duration;

use serde_json::{Value, json};
use teamhand_llm::ErrorClass;
use teamhand_llm::ErrorClass::*;
use tokio::net::TcpSocket;

use super::{APIS, Conversation};
use crate::rig::model::{ScriptedModel, fails, serves};

fn body(code: &str, message: &str) -> Value {
    json!({ "error": { "code": code, "message": message } })
}

fn gemini(quota: &str) -> Value {
    json!([{ "error": {
        "code": 429, "status": "RESOURCE_EXHAUSTED", "message": "You exceeded your current quota",
        "details": [
            { "@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{ "quotaId": quota }] },
            { "@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "41.5s" },
        ],
    } }])
}

#[rustfmt::skip]
const TABLE: &[(ErrorClass, u16, &str, &str)] = &[
    (RateLimit, 429, "", "Slow down"),
    (RateLimit, 429, "rate_limit_error", "Token limit: lower max_tokens or see billing"),
    (RateLimit, 400, "1302", "并发数过高"),
    (RateLimit, 400, "1303", "频率过高"),
    (RateLimit, 400, "Throttling.RateQuota", "Requests exceeded"),
    (RateLimit, 400, "", "Request rate increased too quickly"),
    (RateLimit, 429, "insufficient_quota", "You exceeded your current quota, see error-code#token-limit"),
    (Billing, 429, "insufficient_quota", "You exceeded your current quota"),
    (Billing, 402, "", "Payment required"),
    (Billing, 402, "", "You requested up to 8192 tokens, but can only afford 90"),
    (Billing, 400, "Arrearage", "Access denied"),
    (Billing, 429, "1113", "您的账户已欠费"),
    (Billing, 429, "1304", "已达今日调用次数限额"),
    (Billing, 429, "1309", "套餐已到期"),
    (Billing, 400, "billing_error", "No"),
    (Billing, 400, "invalid_request_error", "Your credit balance is too low"),
    (Billing, 429, "exceeded_current_quota_error", "Suspended"),
    (Auth, 401, "", "No"),
    (Auth, 403, "", "No"),
    (Auth, 400, "", "Incorrect API key provided"),
    (Auth, 400, "", "API key not valid"),
    (Auth, 400, "1002", "Token 非法"),
    (Auth, 400, "invalid_authentication_error", "No"),
    (Overflow, 413, "request_too_large", "No"),
    (Overflow, 413, "rate_limit_exceeded", "Request too large for tokens per minute"),
    (Overflow, 400, "context_length_exceeded", "No"),
    (Overflow, 400, "", "Input token length too long"),
    (Overflow, 400, "1261", "Prompt 超长"),
    (Overflow, 400, "", "Your input exceeds the context window of this model"),
    (Overflow, 400, "", "Please reduce the length of the messages"),
    (Overflow, 400, "", "invalid params, context window exceeds limit (2013)"),
    (Overflow, 400, "", "超出了模型的上下文长度"),
    (Overflow, 500, "", "输入超过最大长度"),
    (Overloaded, 500, "", "Oops"),
    (Overloaded, 503, "", "Loading model"),
    (Overloaded, 529, "overloaded_error", "Busy"),
    (Overloaded, 429, "", "The engine is currently overloaded"),
    (Overloaded, 429, "1305", "稍后再试"),
    (Overloaded, 429, "1302", "该模型当前访问量过大"),
    (Interrupted, 408, "", "Timed out"),
    (ModelMissing, 400, "model_not_found", "No"),
    (ModelMissing, 404, "not_found_error", "model: claude-0"),
    (ModelMissing, 404, "", "model 'qwen' not found"),
    (ModelMissing, 404, "NOT_FOUND", "models/gemini-0 is not found for API version v1beta"),
    (ModelMissing, 400, "", "The supported API model names are a and b"),
    (ModelMissing, 400, "", "a/b is not a valid model ID"),
    (ModelMissing, 400, "1211", "模型不存在"),
    (ContentFilter, 400, "data_inspection_failed", "No"),
    (ContentFilter, 400, "InternalError.Algo.DataInspectionFailed", "No"),
    (ContentFilter, 400, "", "The request was rejected because it was considered high risk"),
    (ContentFilter, 400, "1301", "可能包含不安全或敏感内容"),
    (ContentFilter, 403, "", "a/b requires moderation on A. Your input was flagged"),
    (ContentFilter, 400, "", "Content Exists Risk"),
    (ContentFilter, 400, "content_filter", "ResponsibleAIPolicyViolation"),
    (BadRequest, 422, "", "Extra inputs are not permitted"),
    (BadRequest, 400, "unsupported_parameter", "'max_tokens' is not supported with this model"),
    (BadRequest, 400, "", "Token limit reached"),
    (BadRequest, 429, "", "Invalid signature in thinking block"),
    (BadRequest, 500, "", "tools param requires --jinja flag"),
    (BadRequest, 400, "", "\"auto\" tool choice requires --enable-auto-tool-choice"),
    (BadRequest, 500, "", "System message must be at the beginning."),
    (BadRequest, 404, "", "Not Found"),
];

#[tokio::test]
async fn words_and_codes_decide_the_class_before_the_status_does() {
    let mut conversation = Conversation::over("chat").await;
    for (class, status, code, message) in TABLE {
        let error = conversation.attempt(fails(*status, body(code, message))).await.unwrap_err();
        assert_eq!(error.class, *class, "{status} {code} {message}");
        assert!(error.detail.contains(message), "{error}");
    }
    let cases = [
        (fails(429, gemini("RequestsPerMinutePerProject")), RateLimit),
        (fails(429, gemini("RequestsPerDayPerProject")), Billing),
        (fails(402, body("", "Insufficient credits")).with_header("retry-after", "5"), RateLimit),
        (fails(400, body("", "Hm")).with_header("x-should-retry", "true"), Overloaded),
        (fails(500, body("", "Hm")).with_header("x-should-retry", "false"), BadRequest),
        (fails(502, ""), Overloaded),
    ];
    for (step, class) in cases {
        assert_eq!(conversation.attempt(step).await.unwrap_err().class, class);
    }
}

#[tokio::test]
async fn the_providers_words_are_found_in_any_envelope() {
    let words = "prompt is too long";
    let envelopes = [
        json!({ "error": words }).to_string(),
        json!({ "detail": words }).to_string(),
        json!({ "message": words, "code": null }).to_string(),
        json!([{ "error": { "message": words, "code": 400 } }]).to_string(),
        json!({ "error": { "message": "Upstream", "metadata": { "raw": words } } }).to_string(),
        words.to_owned(),
    ];
    let mut conversation = Conversation::over("chat").await;
    for envelope in envelopes {
        let error = conversation.attempt(fails(400, envelope)).await.unwrap_err();
        assert_eq!(error.class, Overflow);
        assert!(error.detail.ends_with(words), "{error}");
    }
}

#[tokio::test]
async fn an_overflow_tells_the_real_window() {
    let messages = [
        "This model's maximum context length is 32,768 tokens, but you sent 40000.",
        "prompt is too long: 40000 tokens > 32768 maximum",
        "Range of input length should be [1, 32768]",
        "Your request exceeded model token limit: 32768 (requested: 40000)",
        "The input token count (40000) exceeds the maximum number of tokens allowed (32768).",
        "This model's maximum prompt length is 32768 but the request contains 40000 tokens.",
        "The prompt is longer than max_model_len=32768",
    ];
    let mut conversation = Conversation::over("chat").await;
    for message in messages {
        let error = conversation.attempt(fails(400, body("", message))).await.unwrap_err();
        assert_eq!((error.class, error.window), (Overflow, Some(32768)), "{message}");
    }
    for api in APIS {
        let mut conversation = Conversation::over(api).await;
        conversation.server.set_window(20);
        let error = conversation.send().await.unwrap_err();
        assert_eq!((error.class, error.window), (Overflow, Some(20)), "{api}");
        assert_eq!(conversation.server.violations(), [""; 0]);
    }
}

#[tokio::test]
async fn the_wait_is_read_in_all_its_forms() {
    let limited = |message| fails(429, body("", message));
    let after = |value| limited("Wait").with_header("retry-after", value);
    let dated = |value| after(value).with_header("date", "Wed, 21 Oct 2026 07:28:00 GMT");
    let cases = [
        (after("7"), Some(7000)),
        (after("1.5"), Some(1500)),
        (after("7").with_header("retry-after-ms", "250"), Some(250)),
        (dated("Wed, 21 Oct 2026 07:28:30 GMT"), Some(30_000)),
        (dated("Wed, 21 Oct 2026 07:00:00 GMT"), Some(0)),
        (after("1e99"), Some(7 * 24 * 3_600_000)),
        (after("-1"), None),
        (after("NaN"), None),
        (after("soon"), None),
        (fails(429, gemini("PerMinute")), Some(41_500)),
        (limited("Please try again in 1m2.5s. Need more?"), Some(62_500)),
        (limited("Please try again in 250ms."), Some(250)),
        (limited("Please retry after 6 seconds."), Some(6000)),
        (limited("Try again in a while"), None),
    ];
    let mut conversation = Conversation::over("chat").await;
    for (step, millis) in cases {
        let error = conversation.attempt(step).await.unwrap_err();
        assert_eq!(error.retry_after, millis.map(Duration::from_millis), "{error}");
    }
}

#[tokio::test]
async fn a_wrong_key_or_name_is_named_as_such() {
    for api in APIS {
        for (setting, class) in [("api_key = 'sk-other'", Auth), ("name = 'other'", ModelMissing)] {
            let mut conversation = Conversation::with(&format!("api = '{api}'\n{setting}")).await;
            assert_eq!(conversation.send().await.unwrap_err().class, class, "{api}");
            assert_eq!(conversation.server.violations(), [""; 0]);
        }
    }
}

#[tokio::test]
async fn the_detail_is_one_short_line_without_the_key() {
    let message = format!("Bad key\n\u{1b}{}.\r\n{}", ScriptedModel::API_KEY, "很长".repeat(900));
    let error =
        Conversation::over("chat").await.attempt(fails(401, body("", &message))).await.unwrap_err();
    assert!(error.detail.starts_with("HTTP 401: Bad key [key]. 很长"), "{error}");
    assert_eq!(error.detail.chars().count(), 501);
}

#[tokio::test]
async fn a_closed_port_is_unreachable_and_named_without_its_query() {
    // The port is ours for as long as the socket is bound, and nothing listens on it.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = format!("http://{}/v1", socket.local_addr().unwrap());
    let mut conversation = Conversation::with(&format!("base_url = '{address}/?token=hush'")).await;
    let error = conversation.send().await.unwrap_err();
    assert_eq!(error.class, Unreachable);
    assert!(error.detail.contains(&format!("{address}/chat/completions: ")), "{error}");
    assert!(!error.detail.contains("hush"), "{error}");
}

#[tokio::test]
async fn a_redirect_is_not_followed_and_a_web_page_is_no_reply() {
    let (mut conversation, elsewhere) =
        (Conversation::over("anthropic").await, ScriptedModel::start().await);
    let moved = fails(307, "").with_header("location", &(elsewhere.base_url() + "/messages"));
    for step in [moved, serves("text/html", ["<html>"]), fails(404, "404 page not found")] {
        let error = conversation.attempt(step).await.unwrap_err();
        assert_eq!(error.class, BadRequest);
        assert!(error.detail.contains("base_url"), "{error}");
    }
    assert!(elsewhere.requests().is_empty());
}
