//! The scripted model's HTTP server: validates each request, and replies with the next scripted
//! step.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use axum::{
    Router,
    extract::DefaultBodyLimit,
    http::{HeaderMap, header::CONTENT_TYPE},
    response::Response,
    routing::post,
    serve::ListenerExt,
};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::{
    Format, ModelRequest, Provider, Role, ScriptedModel, Shared, State, Step, chat, count_tokens,
    fails, messages,
    playback::{Piece, hold, pieces, play},
    reply::{Refusal, Reply},
    request::{ParsedRequest, text},
    responses, rules,
};

pub(super) async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    let route = |format| {
        let shared = shared.clone();
        post(move |headers: HeaderMap, body: String| answer(shared, format, headers, body))
    };
    let app = Router::new()
        .route("/v1/chat/completions", route(Format::Chat))
        .route("/v1/responses", route(Format::Responses))
        .route("/v1/messages", route(Format::Messages))
        .layer(DefaultBodyLimit::max(32 << 20));
    axum::serve(listener.tap_io(|socket| drop(socket.set_nodelay(true))), app).await.unwrap();
}

async fn answer(shared: Arc<Shared>, format: Format, headers: HeaderMap, raw: String) -> Response {
    let (step, pieces) = decide(&shared, format, &headers, raw);
    if let Some(gate) = &step.before_reply {
        hold(&shared, gate).await;
    }
    let (status, content_type) = match &step.raw {
        Some(raw) => (raw.status, raw.content_type.as_str()),
        None => (200, "text/event-stream"),
    };
    let mut response = Response::builder().status(status).header(CONTENT_TYPE, content_type);
    for (name, value) in &step.headers {
        response = response.header(name, value);
    }
    response.body(play(shared, pieces)).unwrap()
}

fn decide(
    shared: &Shared,
    format: Format,
    headers: &HeaderMap,
    raw: String,
) -> (Step, VecDeque<Piece>) {
    static SERIAL: AtomicU64 = AtomicU64::new(1);
    let body: Value = serde_json::from_str(&raw).unwrap_or_default();
    let provider = shared.state.lock().provider;
    let mut parsed = read(format, headers, &body, provider);
    parsed.request.body = raw;
    let digests = rules::digests(&body);

    let mut state = shared.state.lock();
    let refusal = validate(&mut state, &parsed, headers, &digests).map(|it| refuse(format, it));
    let mut request = parsed.request;
    request.refusal = refusal.as_ref().map(|(_, body)| text(&body["error"]["message"]).into());
    let request = Arc::new(request);
    let is_behind = |latest: &Arc<ModelRequest>| {
        latest.body.len() > request.body.len() && rules::broken_prefix(&request, latest).is_none()
    };
    let is_stale_request =
        state.allows_stale_requests && state.latest.get(&request.cache_key).is_some_and(is_behind);
    // A history that the template refuses never reaches the cache.
    let earlier = match is_stale_request || breaks_template(&state, &request) {
        true => None,
        false => state.latest.insert(request.cache_key.clone(), request.clone()),
    };
    let broken = earlier.as_ref().and_then(|earlier| rules::broken_prefix(earlier, &request));
    let cached = earlier.filter(|it| broken.is_none() && it.refusal.is_none());
    state.violations.extend(broken);
    let scripted = match refusal {
        Some((status, body)) => Some(fails(status, body)),
        None => state.script.pop_front(),
    };
    let responder = state.responder.clone();
    // The responder is the test's own code, and may well call back into the model.
    drop(state);
    let step = scripted.or_else(|| Some(responder?(&request))).unwrap_or_else(|| {
        let fault = format!("no step is scripted for a request ending `{}`", request.last_text());
        shared.state.lock().violations.push(fault.clone());
        fails(400, refuse(format, Refusal::Invalid(fault)).1)
    });

    let written = step.chunks.iter().chain(step.calls.iter().map(|call| &call.arguments));
    let reply = Reply {
        step: &step,
        body: &body,
        provider,
        serial: SERIAL.fetch_add(1, Ordering::Relaxed),
        input: request.tokens(),
        cached: cached.map_or(0, |earlier| earlier.tokens()),
        output: written.chain(&step.reasoning).map(|text| count_tokens(text)).sum(),
    };
    let events = match format {
        Format::Chat => chat::write(&reply),
        Format::Responses => responses::write(&reply),
        Format::Messages => messages::write(&reply),
    };
    for token in &events.issued {
        shared.state.lock().issued.entry(token.clone()).or_default().extend(digests.last());
    }
    shared.requests.send_modify(|requests| requests.push(request));
    let pieces = pieces(&step, events, format);
    (step, pieces)
}

