//! Calls DingTalk's HTTP APIs, with the access token, a rate limit and a timeout on every call.

mod error;
mod method;
mod quota;

use std::time::Duration;

use reqwest::{
    Client, RequestBuilder,
    header::HeaderValue,
    multipart::{Form, Part},
};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use teamhand_kit::{ApiError, HttpClient, RateLimiter, WaitPolicy, per_second};
use teamhand_protocol::Misconfigured;
use tokio::{sync::Mutex, time::Instant};
use tokio_util::bytes::Bytes;
use url::Url;

use self::{error::Rejection, quota::Quotas};
pub use self::{
    error::{LONG_PAUSE, impossible, no_response},
    method::Method,
    quota::QuotaKind,
};
use crate::config::{Credentials, DingTalkConfig, Hosts};

const CALL_TIMEOUT: Duration = Duration::from_secs(15);
/// The timeout for a draft (a partial answer). It is short, since the answer waits behind it.
const DRAFT_TIMEOUT: Duration = Duration::from_secs(5);
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(180);
const TOKEN_RENEWAL_MARGIN: Duration = Duration::from_secs(5 * 60);
const MAX_TOKEN_SECONDS: u64 = 7_200;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Priority {
    Normal,
    /// A draft has a rate limit of its own, and never waits for it.
    Draft,
}

pub struct Api {
    pub hosts: Hosts,
    pub quotas: Quotas,
    pub http: HttpClient,
    rate_limiter: RateLimiter<(Method, Priority)>,
    credentials: Credentials,
    token: Mutex<Option<Token>>,
}

struct Token {
    text: SecretString,
    renew_at: Instant,
}

impl Api {
    pub fn new(config: &DingTalkConfig) -> Result<Self, Misconfigured> {
        let hosts = Hosts::new(config.api_url.as_deref(), config.oapi_url.as_deref())?;
        Ok(Self {
            http: HttpClient::new(hosts.api.uses_tls() || hosts.oapi.uses_tls(), None),
            hosts,
            quotas: Quotas::default(),
            rate_limiter: RateLimiter::new(|key| match key {
                // One address may make 10,000 calls in 20 seconds.
                (Method::Webhook, _) => per_second(300, 300),
                // Each API takes 20 calls a second. These two, with their bursts, share that.
                (_, Priority::Normal) => per_second(12, 3),
                (_, Priority::Draft) => per_second(3, 2),
            }),
            credentials: config.credentials()?,
            token: Mutex::new(None),
        })
    }

    pub fn robot_code(&self) -> &str {
        &self.credentials.id
    }

    pub async fn call(&self, method: Method, body: &Value) -> Result<Value, ApiError> {
        self.call_with(Priority::Normal, method, body).await
    }

    pub async fn call_with(
        &self,
        priority: Priority,
        method: Method,
        body: &Value,
    ) -> Result<Value, ApiError> {
        let timeout = if priority == Priority::Draft { DRAFT_TIMEOUT } else { CALL_TIMEOUT };
        let request = |client: &Client, token: &str| {
            let mut token = HeaderValue::from_str(token).unwrap_or(HeaderValue::from_static(""));
            token.set_sensitive(true);
            let request = client.request(method.verb(), self.hosts.url_of(method));
            request.header("x-acs-dingtalk-access-token", token).json(body).timeout(timeout)
        };
        self.with_token(priority, method, request).await
    }

    pub async fn upload(&self, kind: &str, name: &str, bytes: &Bytes) -> Result<Value, ApiError> {
        let request = |client: &Client, token: &str| {
            let media = Part::stream_with_length(bytes.clone(), bytes.len() as u64);
            let media = media.file_name(name.to_owned());
            let form = Form::new().text("type", kind.to_owned()).part("media", media);
            let request = client.post(self.hosts.url_of(Method::Upload));
            request.query(&[("access_token", token)]).multipart(form).timeout(UPLOAD_TIMEOUT)
        };
        self.with_token(Priority::Normal, Method::Upload, request).await
    }

    pub async fn call_webhook(&self, url: &Url, body: &Value) -> Result<Value, ApiError> {
        self.without_token(Method::Webhook, url.as_str(), body).await
    }

    /// Asks for a socket that receives these topics.
    pub async fn open_connection(&self, topics: &[&str]) -> Result<Value, ApiError> {
        let subscriptions: Vec<_> =
            topics.iter().map(|topic| json!({"type": "CALLBACK", "topic": topic})).collect();
        let body = json!({
            "clientId": self.credentials.id,
            "clientSecret": self.credentials.secret.expose_secret(),
            "subscriptions": subscriptions,
            "ua": concat!("teamhand/", env!("CARGO_PKG_VERSION")),
        });
        let method = Method::OpenConnection;
        self.without_token(method, &self.hosts.url_of(method), &body).await
    }

