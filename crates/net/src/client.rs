//! Builds every HTTP client of the program, and describes a failed request.

use std::{error::Error, net::SocketAddr};

use reqwest::{Client, ClientBuilder, redirect};
use url::Url;

/// How an HTTP client connects. The default uses no proxy, speaks HTTP/1.1 and trusts the system's
/// root certificates.
#[derive(Default)]
pub struct ClientOptions {
    pub tls: Tls,
    /// Uses the proxy that `HTTPS_PROXY` and similar variables name.
    pub use_proxy: bool,
    /// Allows HTTP/2. In a long-lived client, all requests then share one connection: a provider
    /// allows about a hundred at a time on it, and a dead one stays in the pool and fails them all.
    pub allow_http2: bool,
    pub user_agent: Option<&'static str>,
    /// A host name, and the addresses to use for it instead of resolving it again.
    pub pinned_addresses: Option<(String, Vec<SocketAddr>)>,
}

/// Which certificates a client trusts.
#[derive(Default)]
pub enum Tls {
    /// Those that the system's root certificates sign. Loading them costs more than a request.
    #[default]
    SystemRoots,
    /// None, for a client that only speaks plain HTTP. No certificate is loaded.
    Disabled,
    /// Those of a configuration that the caller has already loaded.
    Custom(Box<rustls::ClientConfig>),
}

impl Tls {
    /// The system's root certificates, but only if they are needed.
    pub fn if_needed(is_needed: bool) -> Self {
        if is_needed { Self::SystemRoots } else { Self::Disabled }
    }

    /// What a client needs to reach `url`.
    pub fn for_url(url: &Url) -> Self {
        Self::if_needed(url.scheme() != "http")
    }
}

/// A client could not be built, which in practice means that the system has no root certificates.
#[derive(Debug, thiserror::Error)]
#[error("cannot set up an HTTP client ({0}); install the ca-certificates package")]
pub struct ClientError(String);

impl ClientOptions {
    /// Like [`Self::build_blocking`], but reads the root certificates on a blocking thread.
    pub async fn build(
        self,
        configure: impl FnOnce(ClientBuilder) -> ClientBuilder + Send + 'static,
    ) -> Result<Client, ClientError> {
        if !matches!(self.tls, Tls::SystemRoots) {
            return self.build_blocking(configure);
        }
        let built = tokio::task::spawn_blocking(|| self.build_blocking(configure)).await;
        built.map_err(|error| ClientError(error.to_string()))?
    }

    /// Builds the client, with the timeouts and other settings that `configure` adds. By default it
    /// follows no redirect, which could take credentials to an address that nobody configured.
    pub fn build_blocking(
        self,
        configure: impl FnOnce(ClientBuilder) -> ClientBuilder,
    ) -> Result<Client, ClientError> {
        let mut builder = Client::builder().redirect(redirect::Policy::none());
        builder = match self.tls {
            Tls::SystemRoots => builder,
            Tls::Disabled => builder.tls_certs_only([]),
            Tls::Custom(config) => builder.tls_backend_preconfigured(*config),
        };
        if !self.use_proxy {
            builder = builder.no_proxy();
        }
        if !self.allow_http2 {
            builder = builder.http1_only();
        }
        if let Some(user_agent) = self.user_agent {
            builder = builder.user_agent(user_agent);
        }
        if let Some((host, addresses)) = &self.pinned_addresses {
            builder = builder.resolve_to_addrs(host, addresses);
        }
        configure(builder).build().map_err(|error| ClientError(request_cause(error)))
    }
}

/// The message of the innermost error in a chain, such as "Connection refused".
pub fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// Why a request failed, without its URL, which may hold a secret.
pub fn request_cause(error: reqwest::Error) -> String {
    root_cause(&error.without_url())
}
