//! Sends a request to a language model over HTTP, and hands the response to the decoder.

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
    Body, Client, ClientBuilder, RequestBuilder, Response,
    header::{self, HeaderMap, HeaderValue},
};
use secrecy::ExposeSecret;
use teamhand_net::{ClientError, ClientOptions, Tls, is_loopback, request_cause};
use url::Url;

use crate::{
    Api, Decoder, Endpoint, ErrorClass, Model, ModelError, OnText, Reply, Request, classify,
    decode, encode::Encoder,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// Local servers close an idle connection after as little as five seconds.
const LOCAL_IDLE_TIMEOUT: Duration = Duration::from_secs(2);
/// Each connection holds some 30 KiB of buffers.
const MAX_IDLE_CONNECTIONS: usize = 64;
const MAX_ERROR_BYTES: usize = 256 * 1024;
const MAX_DETAIL_CHARS: usize = 500;

/// Prepares a model without calling it. A rustls provider must be installed first.
pub fn connect(endpoint: Endpoint) -> anyhow::Result<Arc<dyn Model>> {
    Ok(Arc::new(HttpModel {
        http: http_client(&endpoint.base_url).context("cannot set up the model's HTTP client")?,
        headers: headers(&endpoint).context("the model's key cannot be sent in a header")?,
        encoder: Encoder::new(&endpoint),
        alternates: endpoint.dialect.alternates.into(),
        reuses_connections: (endpoint.base_url.scheme() == "https").into(),
        endpoint,
    }))
}

/// An HTTP client for long-lived use with `url`. All https URLs share one, so that the root
/// certificates are loaded once.
pub fn http_client(url: &Url) -> Result<Client, ClientError> {
    static HTTPS: OnceLock<Client> = OnceLock::new();
    let configure = |client: ClientBuilder| {
        client.connect_timeout(CONNECT_TIMEOUT).pool_max_idle_per_host(MAX_IDLE_CONNECTIONS)
    };
    let options = ClientOptions { use_proxy: true, ..ClientOptions::default() };
    if url.scheme() == "http" {
        return ClientOptions { tls: Tls::Disabled, use_proxy: !is_loopback(url), ..options }
            .build_blocking(|client| configure(client).pool_idle_timeout(LOCAL_IDLE_TIMEOUT));
    }
    match HTTPS.get() {
        Some(client) => Ok(client.clone()),
        None => options.build_blocking(configure).map(|new| HTTPS.get_or_init(|| new).clone()),
    }
}

/// The headers of every request to the endpoint, including its key.
pub(crate) fn headers(endpoint: &Endpoint) -> anyhow::Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    let agent = concat!("teamhand/", env!("CARGO_PKG_VERSION"));
    headers.insert(header::USER_AGENT, HeaderValue::from_static(agent));
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    if endpoint.api == Api::Anthropic {
        headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
    }
    if let Some(key) = &endpoint.api_key {
        let (name, scheme) = match endpoint.api {
            Api::Chat | Api::Responses => (header::AUTHORIZATION, "Bearer "),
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
    headers: HeaderMap,
    encoder: Encoder,
    /// Whether roles must alternate: the preset says so, or the server has refused other histories.
    alternates: AtomicBool,
    /// Whether connections are reused. Over plain HTTP that starts once the server is known not to
    /// be llama.cpp, which silently closes one after a stream and so would fail the next request.
    reuses_connections: AtomicBool,
}

#[async_trait]
impl Model for HttpModel {
    async fn complete(
        &self,
        request: Request<'_>,
        on_text: OnText<'_>,
    ) -> Result<Reply, ModelError> {
        let alternates = self.alternates.load(Ordering::Relaxed);
        let can_join_turns = self.endpoint.api == Api::Chat && !alternates;
        let on_error = |mut error: ModelError| {
            if can_join_turns && classify::wants_alternating_roles(&error) {
                // The next attempt is written differently, so it is worth making at once.
                self.alternates.store(true, Ordering::Relaxed);
                (error.class, error.retry_after) = (ErrorClass::Overloaded, Some(Duration::ZERO));
            }
            sanitize(&self.endpoint, error)
        };
        let response = self.send(request).await.map_err(on_error)?;
        Box::pin(self.receive(response, on_text)).await.map_err(on_error)
    }
}

impl HttpModel {
    fn post(&self, request: Request) -> Result<RequestBuilder, ModelError> {
        let mut headers = self.headers.clone();
        if !self.reuses_connections.load(Ordering::Relaxed) {
            headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        let post = self.http.post(self.endpoint.url.clone()).headers(headers);
        let post = post.header("x-session-affinity", request.cache_key);
        let body = self.encoder.encode(request, self.alternates.load(Ordering::Relaxed));
        let body = body
            .map_err(|why| ModelError::bad_request(format!("cannot write the request: {why}")))?;
        // Sends the body as a stream, which reqwest frees once written and not at the response.
        let post = post.header(header::CONTENT_LENGTH, body.len());
        Ok(post.body(Body::wrap_stream(stream::iter([Ok::<_, Infallible>(body)]))))
    }

    async fn send(&self, request: Request<'_>) -> Result<Response, ModelError> {
        let sent = tokio::time::timeout(self.endpoint.timeout, self.post(request)?.send()).await;
        sent.map_err(|_| decode::timed_out(self.endpoint.timeout))?.map_err(|error| {
            let (class, what) = match (error.is_connect(), error.is_builder()) {
                (true, _) => (ErrorClass::Unreachable, "cannot connect to"),
                (_, true) => (ErrorClass::BadRequest, "cannot write the request for"),
                _ => (ErrorClass::Interrupted, "lost the connection to"),
            };
            let cause = request_cause(error);
            ModelError::new(class, format!("{what} {}: {cause}", self.endpoint.address()))
        })
    }

    async fn receive(&self, response: Response, on_text: OnText<'_>) -> Result<Reply, ModelError> {
        let (status, server) = (response.status(), response.headers().get(header::SERVER));
        if status.is_success() && server.is_none_or(|name| name != "llama.cpp") {
            self.reuses_connections.store(true, Ordering::Relaxed);
        }
        let kind = response.headers().get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
        let is = |wanted| kind.is_some_and(|kind| kind.to_ascii_lowercase().starts_with(wanted));
        if status.is_redirection() || (status.is_success() && is("text/html")) {
            let what = if status.is_success() { "a web page" } else { "a redirect" };
            let address = self.endpoint.address();
            let detail = format!("{address} answers with {what}; set `base_url` to the API itself");
            return Err(ModelError::bad_request(detail));
        }
        if !status.is_success() {
            return Err(read_error(response, MAX_ERROR_BYTES, self.endpoint.timeout).await);
        }
        match is("application/json") {
            true => Decoder(&self.endpoint).whole(response.bytes_stream(), on_text).await,
            false => Decoder(&self.endpoint).events(response.bytes_stream(), on_text).await,
        }
    }
}

/// Classifies a response with an error status, even if its body never arrives.
pub(crate) async fn read_error(response: Response, max_bytes: usize, idle: Duration) -> ModelError {
    let (status, headers) = (response.status(), response.headers().clone());
    let body = decode::collect(response.bytes_stream(), max_bytes, idle).await;
    classify::response(status, &headers, &body.unwrap_or_default())
}

/// Makes an error fit to show: on one line, shortened and without the key. The key is removed
/// first, so that no piece of it is left at the cut.
pub(crate) fn sanitize(endpoint: &Endpoint, mut error: ModelError) -> ModelError {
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
