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
use teamhand_kit::{
    ApiError, HttpClient, RateLimiter, Result, WaitPolicy, none_if_code, per_second,
};
use teamhand_protocol::Misconfigured;
use tokio::{sync::Mutex, time::Instant};
use tokio_util::bytes::Bytes;

use self::{error::STALE_TOKEN, quota::Quotas};
pub use self::{
    error::{LONG_PAUSE, impossible, no_response},
    method::Method,
    quota::QuotaKind,
};
use crate::config::{DingTalkConfig, Hosts, credential};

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

type RateKey = (Method, Priority);

pub struct Api {
    pub hosts: Hosts,
    pub quotas: Quotas,
    pub http: HttpClient,
    rate_limiter: RateLimiter<RateKey>,
    /// The client id, which also names the robot.
    pub robot_code: String,
    secret: SecretString,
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
                (Method::WEBHOOK, _) => per_second(300, 300),
                // Each API takes 20 calls a second. These two, with their bursts, share that.
                (_, Priority::Normal) => per_second(12, 3),
                (_, Priority::Draft) => per_second(3, 2),
            }),
            robot_code: credential("client_id", &config.client_id)?,
            secret: credential("client_secret", config.client_secret.expose_secret())?.into(),
            token: Mutex::new(None),
        })
    }

    pub async fn call(&self, method: Method, body: &Value) -> Result<Value> {
        self.call_with((method, Priority::Normal), body).await
    }

    pub async fn call_with(&self, (method, priority): RateKey, body: &Value) -> Result<Value> {
        let timeout = if priority == Priority::Draft { DRAFT_TIMEOUT } else { CALL_TIMEOUT };
        let request = |client: &Client, token: &str| {
            let mut token = HeaderValue::from_str(token).unwrap_or(HeaderValue::from_static(""));
            token.set_sensitive(true);
            let request = client.request(method.verb(), self.hosts.url_of(method));
            request.header("x-acs-dingtalk-access-token", token).json(body).timeout(timeout)
        };
        self.with_token((method, priority), request).await
    }

    /// Uploads a file, and returns the media id by which a message can refer to it.
    pub async fn upload(&self, kind: &str, name: &str, bytes: &Bytes) -> Result<String> {
        let request = |client: &Client, token: &str| {
            let media = Part::stream_with_length(bytes.clone(), bytes.len() as u64);
            let media = media.file_name(name.to_owned());
            let form = Form::new().text("type", kind.to_owned()).part("media", media);
            let request = client.post(self.hosts.url_of(Method::UPLOAD));
            request.query(&[("access_token", token)]).multipart(form).timeout(UPLOAD_TIMEOUT)
        };
        let response = self.with_token((Method::UPLOAD, Priority::Normal), request).await?;
        let media = response["media_id"].as_str().map(str::to_owned);
        media.ok_or_else(|| ApiError::Transient("DingTalk gave no id for an upload".into()))
    }

    /// Calls one of the directory's methods, each of which takes one id.
    pub async fn look_up(&self, method: Method, id: (&str, &str)) -> Result<Value> {
        let request = |client: &Client, token: &str| {
            let request = client.post(self.hosts.url_of(method));
            request.form(&[("access_token", token), id]).timeout(CALL_TIMEOUT)
        };
        Ok(self.with_token((method, Priority::Normal), request).await?["result"].take())
    }

    /// Asks for the address and ticket of a socket that receives these topics. It opens no socket.
    pub async fn open_connection(&self, topics: &[&str]) -> Result<Value> {
        let subscriptions: Vec<_> =
            topics.iter().map(|topic| json!({"type": "CALLBACK", "topic": topic})).collect();
        let body = json!({
            "clientId": self.robot_code,
            "clientSecret": self.secret.expose_secret(),
            "subscriptions": subscriptions,
            "ua": concat!("teamhand/", env!("CARGO_PKG_VERSION")),
        });
        let method = Method::OPEN_CONNECTION;
        self.without_token(method, &self.hosts.url_of(method), &body).await
    }

    /// The access token, which is cached until shortly before it expires.
    pub async fn token(&self) -> Result<SecretString> {
        let mut cached = self.token.lock().await;
        if let Some(token) = cached.as_ref().filter(|token| Instant::now() < token.renew_at) {
            return Ok(token.text.clone());
        }
        let response = self.request_token().await?;
        let missing = || ApiError::Transient("DingTalk gave no access token".into());
        let text = SecretString::from(response["accessToken"].as_str().ok_or_else(missing)?);
        let seconds = response["expireIn"].as_u64().unwrap_or(u64::MAX).min(MAX_TOKEN_SECONDS);
        let lifetime = Duration::from_secs(seconds).saturating_sub(TOKEN_RENEWAL_MARGIN);
        *cached = Some(Token { text: text.clone(), renew_at: Instant::now() + lifetime });
        Ok(text)
    }

    /// Asks for a token, bypassing the cache. It costs no quota, so it also serves as a probe.
    pub async fn request_token(&self) -> Result<Value> {
        let body = json!({"appKey": self.robot_code, "appSecret": self.secret.expose_secret()});
        self.without_token(Method::TOKEN, &self.hosts.url_of(Method::TOKEN), &body).await
    }

    pub fn pause_drafts(&self, duration: Duration) {
        for method in [Method::CREATE_CARD, Method::UPDATE_CARD, Method::STREAM_CARD] {
            self.rate_limiter.pause(&(method, Priority::Draft), duration);
        }
    }

    /// Calls a method whose URL or body holds the credential.
    pub async fn without_token(&self, method: Method, url: &str, body: &Value) -> Result<Value> {
        let request = self.http.client().await?.post(url).json(body).timeout(CALL_TIMEOUT);
        let response =
            none_if_code(&[STALE_TOKEN], self.send((method, Priority::Normal), request).await)?;
        response.ok_or_else(|| ApiError::Denied(format!("DingTalk refuses {}", method.path())))
    }

    /// Sends a request with the access token, and once more with a new one if that is stale.
    async fn with_token(
        &self,
        key: RateKey,
        request: impl Fn(&Client, &str) -> RequestBuilder,
    ) -> Result<Value> {
        for _ in 0..2 {
            let (client, token) = (self.http.client().await?, self.token().await?);
            let sent = self.send(key, request(client, token.expose_secret())).await;
            if let Some(outcome) = none_if_code(&[STALE_TOKEN], sent).transpose() {
                // DingTalk checks the quota before the arguments.
                let is_metered = !key.0.reads_directory();
                if is_metered && matches!(outcome, Ok(_) | Err(ApiError::Refused(_))) {
                    self.quotas.record_available(QuotaKind::Calls);
                }
                return outcome;
            }
            let is_same = |cached: &mut Token| cached.text.expose_secret() == token.expose_secret();
            self.token.lock().await.take_if(is_same);
        }
        Err(ApiError::Transient("DingTalk does not accept the access token it gave".into()))
    }

    /// Sends one request within the rate limit.
    async fn send(&self, (method, priority): RateKey, request: RequestBuilder) -> Result<Value> {
        let wait = match priority {
            Priority::Normal => WaitPolicy::seconds(30, 30),
            Priority::Draft => WaitPolicy::NO_WAIT,
        };
        self.rate_limiter.acquire(&(method, priority), wait, Instant::now()).await?;
        let broke = |error| no_response(method, error);
        let response = request.send().await.map_err(broke)?;
        let (status, bytes) = (response.status(), response.bytes().await.map_err(broke)?);
        let body = serde_json::from_slice(&bytes).unwrap_or_default();
        let error = error::classify(&self.quotas, method, status, &body);
        if let Some(ApiError::Throttled(pause)) = error {
            self.rate_limiter.pause(&(method, Priority::Normal), pause);
            self.rate_limiter.pause(&(method, Priority::Draft), pause);
        }
        error.map_or(Ok(body), Err)
    }
}
