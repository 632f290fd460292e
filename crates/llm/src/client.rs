//! One HTTP exchange with a model.

use std::{
    convert::Infallible,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::Context;
use async_trait::async_trait;
use futures::stream;
use reqwest::{
    Body, Client, RequestBuilder, Response,
    header::{
        AUTHORIZATION, CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, HeaderValue, SERVER,
        USER_AGENT,
    },
    redirect::Policy,
};
use secrecy::ExposeSecret;
use teamhand_protocol::root_cause;
use tokio::time::timeout;
use url::{Host, Url};

use super::{
    Api, Decoder, Endpoint, ErrorClass, Model, ModelError, OnText, Origin, Reply, Request,
    classify, decode, wire::Encoder,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// Each connection holds some 30 KiB of buffers.
const MOST_IDLE: usize = 64;
const MAX_ERROR_BYTES: usize = 256 * 1024;
const MAX_DETAIL_CHARS: usize = 500;

/// Prepares a model without calling it. A rustls provider must be installed first.
pub fn connect(endpoint: Endpoint) -> anyhow::Result<Arc<dyn Model>> {
    Ok(Arc::new(HttpModel {
        http: http_client(&endpoint.base_url).context("cannot set up the model's HTTP client")?,
        url: endpoint.url(),
        headers: headers(&endpoint).context("the model's key cannot be sent in a header")?,
        origin: endpoint.origin(),
        encoder: Encoder::new(&endpoint),
        decoder: Decoder::new(&endpoint),
        keeps_connections: (endpoint.base_url.scheme() == "https").into(),
        endpoint,
    }))
}

pub fn http_client(url: &Url) -> reqwest::Result<Client> {
    // Loading the root certificates is the costly part, so it happens once and only for https.
    static SECURE: OnceLock<Client> = OnceLock::new();
    // A redirect would carry the key and the conversation to an address that nobody configured.
    let builder = Client::builder().redirect(Policy::none()).connect_timeout(CONNECT_TIMEOUT);
    // With HTTP/2 all calls would share one connection, on which a provider allows about a hundred.
    let builder = builder.http1_only().pool_max_idle_per_host(MOST_IDLE);
    if url.scheme() == "http" {
        let builder = if is_loopback(url) { builder.no_proxy() } else { builder };
        // Local servers close an idle connection after as little as five seconds.
        return builder.tls_certs_only([]).pool_idle_timeout(Duration::from_secs(2)).build();
    }
    match SECURE.get() {
        Some(client) => Ok(client.clone()),
        None => builder.build().map(|client| SECURE.get_or_init(|| client).clone()),
    }
}

fn is_loopback(url: &Url) -> bool {
    url.host().is_some_and(|host| match host {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    })
}

pub(super) fn headers(endpoint: &Endpoint) -> anyhow::Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    let agent = concat!("teamhand/", env!("CARGO_PKG_VERSION"));
    headers.insert(USER_AGENT, HeaderValue::from_static(agent));
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    if endpoint.api == Api::Anthropic {
        headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
    }
    if let Some(key) = &endpoint.api_key {
        let (name, scheme) = match endpoint.api {
            Api::Chat | Api::Responses => (AUTHORIZATION, "Bearer "),
            Api::Anthropic => ("x-api-key".parse()?, ""),
        };
        let mut value = HeaderValue::try_from(format!("{scheme}{}", key.expose_secret()))?;
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    Ok(headers)
}

struct HttpModel {
    endpoint: Endpoint,
    http: Client,
    url: Url,
    headers: HeaderMap,
    origin: Origin,
    encoder: Encoder,
    decoder: Decoder,
    /// llama.cpp closes a connection after a stream without saying so, which would fail a step that
    /// follows at once. So without TLS none is kept until the server is known to be another.
    keeps_connections: AtomicBool,
}

#[async_trait]
impl Model for HttpModel {
    fn origin(&self) -> &Origin {
        &self.origin
    }

    async fn complete(
        &self,
        request: Request<'_>,
        on_text: &mut (dyn for<'t> FnMut(&'t str) + Send),
    ) -> Result<Reply, ModelError> {
        let can_join_turns = self.endpoint.api == Api::Chat && !self.encoder.alternates();
        let presented = |mut error: ModelError| {
            if can_join_turns && classify::wants_alternating_roles(&error) {
                // The next attempt is written differently, so it is worth making at once.
                self.encoder.start_alternating();
                (error.class, error.retry_after) = (ErrorClass::Overloaded, Some(Duration::ZERO));
            }
            presentable(&self.endpoint, error)
        };
        let response = self.send(request).await.map_err(presented)?;
        Box::pin(self.receive(response, on_text)).await.map_err(presented)
    }
}

impl HttpModel {
    fn post(&self, request: Request<'_>) -> Result<RequestBuilder, ModelError> {
        let mut headers = self.headers.clone();
        if !self.keeps_connections.load(Ordering::Relaxed) {
            headers.insert(CONNECTION, HeaderValue::from_static("close"));
        }
        let post = self.http.post(self.url.clone()).headers(headers);
        let post = post.header("x-session-affinity", request.cache_key);
        let body = self.encoder.encode(request).map_err(|error| {
            ModelError::new(ErrorClass::BadRequest, format!("cannot write the request: {error}"))
        })?;
        // reqwest keeps a plain body until the response starts, and frees a stream once it is written.
        let post = post.header(CONTENT_LENGTH, body.len());
        Ok(post.body(Body::wrap_stream(stream::iter([Ok::<_, Infallible>(body)]))))
    }

    async fn send(&self, request: Request<'_>) -> Result<Response, ModelError> {
        let sending = self.post(request)?.send();
        let silence = self.endpoint.timeout;
        timeout(silence, sending).await.map_err(|_| decode::silent(silence))?.map_err(|error| {
            let (class, what) = if error.is_connect() {
                (ErrorClass::Unreachable, "cannot connect to")
            } else if error.is_builder() {
                (ErrorClass::BadRequest, "cannot write the request for")
            } else {
                (ErrorClass::Interrupted, "lost the connection to")
            };
            let cause = root_cause(&error.without_url());
            ModelError::new(class, format!("{what} {}: {cause}", self.endpoint.address()))
        })
    }

    async fn receive(&self, response: Response, on_text: OnText<'_>) -> Result<Reply, ModelError> {
        let (status, server) = (response.status(), response.headers().get(SERVER));
        if status.is_success() && server.is_none_or(|name| name != "llama.cpp") {
            self.keeps_connections.store(true, Ordering::Relaxed);
        }
        let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
        let is = |wanted| kind.is_some_and(|kind| kind.to_ascii_lowercase().starts_with(wanted));
        if status.is_redirection() || (status.is_success() && is("text/html")) {
            let what = if status.is_success() { "a web page" } else { "a redirect" };
            let address = self.endpoint.address();
            let detail = format!("{address} answers with {what}; set `base_url` to the API itself");
            return Err(ModelError::new(ErrorClass::BadRequest, detail));
        }
        if !status.is_success() {
            let headers = response.headers().clone();
            let body =
                decode::collect(response.bytes_stream(), MAX_ERROR_BYTES, self.endpoint.timeout);
            // The status is worth reporting even when its body never arrives.
            return Err(classify::response(status, &headers, &body.await.unwrap_or_default()));
        }
        if is("application/json") {
            self.decoder.whole(response.bytes_stream(), on_text).await
        } else {
            self.decoder.events(response.bytes_stream(), on_text).await
        }
    }
}

/// The key goes before the text is shortened, so that no piece of it is left at the cut.
pub(super) fn presentable(endpoint: &Endpoint, mut error: ModelError) -> ModelError {
    if let Some(key) = &endpoint.api_key {
        error.detail = error.detail.replace(key.expose_secret(), "[key]");
    }
    let words = error.detail.split(|c: char| c.is_whitespace() || c.is_control());
    error.detail = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    if let Some((end, _)) = error.detail.char_indices().nth(MAX_DETAIL_CHARS) {
        error.detail.replace_range(end.., "…");
    }
    error
}
