//! The Web API, through slack-morphism's client. Every call is paced and timed out.
//!
//! Requests are slack-morphism's types. Answers are read into types that name only the fields in
//! use, because its own refuse a whole answer over one unfamiliar block, after the post is made.

mod error;
mod files;
mod method;
mod pace;
mod transport;

use std::sync::Arc;

use serde::{Serialize, de::DeserializeOwned};
use slack_morphism::prelude::*;
use teamhand_protocol::{ChannelId, Misconfigured};
use tokio::{
    sync::{OnceCell, Semaphore, SetOnce},
    time::{Instant, timeout},
};

pub use self::{
    error::{Fault, lacking},
    method::Method,
    pace::Patience,
};
use self::{
    pace::{Account, Pace},
    transport::Transport,
};
use crate::{
    SlackConfig,
    config::{Endpoint, Token},
};

/// Each takes a connection, so a burst of messages must not make as many.
const CALLS_AT_ONCE: usize = 64;

pub struct Api {
    pub endpoint: Endpoint,
    bot_token: SlackApiToken,
    app_token: SlackApiToken,
    transport: OnceCell<Transport>,
    pace: Pace,
    connections: Semaphore,
    rejection: SetOnce<String>,
}

impl Api {
    pub fn new(config: &SlackConfig) -> Result<Self, Misconfigured> {
        let token = |token| config.token(token).map(|text| SlackApiToken::new(text.into()));
        Ok(Self {
            endpoint: config.endpoint()?,
            bot_token: token(Token::Bot)?,
            app_token: token(Token::App)?,
            transport: OnceCell::new(),
            pace: Pace::new(config.paced),
            connections: Semaphore::new(CALLS_AT_ONCE),
            rejection: SetOnce::new(),
        })
    }

    pub async fn get<T: DeserializeOwned + Send>(
        &self,
        method: Method,
        query: &[(&'static str, Option<&str>)],
        patience: Patience,
    ) -> Result<T, Fault> {
        let session = self.transport().await?.client.open_session(self.token(method));
        let query = query.to_vec();
        let call = || session.http_session_api.http_get(method.name(), &query, None);
        self.paced((method, None), patience, call).await
    }

    /// `budget_of` names the channel for a method that Slack budgets by channel.
    pub async fn post<T: DeserializeOwned + Send>(
        &self,
        method: Method,
        budget_of: Option<&ChannelId>,
        request: &(impl Serialize + Send + Sync),
        patience: Patience,
    ) -> Result<T, Fault> {
        let session = self.transport().await?.client.open_session(self.token(method));
        let call = || session.http_session_api.http_post(method.name(), request, None);
        self.paced((method, budget_of.cloned()), patience, call).await
    }

    /// Whether more than half of the method's budget is left.
    pub fn has_spare(&self, method: Method) -> bool {
        self.pace.has_spare(&(method, None))
    }

    /// None if a proxy hides the bot token's scopes.
    pub async fn missing_scopes(
        &self,
        wanted: impl IntoIterator<Item = &'static str>,
    ) -> Result<Option<Vec<&'static str>>, Fault> {
        // Slack lists them in a response header, which slack-morphism does not hand out.
        let method = Method::AuthTest.name();
        let request =
            self.transport().await?.http.get(format!("{}/{method}", self.endpoint.base()));
        let request = request.bearer_auth(&self.bot_token.token_value.0);
        let response =
            request.timeout(Patience::BRIEF.for_answer).send().await.map_err(|error| {
                Fault::unanswered(method, self.endpoint.host(), &error::cause_of(error))
            })?;
        let granted = response.headers().get("x-oauth-scopes").and_then(|it| it.to_str().ok());
        Ok(granted.map(|granted| {
            let is_missing = |scope: &&str| granted.split(',').all(|it| it.trim() != *scope);
            wanted.into_iter().filter(is_missing).collect()
        }))
    }

    /// An app-level token reads `xapp-1-<app id>-…`.
    pub fn app_named_in_token(&self) -> Option<&str> {
        self.app_token.token_value.0.split('-').nth(2).filter(|id| id.starts_with('A'))
    }

    pub async fn tls(&self) -> Result<Arc<rustls::ClientConfig>, Fault> {
        Ok(self.transport().await?.tls.clone())
    }

    /// Waits until some call finds that a token is no good.
    pub async fn rejected(&self) -> Misconfigured {
        Misconfigured(self.rejection.wait().await.clone())
    }

    async fn paced<T, F: Future<Output = ClientResult<T>>>(
        &self,
        account: Account,
        patience: Patience,
        call: impl Fn() -> F,
    ) -> Result<T, Fault> {
        let (method, host, since) = (account.0, self.endpoint.host(), Instant::now());
        loop {
            self.pace.admit(&account, since, patience).await.map_err(Fault::Throttled)?;
            let _connection = self.connections.acquire().await;
            let fault = match timeout(patience.for_answer, Box::pin(call())).await {
                Ok(Ok(answer)) => return Ok(answer),
                Ok(Err(error)) => Fault::of(error, method, host),
                Err(_) => Fault::timed_out(method, host),
            };
            match &fault {
                Fault::Throttled(wait) => self.pace.hold(&account, *wait),
                Fault::Refused(refusal) if refusal.rejects_token() => {
                    self.rejection.set(refusal.explain()).ok();
                    return Err(fault);
                }
                _ => return Err(fault),
            }
        }
    }

    async fn transport(&self) -> Result<&Transport, Misconfigured> {
        self.transport.get_or_try_init(|| Box::pin(Transport::new(&self.endpoint))).await
    }

    fn token(&self, method: Method) -> &SlackApiToken {
        match method.token() {
            Token::Bot => &self.bot_token,
            Token::App => &self.app_token,
        }
    }
}
