//! Sorts providers' errors into classes: by their words first, their codes next, the status last.

use reqwest::{StatusCode, header::HeaderMap};
use serde_json::Value;

use crate::{
    ErrorClass::{self, *},
    ModelError, retry_after,
};

/// Phrases that identify a class. The first row that matches decides, so the order matters.
#[rustfmt::skip]
const PHRASES: &[(ErrorClass, &[&str])] = &[
    // Mistakes in the set-up or in our request, which come with a status that invites a retry.
    (BadRequest, &[
        "requires --jinja", "--enable-auto-tool-choice", "system message must be at the beginning",
        "invalid signature", "invalid `signature`",
    ]),
    // DashScope and Gemini word their per-minute limits as if the account were empty.
    (RateLimit, &["#token-limit", "allocated quota exceeded", "resource_exhausted"]),
    (Billing, &[
        "insufficient_quota", "insufficient balance", "insufficient credits", "arrearage",
        "billing_error", "credit balance is too low", "can only afford",
        "exceeded_current_quota_error", "欠费", "余额不足",
    ]),
    (Auth, &[
        "invalid_api_key", "authentication_error", "authentication fails", "incorrect api key",
        "invalid api key", "api key not valid", "pass a valid api key",
    ]),
    (Overflow, &[
        "exceed_context_size_error", "range of input length should be", "request_too_large",
        "exceeded model token limit", "input token length too long", "prompt is too long",
        "context_length_exceeded", "exceeds the context window", "exceed context limit",
        "maximum context length is", "exceeds the maximum number of tokens", "max_model_len",
        "maximum prompt length is", "reduce the length of the messages", "maximum model length",
        "context window exceeds limit", "model_context_window_exceeded",
        "context size has been exceeded", "tokens must be reduced",
        "prompt 超长", "上下文长度", "超过最大长度",
    ]),
    (ContentFilter, &[
        "data_inspection_failed", "datainspectionfailed", "content_filter", "high risk",
        "content exists risk", "responsibleaipolicyviolation", "requires moderation",
        "content_policy_violation", "敏感内容",
    ]),
    (ModelMissing, &[
        "model_not_found", "model not found", "invalid_model", "is not a valid model id",
        "supported api model names are", "model not exist", "no endpoints found for", "模型不存在",
    ]),
    (Overloaded, &["overloaded", "insufficient_system_resource", "访问量过大"]),
    (RateLimit, &["rate_limit", "throttling", "rate increased too quickly"]),
];

/// The phrases that come just before the size of the window in an overflow error.
const BEFORE_WINDOW: [&str; 10] = [
    "maximum context length is",
    "available context size",
    "maximum prompt length is",
    "maximum number of tokens allowed",
    "maximum model length of",
    "max_model_len",
    "model token limit",
    "input length should be [1,",
    "context window exceeds limit of",
    " > ",
];