fn read(format: Format, headers: &HeaderMap, body: &Value, provider: Provider) -> ParsedRequest {
    let request = ModelRequest {
        format,
        model: text(&body["model"]).into(),
        cache_key: header(headers, "x-session-affinity").into(),
        ..ModelRequest::default()
    };
    let mut parsed = ParsedRequest { request, ..ParsedRequest::default() };
    parsed.require(body.is_object(), "We could not parse the JSON body of your request.");
    parsed.require(body["stream"] == true, "This model only supports stream mode.");
    let key_length = parsed.request.cache_key.len();
    parsed.require((1..=64).contains(&key_length), "the cache key must have 1 to 64 bytes");
    parsed.require(body["tools"] != json!([]), "Invalid 'tools': empty array.");
    match format {
        Format::Chat => chat::read(body, provider, &mut parsed),
        Format::Responses => responses::read(body, &mut parsed),
        Format::Messages => {
            let versioned = header(headers, "anthropic-version") == "2023-06-01";
            parsed.require(versioned, "anthropic-version: header is required");
            messages::read(body, &mut parsed);
        }
    }
    rules::check(&mut parsed);
    parsed
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).map_or("", |value| value.to_str().unwrap())
}

fn validate(
    state: &mut State,
    parsed: &ParsedRequest,
    headers: &HeaderMap,
    digests: &[u64],
) -> Option<Refusal> {
    let request = &parsed.request;
    let key = match request.format {
        Format::Messages => Some(header(headers, "x-api-key")),
        Format::Chat | Format::Responses => {
            header(headers, "authorization").strip_prefix("Bearer ")
        }
    };
    if !state.keyless && key != Some(ScriptedModel::API_KEY) {
        return Some(Refusal::Key);
    }
    let served = request.model == ScriptedModel::NAME || state.other_names.contains(&request.model);
    if !served && !request.model.is_empty() {
        return Some(Refusal::Model(request.model.clone()));
    }
    let bad_reasoning = parsed.replayed.iter().find_map(|(token, at)| {
        let fault = match (state.issued.get(token), request.format) {
            (Some(prefixes), _) if prefixes.contains(&digests[*at]) => return None,
            (Some(_), _) => "The block is bound to a different conversation",
            (None, Format::Responses) => "The encrypted content could not be verified",
            (None, Format::Chat | Format::Messages) => "Invalid `signature` in `thinking` block",
        };
        Some(format!("messages.{at}: {fault}"))
    });
    if let Some(fault) = parsed.faults.first().cloned().or(bad_reasoning) {
        state.violations.push(fault.clone());
        return Some(Refusal::Invalid(fault));
    }
    if breaks_template(state, request) {
        let fault = "conversation roles must alternate user and assistant roles";
        return Some(Refusal::Invalid(fault.into()));
    }
    let (window, tokens) = (state.window?, request.tokens());
    (tokens > window).then_some(Refusal::Overflow { tokens, window })
}

fn breaks_template(state: &State, request: &ModelRequest) -> bool {
    let mut pairs = request.messages.windows(2);
    state.wants_alternation
        && pairs.any(|pair| pair[1].role == Role::User && pair[0].role != Role::Assistant)
}

fn refuse(format: Format, refusal: Refusal) -> (u16, Value) {
    match format {
        Format::Chat | Format::Responses => chat::refuse(refusal),
        Format::Messages => messages::refuse(refusal),
    }
}
