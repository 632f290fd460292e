//! Finds out which transport and protocol era a server speaks, by trying them from the newest.

use std::{sync::Arc, time::Duration};

use reqwest::redirect::Policy;
use rmcp::{
    RoleClient,
    model::{ErrorCode, ProtocolVersion},
    service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService},
    transport::{
        StreamableHttpClientTransport, common::client_side_sse::ExponentialBackoff,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use tokio::time::timeout;

use super::{
    connection::Trouble,
    flight::{Handler, Switchboard},
    process,
    server::Server,
    sse::{HttpError, OldSse},
};
use crate::config::{Program, Reach, Site};

type Running = RunningService<RoleClient, Handler>;

pub async fn open(
    server: &Server,
    token: &Option<String>,
    switchboard: &Arc<Switchboard>,
) -> Result<Running, Trouble> {
    let handler = Handler(switchboard.clone());
    match &server.config.reach {
        Reach::Process(program) => by_process(server, program, handler).await,
        Reach::Http(site) => by_http(server, site, token, handler).await,
    }
}

fn either_era() -> ClientLifecycleMode {
    ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::LATEST],
        legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
    }
}

/// The one era that is still worth a try after [`either_era`] has failed.
fn second_try(error: &ClientInitializeError) -> Option<ClientLifecycleMode> {
    match error {
        // It was slow, so the probe went unanswered, and then it refused the handshake.
        ClientInitializeError::JsonRpcError(error)
            if error.code == ErrorCode::UNSUPPORTED_PROTOCOL_VERSION =>
        {
            Some(ClientLifecycleMode::Discover {
                preferred_versions: vec![ProtocolVersion::LATEST],
            })
        }
        ClientInitializeError::LegacyFallbackFailed { .. } => None,
        // Some old servers die of the probe, or answer it with nonsense.
        _ => Some(ClientLifecycleMode::Initialize),
    }
}

async fn by_process(
    server: &Server,
    program: &Program,
    handler: Handler,
) -> Result<Running, Trouble> {
    let (mut era, mut first) = (either_era(), true);
    loop {
        let (child, last_words) = process::spawn(program, server).await?;
        let error = match handler.clone().serve_with_lifecycle(child, era).await {
            Ok(running) => return Ok(running),
            Err(error) => error,
        };
        let Some(other) = second_try(&error).filter(|_| std::mem::take(&mut first)) else {
            let said = timeout(Duration::from_secs(1), last_words)
                .await
                .ok()
                .and_then(Result::ok)
                .flatten();
            let cause = said.unwrap_or_else(|| error.to_string());
            return Err(Trouble::Down(format!(
                "`{}` did not start as an MCP server ({cause})",
                program.name
            )));
        };
        era = other;
    }
}

async fn by_http(
    server: &Server,
    site: &Site,
    token: &Option<String>,
    handler: Handler,
) -> Result<Running, Trouble> {
    let client = server.common.http.get_or_try_init(client).await;
    let client =
        client.map_err(|error| Trouble::Down(format!("HTTP cannot be set up ({error:#})")))?;
    let (mut era, mut first) = (either_era(), true);
    let error = loop {
        let transport =
            StreamableHttpClientTransport::with_client(client.clone(), settings(site, token));
        let error = match handler.clone().serve_with_lifecycle(transport, era).await {
            Ok(running) => return Ok(running),
            Err(error) => error,
        };
        if let Some(trouble) = certain(&error) {
            return Err(trouble);
        }
        match second_try(&error).filter(|_| std::mem::take(&mut first)) {
            Some(other) => era = other,
            None => break error,
        }
    };
    let failed = |error: &ClientInitializeError| {
        certain(error).unwrap_or_else(|| {
            let cause = match last(error) {
                // The whole error spells out rmcp's type names.
                ClientInitializeError::TransportError { error, .. } => error.error.to_string(),
                error => error.to_string(),
            };
            Trouble::Down(format!("it did not answer as an MCP server ({cause})"))
        })
    };
    match timeout(
        Duration::from_secs(10),
        OldSse::open(client.clone(), site.clone(), token.clone()),
    )
    .await
    {
        Ok(Ok(old)) => {
            let opened = handler.serve_with_lifecycle(old, ClientLifecycleMode::Initialize).await;
            opened.map_err(|error| failed(&error))
        }
        Ok(Err(old)) => Err(Trouble::of_http(&old).unwrap_or_else(|| failed(&error))),
        Err(_) => Err(failed(&error)),
    }
}

fn last(error: &ClientInitializeError) -> &ClientInitializeError {
    match error {
        ClientInitializeError::LegacyFallbackFailed { fallback, .. } => fallback,
        _ => error,
    }
}

/// A failure that no other transport or era would mend.
fn certain(error: &ClientInitializeError) -> Option<Trouble> {
    let ClientInitializeError::TransportError { error, .. } = last(error) else { return None };
    Trouble::of_http(error.error.downcast_ref::<HttpError>()?)
}

fn settings(site: &Site, token: &Option<String>) -> StreamableHttpClientTransportConfig {
    let mut settings = StreamableHttpClientTransportConfig::with_uri(site.url.as_str())
        .custom_headers(site.headers.clone())
        .max_concurrent_requests(256)
        // Left on, rmcp answers a 404 by sending the request again in a new session.
        .reinit_on_expired_session(false);
    // A broken stream is only ever resumed, by GET.
    let mut resuming = ExponentialBackoff::default();
    resuming.max_delay = Some(Duration::from_secs(60));
    (settings.retry_config, settings.auth_header) = (Arc::new(resuming), token.clone());
    settings
}

async fn client() -> anyhow::Result<reqwest::Client> {
    // Any other redirect would lose the body, or take our headers to another host.
    let redirects = Policy::custom(|attempt| {
        let stays = attempt.previous().iter().all(|url| url.origin() == attempt.url().origin());
        match stays
            && matches!(attempt.status().as_u16(), 307 | 308)
            && attempt.previous().len() < 5
        {
            true => attempt.follow(),
            false => attempt.stop(),
        }
    });
    let builder = reqwest::Client::builder()
        .redirect(redirects)
        .retry(reqwest::retry::never())
        .connect_timeout(Duration::from_secs(10))
        // A kept connection that the server has just closed would make an outcome unknown.
        .pool_max_idle_per_host(0);
    Ok(tokio::task::spawn_blocking(|| builder.build()).await??)
}
