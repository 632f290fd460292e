//! Calls to the REST API, on serenity's routes and builders.
//!
//! They are sent with reqwest, because serenity's `Http` (0.12) honours another base address only
//! with its rate limiter off, and then drops the wait and the budget from a throttling reply.

mod error;
mod rate_limiter;

use std::time::Duration;

use reqwest::{
    Client, Method, RequestBuilder, StatusCode,
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue, RETRY_AFTER},
    multipart::{Form, Part},
    redirect,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serenity::http::{LightMethod, Route};
use teamhand_protocol::{Cause, Doubt, File, Misconfigured};
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use self::rate_limiter::{Pace, seconds};
pub use self::{
    error::{Fault, code, found},
    rate_limiter::Need,
};
use crate::config::{DISCORD, DiscordConfig, Endpoint};

const TIMEOUT: Duration = Duration::from_secs(20);
pub const FILE_TIMEOUT: Duration = Duration::from_secs(120);
const TRIES_WHEN_THROTTLED: usize = 3;

pub struct Api {
    pub endpoint: Endpoint,
    authorization: HeaderValue,
    client: OnceCell<Client>,
    pace: Pace,
    /// Discord bans an address that keeps calling with a bad token.
    pub rejected: CancellationToken,
}

#[must_use]
pub struct Call<'a> {
    api: &'a Api,
    method: LightMethod,
    route: Route<'a>,
    query: Vec<(&'static str, u64)>,
    body: Option<String>,
    file: Option<&'a File>,
    need: Need,
}

impl Api {
    pub fn new(config: &DiscordConfig) -> Result<Self, Misconfigured> {
        Ok(Self {
            endpoint: config.endpoint()?,
            authorization: config.authorization()?,
            client: OnceCell::new(),
            pace: Pace::new(),
            rejected: CancellationToken::new(),
        })
    }

    pub fn token(&self) -> &str {
        self.authorization.to_str().unwrap_or_default().trim_start_matches("Bot ")
    }

    pub fn call<'a>(&'a self, method: LightMethod, route: Route<'a>) -> Call<'a> {
        let (query, need) = (Vec::new(), Need::Essential);
        Call { api: self, method, route, query, body: None, file: None, need }
    }

    pub fn get<'a>(&'a self, route: Route<'a>) -> Call<'a> {
        self.call(LightMethod::Get, route)
    }

    pub fn post<'a>(&'a self, route: Route<'a>) -> Call<'a> {
        self.call(LightMethod::Post, route)
    }

    /// It adds no token of its own, and follows no redirect.
    pub async fn client(&self) -> Result<&Client, Fault> {
        let build = || async {
            let mut builder = Client::builder()
                .user_agent(concat!("DiscordBot (teamhand, ", env!("CARGO_PKG_VERSION"), ")"))
                .redirect(redirect::Policy::none())
                .no_proxy()
                // A dead HTTP/2 connection would stay in the pool and swallow every later call.
                .http1_only()
                .connect_timeout(Duration::from_secs(10));
            if !self.endpoint.is_encrypted() {
                builder = builder.tls_certs_only([]);
            }
            // Building it reads the root certificates from disk.
            let built = tokio::task::spawn_blocking(|| builder.build().ok()).await;
            built.ok().flatten().ok_or_else(|| {
                let cause = "cannot load the certificates to reach Discord with";
                Fault::Invalid(
                    Cause::Other,
                    format!("{cause}; install the ca-certificates package"),
                )
            })
        };
        self.client.get_or_try_init(build).await
    }
}

impl<'a> Call<'a> {
    pub fn query(mut self, name: &'static str, value: u64) -> Self {
        self.query.push((name, value));
        self
    }

    pub fn json(self, body: impl Serialize) -> Self {
        Self { body: serde_json::to_string(&body).ok(), ..self }
    }

    pub fn file(self, file: Option<&'a File>) -> Self {
        Self { file, ..self }
    }

    pub fn need(self, need: Need) -> Self {
        Self { need, ..self }
    }