/// Classifies a response with an error status.
pub(crate) fn response(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> ModelError {
    let body =
        serde_json::from_slice(body).unwrap_or_else(|_| String::from_utf8_lossy(body).into());
    let mut error = classify(Some(status.as_u16()), headers, &body);
    error.detail = format!("HTTP {}: {}", status.as_u16(), error.detail);
    if status == StatusCode::NOT_FOUND && error.class == BadRequest {
        error.detail.push_str(" (check `base_url` and `api`)");
    }
    error
}

/// Whether a body or event that came with status 200 reports a failure.
pub(crate) fn is_error(event: &Value) -> bool {
    let minimax = event["base_resp"]["status_code"].as_u64().is_some_and(|code| code != 0);
    let error = &event["error"];
    let stated = error.as_object().is_some_and(|fields| !fields.is_empty())
        || error.as_str().is_some_and(|text| !text.is_empty());
    stated || minimax || event["type"] == "error" || event["object"] == "error"
}

/// Classifies an error that came with status 200.
pub(crate) fn event(event: &Value) -> ModelError {
    classify(None, &HeaderMap::new(), event)
}

/// Whether the server refuses a user turn after another one, or after a tool's result.
pub(crate) fn wants_alternating_roles(error: &ModelError) -> bool {
    const PHRASES: [&str; 4] =
        ["must alternate", "should alternate", "'user' after role", "successive user"];
    let words = error.detail.to_lowercase();
    PHRASES.iter().any(|phrase| words.contains(phrase))
}

/// Fails if a reply's finish reason stands for an error.
pub(crate) fn finish_reason(reason: &str) -> Result<(), ModelError> {
    let class = match reason {
        "content_filter" | "sensitive" | "refusal" => ContentFilter,
        "model_context_window_exceeded" => Overflow,
        "insufficient_system_resource" => Overloaded,
        "error" | "network_error" | "abort" | "cancelled" => Interrupted,
        _ => return Ok(()),
    };
    Err(ModelError::new(class, format!("the provider ended the reply with `{reason}`")))
}

fn classify(status: Option<u16>, headers: &HeaderMap, body: &Value) -> ModelError {
    let body = body.get(0).unwrap_or(body);
    let error = [&body["error"], &body["base_resp"]].into_iter().find(|it| it.is_object());
    let error = error.unwrap_or(body);
    let detail = message(error);
    let labels = ["code", "type", "status"].map(|key| error[key].as_str().unwrap_or_default());
    let words = format!("{} {detail}", labels.join(" ")).to_lowercase();
    let number = |value: &Value| value.as_u64().or_else(|| value.as_str()?.parse().ok());
    let code = number(&error["code"]).or_else(|| number(&error["status_code"]));
    let status = status.or(code.filter(|code| (400..600).contains(code)).map(|code| code as u16));
    let asked_wait = retry_after::from_headers(headers);

    let by_words = PHRASES.iter().find(|(_, phrases)| phrases.iter().any(|it| words.contains(it)));
    let class = (by_words.map(|(class, _)| *class))
        .or_else(|| by_code(code?, body["base_resp"].is_object()))
        .unwrap_or_else(|| by_status(status, headers, &words));
    let class = match class {
        // OpenRouter holds back credit for requests in flight, and says when it will be free.
        Billing if status == Some(402) && asked_wait.is_some() => RateLimit,
        // No run can wait for Gemini's daily limit.
        RateLimit if error["details"].to_string().contains("PerDay") => Billing,
        // The request alone is over Groq's per-minute limit, so only a smaller one can pass.
        RateLimit if status == Some(413) => Overflow,
        class => class,
    };
    ModelError {
        class,
        retry_after: asked_wait.or_else(|| retry_after::from_body(error, &words)),
        window: if class == Overflow { window(error, &words) } else { None },
        detail,
    }
}

/// The error's text, with that of the upstream provider if OpenRouter passes one on.
fn message(error: &Value) -> String {
    let fields = ["message", "error", "detail", "status_msg", "msg"].map(|key| &error[key]);
    let own = match fields.into_iter().find(|field| !field.is_null()).unwrap_or(error) {
        Value::String(text) if text.trim().is_empty() => "no reason given".into(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    match error["metadata"]["raw"].as_str() {
        Some(upstream) => format!("{own}: {upstream}"),
        None => own,
    }
}

/// The class of a numeric error code of MiniMax, or else of Zhipu.
fn by_code(code: u64, is_minimax: bool) -> Option<ErrorClass> {
    Some(match (is_minimax, code) {
        (true, 1004 | 2049) | (false, 1000..=1004) => Auth,
        (true, 1008 | 2056) | (false, 1113 | 1304 | 1308..=1310) => Billing,
        (true, 1026 | 1027) | (false, 1301) => ContentFilter,
        (true, 1002) | (false, 1302 | 1303) => RateLimit,
        (true, 2013) => BadRequest,
        (false, 1211) => ModelMissing,
        (false, 1261) => Overflow,
        (false, 1305 | 1312) => Overloaded,
        _ => return None,
    })
}

fn by_status(status: Option<u16>, headers: &HeaderMap, words: &str) -> ErrorClass {
    let should_retry = headers.get("x-should-retry").map(|value| value == "true");
    match status {
        Some(401 | 403) => Auth,
        Some(402) => Billing,
        Some(404) if words.contains("model") => ModelMissing,
        Some(413) => Overflow,
        Some(429) => RateLimit,
        _ if should_retry == Some(true) => Overloaded,
        _ if should_retry == Some(false) => BadRequest,
        Some(408) => Interrupted,
        Some(409 | 500..) => Overloaded,
        Some(_) => BadRequest,
        None if words.contains("invalid_") => BadRequest,
        // The request was accepted, so an unexplained failure later on is the provider's.
        None => Overloaded,
    }
}

/// The context window that an overflow error states.
fn window(error: &Value, words: &str) -> Option<u64> {
    let stated = BEFORE_WINDOW.into_iter().find_map(|phrase| {
        let rest = words.split_once(phrase)?.1.trim_start_matches([' ', ':', '(', '=']);
        let figure = rest.chars().take_while(|c| c.is_ascii_digit() || *c == ',');
        figure.filter(char::is_ascii_digit).collect::<String>().parse().ok()
    });
    error["n_ctx"].as_u64().or(stated).filter(|tokens| *tokens > 0)
}
