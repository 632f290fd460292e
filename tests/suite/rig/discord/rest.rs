//! The fake Discord's HTTP server: parses requests, checks the token and rate limits, and injects
//! faults.

use std::{
    collections::HashMap,
    io,
    time::{Duration, Instant},
};

use axum::{
    Json, Router,
    body::{Body, Bytes},
    extract::{self, DefaultBodyLimit, FromRequest, Multipart, Query},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::{FakeDiscord, TOKEN, rules::Refusal, spec, state::State};
use crate::rig::unreliable::RandomFault;

pub const WINDOW: Duration = Duration::from_secs(1);
const ROUTE_RATE_LIMIT: u32 = 5;
const GLOBAL_RATE_LIMIT: u32 = 50;

#[derive(Clone)]
pub struct Request {
    pub method: String,
    /// Below `/api/v10`.
    pub path: String,
    pub query: HashMap<String, String>,
    pub headers: HeaderMap,
    /// Null if there is none.
    pub body: Value,
    pub files: Vec<(u64, Vec<u8>)>,
}

impl Request {
    async fn read(request: extract::Request) -> Self {
        let mut read = Self {
            method: request.method().to_string(),
            path: request.uri().path().to_owned(),
            query: Query::try_from_uri(request.uri()).unwrap().0,
            headers: request.headers().clone(),
            body: Value::Null,
            files: Vec::new(),
        };
        let parse = |bytes: &[u8]| serde_json::from_slice(bytes).unwrap_or_default();
        if !read.header("content-type").starts_with("multipart/form-data") {
            read.body = parse(&Bytes::from_request(request, &()).await.unwrap_or_default());
            return read;
        }
        let mut parts = Multipart::from_request(request, &()).await.unwrap();
        while let Some(part) = parts.next_field().await.unwrap() {
            let name = part.name().unwrap().to_owned();
            let bytes = part.bytes().await.unwrap();
            match name.strip_prefix("files[").and_then(|rest| rest.strip_suffix(']')) {
                Some(index) => read.files.push((index.parse().unwrap(), bytes.into())),
                None if name == "payload_json" => read.body = parse(&bytes),
                None => {}
            }
        }
        read
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub fn segments(&self) -> Vec<&str> {
        self.path.split('/').skip(1).collect()
    }

    fn is_edit(&self) -> bool {
        matches!(self.method.as_str(), "PATCH" | "DELETE") && self.path.contains("/messages/")
    }

    fn is_post(&self) -> bool {
        self.method == "POST" && self.path.ends_with("/messages")
    }
}

pub type RateLimits = HashMap<String, RateBucket>;

pub struct RateBucket {
    remaining: u32,
    resets: Instant,
    was_refused: bool,
}

pub async fn serve(discord: FakeDiscord, listener: TcpListener) {
    let handle = |request| async move {
        let mut request = Request::read(request).await;
        let Some(path) = request.path.strip_prefix("/api/v10") else {
            return discord.change(|state| state.serve_file(&request));
        };
        request.path = path.to_owned();
        let mismatch = spec::mismatch(&request).await;
        discord.change(|state| state.respond(&request, mismatch))
    };
    let app = Router::new().fallback(handle).layer(DefaultBodyLimit::max(25 * 1024 * 1024));
    axum::serve(listener, app).await.unwrap();
}

impl State {
    fn serve_file(&mut self, request: &Request) -> Response {
        if !request.header("authorization").is_empty() {
            self.violation(format!("the token was sent to {}", request.path));
        }
        let is_signed = request.query.get("hm") == Some(&self.file_signature.to_string());
        let id = request.path.strip_prefix("/attachments/").and_then(|id| id.parse().ok());
        match id.and_then(|id| self.files.get(&id)).filter(|_| is_signed) {
            Some(bytes) => bytes.clone().into_response(),
            None => (StatusCode::NOT_FOUND, "This content is no longer available.").into_response(),
        }
    }

    fn respond(&mut self, request: &Request, mismatch: Option<String>) -> Response {
        let line = format!("{} {}", request.method, request.path);
        self.requests.push(line.clone());
        if let Some(mismatch) = mismatch {
            self.violation(format!("{line} is not in the specification: {mismatch}"));
        }
        let random_fault = self.random_faults.draw();
        let response = match random_fault {
            _ if self.edits_fail && request.is_edit() => {
                StatusCode::INTERNAL_SERVER_ERROR.into_response()
            }
            Some(RandomFault::Throttled) => rate_limited(WINDOW, false),
            Some(RandomFault::ServerError) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
            Some(RandomFault::LostResponse) | None => self.admit(request, &line),
        };
        let (query, body, status) = (&request.query, &request.body, response.status());
        self.transcript.push(format!("{line} {query:?} {body} -> {status}"));
        let has_posted = request.is_post() && status.is_success();
        if random_fault == Some(RandomFault::LostResponse)
            || has_posted && std::mem::take(&mut self.lose_next_response)
        {
            let broken = futures::stream::iter([Err::<Bytes, _>(io::Error::other("lost"))]);
            return Body::from_stream(broken).into_response();
        }
        response
    }

    fn admit(&mut self, request: &Request, line: &str) -> Response {
        let segments = request.segments();
        if !request.header("user-agent").starts_with("DiscordBot (") {
            return self.reply(line, Err(Refusal::violation(403, 40333, "internal network error")));
        } else if matches!(segments[0], "interactions" | "webhooks") {
            // They are outside the global budget, and each token has one of its own.
            if let Err(wait) = self.spend(line, ROUTE_RATE_LIMIT, true) {
                return rate_limited(wait, false);
            }
            let outcome = self.route(request);
            return self.reply(line, outcome);
        } else if request.header("authorization") != format!("Bot {TOKEN}") {
            return self.reply(line, Err(Refusal::new(401, 0, "401: Unauthorized")));
        }

        // Only the first id in a path has a budget of its own.
        let minor = |(index, segment): (usize, &&str)| index > 1 && segment.parse::<u64>().is_ok();
        let shape = segments.iter().enumerate().map(|it| if minor(it) { "*" } else { *it.1 });
        let bucket = format!("{} {}", request.method, shape.collect::<Vec<_>>().join("/"));
        if let Some(wait) = self.throttle_next_post.take_if(|_| request.is_post()) {
            let spent =
                RateBucket { remaining: 0, resets: Instant::now() + wait, was_refused: false };
            self.rate_limits.insert(bucket.clone(), spent);
        }
        if let Err(wait) = self.spend("global", GLOBAL_RATE_LIMIT, false) {
            return rate_limited(wait, true);
        }
        let (remaining, window) = match self.spend(&bucket, ROUTE_RATE_LIMIT, request.is_post()) {
            Ok(left) => left,
            Err(wait) => return rate_limited(wait, false),
        };
        let headers = [
            ("x-ratelimit-limit", ROUTE_RATE_LIMIT.to_string()),
            ("x-ratelimit-remaining", remaining.to_string()),
            ("x-ratelimit-reset-after", seconds(window).to_string()),
        ];
        let outcome = self.route(request);
        (headers, self.reply(line, outcome)).into_response()
    }

    /// Counts one call against a rate limit. Returns the calls and time left in its window, or else
    /// how long to wait.
    fn spend(
        &mut self,
        bucket: &str,
        limit: u32,
        is_post: bool,
    ) -> Result<(u32, Duration), Duration> {
        let now = Instant::now();
        self.rate_limits.retain(|_, budget| budget.resets > now);
        let full = RateBucket { remaining: limit, resets: now + WINDOW, was_refused: false };
        let budget = self.rate_limits.entry(bucket.to_owned()).or_insert(full);
        let window = budget.resets - now;
        if budget.remaining > 0 {
            budget.remaining -= 1;
            return Ok((budget.remaining, window));
        }
        if std::mem::replace(&mut budget.was_refused, true)
            && is_post
            && !self.random_faults.is_enabled()
        {
            self.violation(format!("{bucket} was called again before retry_after"));
        }
        Err(window)
    }

    fn reply(&mut self, line: &str, outcome: Result<Value, Refusal>) -> Response {
        match outcome {
            Ok(Value::Null) => StatusCode::NO_CONTENT.into_response(),
            Ok(body) => Json(body).into_response(),
            Err(Refusal { status, code, message, is_violation }) => {
                if is_violation {
                    self.violation(format!("{line}: {message}"));
                }
                let body = Json(json!({"code": code, "message": message}));
                (StatusCode::from_u16(status).unwrap(), body).into_response()
            }
        }
    }
}

/// Rounded up to the millisecond.
fn seconds(wait: Duration) -> f64 {
    (wait.as_millis() + 1) as f64 / 1_000.0
}

fn rate_limited(wait: Duration, global: bool) -> Response {
    let message = "You are being rate limited.";
    let body = json!({"message": message, "retry_after": seconds(wait), "global": global});
    let scope = if global { "global" } else { "user" };
    let headers = [("retry-after", "1"), ("x-ratelimit-scope", scope)];
    (StatusCode::TOO_MANY_REQUESTS, headers, Json(body)).into_response()
}