    /// The access token, which is cached until shortly before it expires.
    pub async fn token(&self) -> Result<SecretString, ApiError> {
        let mut cached = self.token.lock().await;
        if let Some(token) = cached.as_ref().filter(|token| Instant::now() < token.renew_at) {
            return Ok(token.text.clone());
        }
        let response = self.request_token().await?;
        let text = response["accessToken"].as_str().map(SecretString::from);
        let text =
            text.ok_or_else(|| ApiError::Transient("DingTalk gave no access token".into()))?;
        let seconds = response["expireIn"].as_u64().unwrap_or(u64::MAX).min(MAX_TOKEN_SECONDS);
        let lifetime = Duration::from_secs(seconds).saturating_sub(TOKEN_RENEWAL_MARGIN);
        *cached = Some(Token { text: text.clone(), renew_at: Instant::now() + lifetime });
        Ok(text)
    }

    /// Asks for a token, bypassing the cache. It costs no quota, so it also serves as a probe.
    pub async fn request_token(&self) -> Result<Value, ApiError> {
        let Credentials { id, secret } = &self.credentials;
        let body = json!({"appKey": id, "appSecret": secret.expose_secret()});
        self.without_token(Method::Token, &self.hosts.url_of(Method::Token), &body).await
    }

    pub fn pause_drafts(&self, duration: Duration) {
        for method in [Method::CreateCard, Method::UpdateCard, Method::StreamCard] {
            self.rate_limiter.pause(&(method, Priority::Draft), duration);
        }
    }

    async fn without_token(
        &self,
        method: Method,
        url: &str,
        body: &Value,
    ) -> Result<Value, ApiError> {
        let request = self.http.client().await?.post(url).json(body).timeout(CALL_TIMEOUT);
        let response = self.send(Priority::Normal, method, request).await?;
        response.ok_or_else(|| ApiError::Denied(format!("DingTalk refuses {}", method.path())))
    }

    /// Sends a request with the access token, and once more with a new one if that is stale.
    async fn with_token(
        &self,
        priority: Priority,
        method: Method,
        request: impl Fn(&Client, &str) -> RequestBuilder,
    ) -> Result<Value, ApiError> {
        for _ in 0..2 {
            let (client, token) = (self.http.client().await?, self.token().await?);
            let sent = self.send(priority, method, request(client, token.expose_secret())).await;
            if let Some(outcome) = sent.transpose() {
                // DingTalk checks the quota before the arguments.
                if matches!(outcome, Ok(_) | Err(ApiError::Refused(_))) {
                    self.quotas.record_available(QuotaKind::Calls);
                }
                return outcome;
            }
            let is_same = |cached: &mut Token| cached.text.expose_secret() == token.expose_secret();
            self.token.lock().await.take_if(is_same);
        }
        Err(ApiError::Transient("DingTalk does not accept the access token it gave".into()))
    }

    /// Sends one request within the rate limit. Returns None if DingTalk calls its token stale.
    async fn send(
        &self,
        priority: Priority,
        method: Method,
        request: RequestBuilder,
    ) -> Result<Option<Value>, ApiError> {
        let wait = match priority {
            Priority::Normal => WaitPolicy::seconds(30, 30),
            Priority::Draft => WaitPolicy::NO_WAIT,
        };
        self.rate_limiter.acquire(&(method, priority), wait, Instant::now()).await?;
        let broke = |error| no_response(method, error);
        let response = request.send().await.map_err(broke)?;
        let (status, bytes) = (response.status(), response.bytes().await.map_err(broke)?);
        let body = serde_json::from_slice(&bytes).unwrap_or_default();
        match error::classify(method, status, &body) {
            None => Ok(Some(body)),
            Some(Rejection::StaleToken) => Ok(None),
            Some(Rejection::QuotaSpent(kind)) => {
                Err(ApiError::QuotaSpent(self.quotas.record_spent(kind), kind.spent_message()))
            }
            Some(Rejection::Other(error)) => {
                if let ApiError::Throttled(pause) = error {
                    self.rate_limiter.pause(&(method, Priority::Normal), pause);
                    self.rate_limiter.pause(&(method, Priority::Draft), pause);
                }
                Err(error)
            }
        }
    }
}
