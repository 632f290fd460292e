//! The HTTP client and the TLS settings under every call and socket.

use std::{sync::Arc, time::Duration};

use hyper_rustls::{ConfigBuilderExt, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use rustls::{ClientConfig, RootCertStore, crypto::aws_lc_rs};
use slack_morphism::prelude::*;
use teamhand_protocol::Misconfigured;

use crate::config::Endpoint;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Transport {
    pub client: SlackHyperClient,
    pub tls: Arc<ClientConfig>,
    /// For what is not JSON. It follows no redirect by itself.
    pub http: reqwest::Client,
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
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        // With HTTP/1 a call that times out takes its connection with it. A dead HTTP/2 connection
        // would stay in the pool and swallow every later call.
        let https = HttpsConnectorBuilder::new()
            .with_tls_config(tls.clone())
            .https_or_http()
            .enable_http1()
            .wrap_connector(tcp);
        let connector =
            SlackClientHyperConnector::with_connector(https).with_slack_api_url(endpoint.base());
        let http = reqwest::Client::builder()
            .tls_backend_preconfigured(tls.clone())
            .http1_only()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .build()
            .map_err(|error| Misconfigured(format!("cannot set up HTTP: {error}")))?;
        Ok(Self { client: SlackClient::new(connector), tls: Arc::new(tls), http })
    }
}
