//! Builds slack-morphism's client and the plain HTTP client on one set of root certificates.

use hyper_rustls::{ConfigBuilderExt, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use rustls::{ClientConfig, RootCertStore, crypto::aws_lc_rs};
use slack_morphism::prelude::*;
use teamhand_kit::{CONNECT_TIMEOUT, Endpoint};
use teamhand_net::{ClientOptions, Tls};
use teamhand_protocol::Misconfigured;

pub struct Transport {
    pub slack: SlackHyperClient,
    pub http: reqwest::Client,
}

impl Transport {
    pub async fn new(endpoint: &Endpoint) -> Result<Self, Misconfigured> {
        let builder = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .map_err(|error| Misconfigured(format!("cannot set up TLS: {error}")))?;
        let with_roots = if endpoint.uses_tls() {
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
        let tls = with_roots.with_no_client_auth();

        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        // Only HTTP/1 is used, where a call that times out takes its connection with it. A dead
        // HTTP/2 connection would stay in the pool and swallow every later call.
        let https = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http();
        let connector = SlackClientHyperConnector::from(https.enable_http1().wrap_connector(tcp));
        let slack = SlackClient::new(connector.with_slack_api_url(endpoint.base()));

        let options = ClientOptions { tls: Tls::Custom(Box::new(tls)), ..ClientOptions::default() };
        let http = options.build(|client| client.connect_timeout(CONNECT_TIMEOUT)).await;
        Ok(Self { slack, http: http.map_err(|error| Misconfigured(error.to_string()))? })
    }
}
