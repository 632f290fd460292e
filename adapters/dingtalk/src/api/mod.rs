//! DingTalk's HTTP side: the access token, and one way for every call to be paced, made and judged.

mod error;
mod method;
mod pace;
mod quota;

use std::time::Duration;

use reqwest::{
    Client, RequestBuilder,
    header::HeaderValue,
    multipart::{Form, Part},
    redirect::Policy,
};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use teamhand_protocol::{Misconfigured, SendError};
use tokio::{
    sync::{Mutex, OnceCell},
    time::Instant,
};
use tokio_util::bytes::Bytes;
use url::Url;

pub use self::{
    error::{A_WHILE, Fault},
    method::Method,
    pace::Need,
    quota::Allowance,
};
use self::{pace::Pace, quota::Quota};
use crate::config::{Credentials, DingTalkConfig, Hosts};

/// Shorter than a call's, so that a message that never left is not taken to be in doubt.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const CALL_TIMEOUT: Duration = Duration::from_secs(15);
/// The answer waits behind a draft, so a draft is given up sooner.
const DRAFT_TIMEOUT: Duration = Duration::from_secs(5);
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(180);
const RENEW_EARLY: Duration = Duration::from_secs(5 * 60);
const TOKEN_SECONDS: u64 = 7_200;

pub struct Api {
    pub hosts: Hosts,
    pub pace: Pace,
    pub quota: Quota,
    credentials: Credentials,
    client: OnceCell<Client>,
    token: Mutex<Option<Token>>,
}

struct Token {
    text: SecretString,
    renew_at: Instant,
}

impl Api {
    pub fn new(config: &DingTalkConfig) -> Result<Self, Misconfigured> {
        Ok(Self {
            hosts: Hosts::new(config.api_url.as_deref(), config.oapi_url.as_deref())?,
            pace: Pace::default(),
            quota: Quota::default(),
            credentials: config.credentials()?,
            client: OnceCell::new(),
            token: Mutex::new(None),
        })
    }

    pub fn robot_code(&self) -> &str {
        &self.credentials.id
    }

    pub async fn client(&self) -> Result<&Client, Fault> {
        let build = || async {
            // Sockets need HTTP/1, and with it a call that times out takes its connection along.
            let mut builder = Client::builder()
                .connect_timeout(CONNECT_TIMEOUT)
                .http1_only()
                .no_proxy()
                .redirect(Policy::none());
            if !self.hosts.need_certificates() {
                builder = builder.tls_certs_only([]);
            }
            let built = tokio::task::spawn_blocking(|| builder.build()).await;
            built.ok().and_then(Result::ok).ok_or_else(|| {
                Fault::Denied(
                    "cannot load the certificates to reach DingTalk with; install the \
                     ca-certificates package"
                        .into(),
                )
            })
        };
        self.client.get_or_try_init(build).await
    }

    pub async fn call(&self, method: Method, body: &Value) -> Result<Value, Fault> {
        self.call_as(Need::Firm, method, body).await
    }

    pub async fn call_as(&self, need: Need, method: Method, body: &Value) -> Result<Value, Fault> {
        let timeout = if need == Need::Spare { DRAFT_TIMEOUT } else { CALL_TIMEOUT };
        self.with_token(need, method, |client, token| {
            let mut token = HeaderValue::from_str(token).unwrap_or(HeaderValue::from_static(""));
            token.set_sensitive(true);
            let request = client.request(method.verb(), self.hosts.api(method.path()));
            request.header("x-acs-dingtalk-access-token", token).json(body).timeout(timeout)
        })
        .await
    }

    pub async fn upload(
        &self,
        kind: &'static str,
        name: &str,
        bytes: &Bytes,
    ) -> Result<Value, Fault> {
        self.with_token(Need::Firm, Method::Upload, |client, token| {
            let media = Part::stream_with_length(bytes.clone(), bytes.len() as u64);
            let media = media.file_name(name.to_owned());
            let form = Form::new().text("type", kind).part("media", media);
            let request = client.post(self.hosts.oapi(Method::Upload.path()));
            request.query(&[("access_token", token)]).multipart(form).timeout(UPLOAD_TIMEOUT)
        })
        .await
    }

    pub async fn call_webhook(&self, url: &Url, body: &Value) -> Result<Value, Fault> {
        self.without_token(Method::Webhook, url.as_str(), body).await
    }

