//! Builds every HTTP client of the program, and describes a failed request.

use std::{error::Error, net::SocketAddr, time::Duration};

use reqwest::{Client, redirect};
use url::Url;

/// How the program names itself to web sites.
pub const USER_AGENT: &str = concat!("Teamhand/", env!("CARGO_PKG_VERSION"));
const MAX_REDIRECTS: usize = 5;

/// The settings of an HTTP client. The default connects directly, speaks HTTP/1.1, follows no
/// redirect, trusts the system's root certificates and has no timeout.
#[derive(Default)]
pub struct ClientOptions {
    pub tls: Tls,
    pub redirects: Redirects,
    /// Uses the proxy that `HTTPS_PROXY` and similar variables name.
    pub use_proxy: bool,
    /// Allows HTTP/2. In a long-lived client, all requests then share one connection: a provider
    /// allows about a hundred at a time on it, and a dead one stays in the pool and fails them all.
    pub allow_http2: bool,
    pub user_agent: Option<&'static str>,
    pub connect_timeout: Option<Duration>,
    /// The limit for a whole request, including the response's body.
    pub timeout: Option<Duration>,
    /// How many idle connections to keep for each host. None is no limit.
    pub max_idle_connections: Option<usize>,
    /// How long to keep an idle connection. None is reqwest's default.
    pub idle_timeout: Option<Duration>,
    /// Turns off reqwest's own resending of a request that the protocol refused.
    pub never_retry: bool,
    /// A host name, and the addresses to use for it instead of resolving it again.
    pub pinned_addresses: Option<(String, Vec<SocketAddr>)>,
}

/// Which servers a client trusts.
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

/// Which redirects a client follows by itself.
#[derive(Clone, Copy, Default)]
pub enum Redirects {
    /// None, since a redirect could take credentials to an address that nobody configured.
    #[default]
    Never,
    /// Only 307 and 308 within the origin, which keep the body and show no header to another host.
    SameOrigin,
}

/// A client could not be built, which in practice means that the system has no root certificates.
#[derive(Debug, thiserror::Error)]
#[error("cannot set up an HTTP client ({0}); install the ca-certificates package")]
pub struct ClientError(String);

impl ClientOptions {
    /// Builds the client. Root certificates are read from disk on a blocking thread.
    pub async fn build(self) -> Result<Client, ClientError> {
        if !matches!(self.tls, Tls::SystemRoots) {
            return self.build_blocking();
        }
        let built = tokio::task::spawn_blocking(|| self.build_blocking()).await;
        built.map_err(|error| ClientError(error.to_string()))?
    }

    /// Builds the client on this thread, which may read from disk. For start-up and commands.
    pub fn build_blocking(self) -> Result<Client, ClientError> {
        let mut builder = Client::builder().redirect(self.redirects.policy());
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
        if self.never_retry {
            builder = builder.retry(reqwest::retry::never());
        }
        if let Some(user_agent) = self.user_agent {
            builder = builder.user_agent(user_agent);
        }
        if let Some(timeout) = self.connect_timeout {
            builder = builder.connect_timeout(timeout);
        }
        if let Some(timeout) = self.timeout {
            builder = builder.timeout(timeout);
        }
        if let Some(max) = self.max_idle_connections {
            builder = builder.pool_max_idle_per_host(max);
        }
        if let Some(timeout) = self.idle_timeout {
            builder = builder.pool_idle_timeout(timeout);
        }
        if let Some((host, addresses)) = &self.pinned_addresses {
            builder = builder.resolve_to_addrs(host, addresses);
        }
        builder.build().map_err(|error| ClientError(request_cause(error)))
    }
}

impl Redirects {
    fn policy(self) -> redirect::Policy {
        match self {
            Self::Never => redirect::Policy::none(),
            Self::SameOrigin => redirect::Policy::custom(|attempt| {
                let (previous, origin) = (attempt.previous(), attempt.url().origin());
                let is_safe = matches!(attempt.status().as_u16(), 307 | 308)
                    && previous.len() < MAX_REDIRECTS
                    && previous.iter().all(|url| url.origin() == origin);
                if is_safe { attempt.follow() } else { attempt.stop() }
            }),
        }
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
