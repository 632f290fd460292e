//! Makes the HTTP requests of a sign-in. A server chooses where they go, so they are kept out of
//! the operator's private network.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, anyhow, bail, ensure};
use http::Response;
use rmcp::transport::{OAuthHttpClient, OAuthHttpClientFuture, OAuthHttpRequest};
use teamhand_net::{ClientOptions, is_public, read_body};
use url::Url;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_REPLY_BYTES: usize = 1 << 20;

/// The HTTP client that rmcp uses for OAuth.
pub struct GuardedClient {
    /// The MCP server, whose host is always allowed.
    pub server: Url,
    /// Other hosts that may be private.
    pub listed_hosts: Vec<String>,
}

impl OAuthHttpClient for GuardedClient {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async { Ok(self.fetch(request.request.try_into()?).await?) })
    }
}

impl GuardedClient {
    async fn fetch(&self, request: reqwest::Request) -> anyhow::Result<Response<Vec<u8>>> {
        let url = request.url();
        ensure!(is_secure_enough(&self.server, url), "it names an address that is not HTTPS");
        let host = url.host_str().context("it names an address without a host")?;
        let mut options =
            ClientOptions { use_proxy: true, allow_http2: true, ..Default::default() };
        if self.server.host_str() != Some(host)
            && !self.listed_hosts.iter().any(|listed| listed.eq_ignore_ascii_case(host))
        {
            // The addresses that were checked are the ones that are used.
            options.pinned_addresses = Some((host.into(), self.allowed_addresses(url).await?));
        }
        let client = options.build(|client| client.timeout(REQUEST_TIMEOUT)).await?;
        let reply = client.execute(request).await?;
        let mut response = Response::new(Vec::new());
        (*response.status_mut(), *response.headers_mut()) =
            (reply.status(), reply.headers().clone());
        let body = read_body(reply, MAX_REPLY_BYTES).await;
        *response.body_mut() = body.map_err(|why| anyhow!("its answer cannot be read: {why}"))?;
        Ok(response)
    }

    /// The URL's addresses that are public, or are the MCP server's own.
    async fn allowed_addresses(&self, url: &Url) -> anyhow::Result<Vec<SocketAddr>> {
        let mut addresses = resolve(url).await?;
        let own = resolve(&self.server).await.unwrap_or_default();
        addresses.retain(|it| is_public(it.ip()) || own.iter().any(|own| own.ip() == it.ip()));
        if addresses.is_empty() {
            let host = url.host_str().unwrap_or_default();
            bail!("{host} is a private host; add it to `sign_in_hosts` if it is yours");
        }
        Ok(addresses)
    }
}

/// Whether `url` is HTTPS, or plain HTTP for a server that the operator reaches by plain HTTP.
pub fn is_secure_enough(server: &Url, url: &Url) -> bool {
    url.scheme() == "https" || url.scheme() == server.scheme()
}

async fn resolve(url: &Url) -> anyhow::Result<Vec<SocketAddr>> {
    let url = url.clone();
    Ok(tokio::task::spawn_blocking(move || url.socket_addrs(|| None)).await??)
}
