//! `teamhand serve`.

use std::{io::ErrorKind, net::SocketAddr, sync::Arc};

use anyhow::{anyhow, bail};
use teamhand_protocol::{Adapter, Misconfigured};
use tokio::net::TcpListener;

use super::{Interrupt, stop_signal};
use crate::{config::Settings, runtime::Runtime};

pub async fn serve(
    settings: Settings,
    platforms: Vec<Result<Arc<dyn Adapter>, Misconfigured>>,
) -> anyhow::Result<()> {
    let (mut adapters, mut faults) = (Vec::new(), Vec::new());
    for platform in platforms {
        match platform {
            Ok(adapter) => adapters.push(adapter),
            Err(fault) => faults.push(fault.to_string()),
        }
    }
    if adapters.is_empty() && !faults.is_empty() {
        bail!("{}", faults.join("\n"));
    }
    faults.iter().for_each(|fault| tracing::error!("{fault}"));
    if adapters.is_empty() {
        bail!(
            "no platform is configured. Run `teamhand init`, add a [slack], [discord] or [dingtalk] \
             section to {}, or try the agent with \
             `teamhand chat`.",
            settings.document.name()
        );
    }
    let stop = stop_signal(Interrupt::StopsProcess)?;
    let listener = bind(settings.config.http.listen).await?;
    let runtime = Runtime::new(settings).await?;
    tracing::info!("listening on http://{}", listener.local_addr()?);
    let pages = runtime.sign_in_pages(listener.local_addr()?).merge(runtime.webhooks());
    tokio::spawn(
        axum::serve(listener, runtime.health(&adapters).routes().merge(pages)).into_future(),
    );
    runtime.run(adapters, stop).await
}

async fn bind(address: SocketAddr) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address).await.map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => anyhow!(
            "cannot listen on {address}: the port is already in use. Stop the program that has \
             it, or set `listen` under [http] to another port."
        ),
        _ => anyhow!(
            "cannot listen on {address}: {error}. Set `listen` under [http] to another address."
        ),
    })
}
