//! `teamhand health`: probes the running server, for a container that has no HTTP client.

use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    time::Duration,
};

use anyhow::{anyhow, ensure};
use teamhand_net::{ClientOptions, Tls};

use crate::app::config::Settings;

const PROBE_TIMEOUT: Duration = Duration::from_secs(4);

pub async fn run(settings: &Settings, ready: bool) -> anyhow::Result<()> {
    print!("{}", probe(settings, if ready { "readyz" } else { "healthz" }).await?);
    Ok(())
}

/// Requests `path` from the server at the configured address, and returns the body.
pub(super) async fn probe(settings: &Settings, path: &str) -> anyhow::Result<String> {
    let mut address = settings.config.http.listen;
    if address.ip().is_unspecified() {
        address.set_ip(match address {
            SocketAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
            SocketAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
        });
    }
    let url = format!("http://{address}/{path}");
    let options = ClientOptions { tls: Tls::Disabled, ..Default::default() };
    let client = options.build(|client| client.timeout(PROBE_TIMEOUT)).await?;
    let response = client.get(&url).send().await.map_err(|_| {
        anyhow!("{url} does not answer. Check that `teamhand serve` runs with this configuration.")
    })?;
    let (status, body) = (response.status(), response.text().await?);
    ensure!(status.is_success(), "{url} answers {status}: {}", body.trim_end());
    Ok(body)
}
