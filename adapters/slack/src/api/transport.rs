//! The HTTP client and the TLS settings under every call and socket.

use std::{sync::Arc, time::Duration};

use hyper_rustls::{ConfigBuilderExt, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use rustls::{ClientConfig, RootCertStore, crypto::aws_lc_rs};
use slack_morphism::prelude::*;
use teamhand_protocol::Misconfigured;

use crate::config::Endpoint;

pub struct Transport {
    pub client: SlackHyperClient,
    pub tls: Arc<ClientConfig>,
    https: HttpsConnector<HttpConnector>,
}

impl Transport {
    pub async fn new(endpoint: &Endpoint) -> Result<Self, Misconfigured> {
        let builder = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .map_err(|error| Misconfigured(format!("cannot set up TLS: {error}")))?;
        let trusting = if endpoint.is_encrypted() {
            let load = tokio::task::spawn_blocking(|| builder.with_native_roots());
            load.await.unwrap_or_else(|error| Err(error.into())).map_err(|error| {
                Misconfigured(format!(
                    "cannot load the certificates to reach Slack with ({error}); install the \
                     ca-certificates package"
                ))
            })?
        } else {
            builder.with_root_certificates(RootCertStore::empty())
        };
        let tls = trusting.with_no_client_auth();

        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(Duration::from_secs(10)));
        // With HTTP/1 a call that times out takes its connection with it. A dead HTTP/2 connection
        // would stay in the pool and swallow every later call.
        let https = HttpsConnectorBuilder::new()
            .with_tls_config(tls.clone())
            .https_or_http()
            .enable_http1()
            .wrap_connector(tcp);
        let connector = SlackClientHyperConnector::with_connector(https.clone())
            .with_slack_api_url(endpoint.base());
        Ok(Self { client: SlackClient::new(connector), tls: Arc::new(tls), https })
    }

    /// Slack lists a token's scopes in a response header, which slack-morphism does not hand out.
    pub async fn scopes(&self, url: &str, token: &SlackApiToken) -> ClientResult<Option<String>> {
        let request = http::Request::get(url)
            .header(http::header::AUTHORIZATION, format!("Bearer {}", token.token_value.0))
            .body(String::new())?;
        let client = Client::builder(TokioExecutor::new()).build(self.https.clone());
        let response = client.request(request).await?;
        let listed = response.headers().get("x-oauth-scopes");
        Ok(listed.and_then(|scopes| scopes.to_str().ok()).map(str::to_owned))
    }
}