    pub async fn read<T: DeserializeOwned>(self) -> Result<T, Fault> {
        let body = self.send().await?;
        // The parser's own message would quote the body.
        serde_json::from_slice(&body).map_err(|error| {
            let cause = format!("cannot read Discord's reply at column {}", error.column());
            Fault::Unconfirmed(Doubt::Unreadable, cause)
        })
    }

    pub async fn done(self) -> Result<(), Fault> {
        self.send().await.map(drop)
    }

    async fn send(self) -> Result<Vec<u8>, Fault> {
        // These routes carry a token of their own, and are outside the bot's budgets.
        let as_bot = !matches!(
            self.route,
            Route::InteractionResponse { .. } | Route::WebhookFollowupMessages { .. }
        );
        let (pace, account) = (&self.api.pace, (self.method, self.route.ratelimiting_bucket()));
        let mut wait = Duration::ZERO;
        for _ in 0..TRIES_WHEN_THROTTLED {
            let mut request = self.request().await?;
            if as_bot {
                if self.api.rejected.is_cancelled() {
                    return Err(Fault::BadToken);
                }
                pace.admit(account, self.need).await.map_err(Fault::Throttled)?;
                request = request.header(AUTHORIZATION, &self.api.authorization);
            }
            let mut response = request.send().await?;
            let (status, headers) = (response.status(), std::mem::take(response.headers_mut()));
            pace.learn(account, &headers);
            let body = response.bytes().await?;
            if status.is_success() {
                return Ok(body.into());
            }
            let complaint: Complaint = serde_json::from_slice(&body).unwrap_or_default();
            if status == StatusCode::UNAUTHORIZED && as_bot {
                self.api.rejected.cancel();
                return Err(Fault::BadToken);
            } else if status != StatusCode::TOO_MANY_REQUESTS {
                return Err(complaint.into_fault(status));
            }
            let header = || headers.get(RETRY_AFTER)?.to_str().ok()?.parse().ok();
            wait = seconds(complaint.retry_after.or_else(header).unwrap_or(1.0));
            match (as_bot, complaint.global) {
                (false, _) => break,
                (true, true) => pace.hold_all(wait),
                (true, false) => pace.hold(account, wait),
            }
        }
        Err(Fault::Throttled(wait))
    }

    async fn request(&self) -> Result<RequestBuilder, Fault> {
        let address = self.route.path();
        let path = address.strip_prefix(DISCORD).unwrap_or_default();
        let method = match self.method {
            LightMethod::Delete => Method::DELETE,
            LightMethod::Get => Method::GET,
            LightMethod::Patch => Method::PATCH,
            LightMethod::Post => Method::POST,
            LightMethod::Put => Method::PUT,
        };
        let url = format!("{}{path}", self.api.endpoint.base());
        let request = self.api.client().await?.request(method, url).query(&self.query);
        let request = request.timeout(TIMEOUT);
        Ok(match (self.body.clone(), self.file) {
            (Some(json), Some(file)) => {
                // The name that people see is the one in the JSON.
                let part = Part::stream_with_length(file.bytes.clone(), file.bytes.len() as u64);
                let part = part.file_name("file");
                let form = Form::new().percent_encode_noop().text("payload_json", json);
                request.multipart(form.part("files[0]", part)).timeout(FILE_TIMEOUT)
            }
            (Some(json), None) => request.header(CONTENT_TYPE, "application/json").body(json),
            (None, _) if self.method == LightMethod::Post => request.header("content-length", 0),
            (None, _) => request,
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Complaint {
    code: Option<u32>,
    message: String,
    retry_after: Option<f64>,
    global: bool,
}

impl Complaint {
    fn into_fault(self, status: StatusCode) -> Fault {
        match self.code {
            Some(code) if status.is_client_error() => {
                Fault::Refused { code, message: self.message.chars().take(200).collect() }
            }
            _ if status == StatusCode::PAYLOAD_TOO_LARGE => {
                Fault::Refused { code: code::TOO_LARGE, message: status.to_string() }
            }
            None if status == StatusCode::GATEWAY_TIMEOUT => {
                Fault::Unconfirmed(Doubt::NoResponse, format!("Discord answered {status}"))
            }
            // Without a code it comes from something in front of Discord, and says nothing of the call.
            _ => Fault::Passing(format!("Discord answered {status}")),
        }
    }
}
