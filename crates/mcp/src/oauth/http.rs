//! Makes the requests of a sign-in. A server chooses where they go, so it must not be able to aim
//! them at the network behind us.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, anyhow, ensure};
use axum::http::Response;
use reqwest::redirect::Policy;
use rmcp::transport::{OAuthHttpClient, OAuthHttpClientFuture, OAuthHttpRequest};
use url::Url;

use teamhand_net::{is_public, read_body};

const LARGEST_REPLY: usize = 1 << 20;

pub struct Fetcher {
    pub server: Url,
    pub listed_hosts: Vec<String>,
}

impl OAuthHttpClient for Fetcher {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async { Ok(self.fetch(request.request.try_into()?).await?) })
    }
}

impl Fetcher {
    async fn fetch(&self, request: reqwest::Request) -> anyhow::Result<Response<Vec<u8>>> {
        let url = request.url();
        ensure!(is_secure_enough(&self.server, url), "it names an address that is not HTTPS");
        let host = url.host_str().context("it names an address without a host")?;
        let mut builder =
            reqwest::Client::builder().redirect(Policy::none()).timeout(Duration::from_secs(15));
        if self.server.host_str() != Some(host)
            && !self.listed_hosts.iter().any(|listed| listed.eq_ignore_ascii_case(host))
        {
            // The addresses that were checked are the ones that are used.
            builder = builder.resolve_to_addrs(host, &self.allowed(url).await?);
        }
        let client = tokio::task::spawn_blocking(|| builder.build()).await??;
        let reply = client.execute(request).await?;
        let mut response = Response::new(Vec::new());
        (*response.status_mut(), *response.headers_mut()) =
            (reply.status(), reply.headers().clone());
        let body = read_body(reply, LARGEST_REPLY).await;
        *response.body_mut() = body.map_err(|why| anyhow!("its answer cannot be read: {why}"))?;
        Ok(response)
    }

    async fn allowed(&self, url: &Url) -> anyhow::Result<Vec<SocketAddr>> {
        let (mut addresses, own) =
            (resolve(url).await?, resolve(&self.server).await.unwrap_or_default());
        addresses.retain(|address| {
            is_public(address.ip()) || own.iter().any(|own| own.ip() == address.ip())
        });
        let host = url.host_str().unwrap_or_default();
        ensure!(
            !addresses.is_empty(),
            "{host} is a private host; add it to `sign_in_hosts` if it is yours"
        );
        Ok(addresses)
    }
}

/// Plain HTTP will do only beside a server that the operator reaches by plain HTTP.
pub fn is_secure_enough(server: &Url, url: &Url) -> bool {
    url.scheme() == "https" || url.scheme() == server.scheme()
}

async fn resolve(url: &Url) -> anyhow::Result<Vec<SocketAddr>> {
    let url = url.clone();
    Ok(tokio::task::spawn_blocking(move || url.socket_addrs(|| None)).await??)
}