    pub async fn open_connection(&self, topics: &[&str]) -> Result<Value, Fault> {
        let subscriptions: Vec<_> =
            topics.iter().map(|topic| json!({"type": "CALLBACK", "topic": topic})).collect();
        let body = json!({
            "clientId": self.credentials.id,
            "clientSecret": self.credentials.secret.expose_secret(),
            "subscriptions": subscriptions,
            "ua": concat!("teamhand/", env!("CARGO_PKG_VERSION")),
        });
        let method = Method::OpenConnection;
        self.without_token(method, &self.hosts.api(method.path()), &body).await
    }

    pub async fn token(&self) -> Result<SecretString, Fault> {
        let mut cached = self.token.lock().await;
        if let Some(token) = cached.as_ref().filter(|token| Instant::now() < token.renew_at) {
            return Ok(token.text.clone());
        }
        let answer = self.request_token().await?;
        let text = answer["accessToken"].as_str().map(SecretString::from);
        let text = text.ok_or_else(|| Fault::Unanswered("DingTalk gave no access token".into()))?;
        let life =
            answer["expireIn"].as_u64().map_or(TOKEN_SECONDS, |life| life.min(TOKEN_SECONDS));
        let renew_at = Instant::now() + Duration::from_secs(life).saturating_sub(RENEW_EARLY);
        *cached = Some(Token { text: text.clone(), renew_at });
        Ok(text)
    }

    /// Fails unless DingTalk gives readable answers. The call counts against no quota.
    pub async fn probe(&self) -> Result<(), Fault> {
        self.request_token().await.map(drop)
    }

    async fn request_token(&self) -> Result<Value, Fault> {
        let Credentials { id, secret } = &self.credentials;
        let body = json!({"appKey": id, "appSecret": secret.expose_secret()});
        self.without_token(Method::Token, &self.hosts.api(Method::Token.path()), &body).await
    }

    /// A send that only the operator or the next month can help stays in the outbox.
    pub fn send_error(&self, fault: Fault) -> SendError {
        match fault {
            Fault::Throttled(wait) => SendError::Throttled(wait),
            Fault::Spent(allowance) => SendError::Throttled(self.quota.wait(allowance)),
            Fault::Refused(_) | Fault::Impossible(..) => SendError::Permanent(fault.into()),
            Fault::Unanswered(_)
            | Fault::Unconfirmed(..)
            | Fault::StaleToken
            | Fault::Denied(_) => SendError::Passing(fault.to_string()),
        }
    }

    async fn without_token(&self, method: Method, url: &str, body: &Value) -> Result<Value, Fault> {
        let request = self.client().await?.post(url).json(body).timeout(CALL_TIMEOUT);
        self.exchange(Need::Firm, method, request).await
    }

    /// Renews the token once, if DingTalk no longer knows it.
    async fn with_token(
        &self,
        need: Need,
        method: Method,
        request: impl Fn(&Client, &str) -> RequestBuilder,
    ) -> Result<Value, Fault> {
        let (client, token) = (self.client().await?, self.token().await?);
        let mut answer = self.exchange(need, method, request(client, token.expose_secret())).await;
        if let Err(Fault::StaleToken) = answer {
            let is_same = |cached: &mut Token| cached.text.expose_secret() == token.expose_secret();
            self.token.lock().await.take_if(is_same);
            let token = self.token().await?;
            answer = self.exchange(need, method, request(client, token.expose_secret())).await;
        }
        // The quota is checked before the arguments are.
        if matches!(answer, Ok(_) | Err(Fault::Refused(_))) {
            self.quota.note_available(Allowance::Calls);
        }
        answer
    }

    async fn exchange(
        &self,
        need: Need,
        method: Method,
        request: RequestBuilder,
    ) -> Result<Value, Fault> {
        self.pace.admit(method, need).await?;
        let broke = |error| Fault::in_transport(method, error);
        let response = request.send().await.map_err(broke)?;
        let status = response.status();
        let body =
            serde_json::from_slice(&response.bytes().await.map_err(broke)?).unwrap_or_default();
        let Some(fault) = Fault::in_answer(method, status, &body) else { return Ok(body) };
        match fault {
            Fault::Throttled(wait) => self.pace.hold(method, wait),
            Fault::Spent(allowance) => self.quota.note_spent(allowance),
            _ => {}
        }
        Err(fault)
    }
}
