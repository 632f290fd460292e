//! Opens a connection. It finds out which transport and protocol era a server speaks by trying
//! them, newest first.

use std::{sync::Arc, time::Duration};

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

use crate::{
    HttpServer, McpError, Program, RemoteServer, Transport,
    error::HttpError,
    in_flight::{Handler, Router},
    legacy_sse::LegacySse,
    process,
};

type Running = RunningService<RoleClient, Handler>;

pub async fn open(
    server: &RemoteServer,
    token: &Option<String>,
    router: &Arc<Router>,
) -> Result<Running, McpError> {
    let handler = Handler(router.clone());
    match &server.transport {
        Transport::Process(program) => open_process(server, program, handler).await,
        Transport::Http(http) => open_http(server, http, token, handler).await,
    }
}

/// Probes for the modern era, and falls back to the legacy one.
fn either_era() -> ClientLifecycleMode {
    ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::LATEST],
        legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
    }
}

/// The one era that is still worth a try after [`either_era`] has failed.
fn fallback_era(error: &ClientInitializeError) -> Option<ClientLifecycleMode> {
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
        // Some legacy servers die of the probe, or answer it with nonsense.
        _ => Some(ClientLifecycleMode::Initialize),
    }
}

async fn open_process(
    server: &RemoteServer,
    program: &Program,
    handler: Handler,
) -> Result<Running, McpError> {
    let (mut era, mut first) = (either_era(), true);
    loop {
        let (child, last_log_line) = process::spawn(program, server).await?;
        let error = match handler.clone().serve_with_lifecycle(child, era).await {
            Ok(running) => return Ok(running),
            Err(error) => error,
        };
        let Some(other) = fallback_era(&error).filter(|_| std::mem::take(&mut first)) else {
            let said = timeout(Duration::from_secs(1), last_log_line)
                .await
                .ok()
                .and_then(Result::ok)
                .flatten();
            let cause = said.unwrap_or_else(|| error.to_string());
            return Err(McpError::Unavailable(format!(
                "`{}` did not start as an MCP server ({cause})",
                program.name
            )));
        };
        era = other;
    }
}

async fn open_http(
    server: &RemoteServer,
    http: &HttpServer,
    token: &Option<String>,
    handler: Handler,
) -> Result<Running, McpError> {
    let client = server.connector.http().await;
    let client = client.map_err(|error| McpError::Unavailable(error.to_string()))?;
    let (mut era, mut first) = (either_era(), true);
    let error = loop {
        let transport = StreamableHttpClientTransport::with_client(
            client.clone(),
            transport_config(http, token),
        );
        let error = match handler.clone().serve_with_lifecycle(transport, era).await {
            Ok(running) => return Ok(running),
            Err(error) => error,
        };
        if let Some(error) = fatal_error(&error) {
            return Err(error);
        }
        match fallback_era(&error).filter(|_| std::mem::take(&mut first)) {
            Some(other) => era = other,
            None => break error,
        }
    };
    let failed = |error: &ClientInitializeError| {
        fatal_error(error).unwrap_or_else(|| {
            let cause = match last_error(error) {
                // The whole error spells out rmcp's type names.
                ClientInitializeError::TransportError { error, .. } => error.error.to_string(),
                error => error.to_string(),
            };
            McpError::Unavailable(format!("it did not answer as an MCP server ({cause})"))
        })
    };
    match timeout(
        Duration::from_secs(10),
        LegacySse::open(client.clone(), http.clone(), token.clone()),
    )
    .await
    {
        Ok(Ok(legacy)) => {
            let opened =
                handler.serve_with_lifecycle(legacy, ClientLifecycleMode::Initialize).await;
            opened.map_err(|error| failed(&error))
        }
        Ok(Err(legacy)) => Err(McpError::from_http(&legacy).unwrap_or_else(|| failed(&error))),
        Err(_) => Err(failed(&error)),
    }
}

/// The error of the last handshake that rmcp tried.
fn last_error(error: &ClientInitializeError) -> &ClientInitializeError {
    match error {
        ClientInitializeError::LegacyFallbackFailed { fallback, .. } => fallback,
        _ => error,
    }
}

/// The failure, if it is one that no other transport or era would avoid.
fn fatal_error(error: &ClientInitializeError) -> Option<McpError> {
    let ClientInitializeError::TransportError { error, .. } = last_error(error) else {
        return None;
    };
    McpError::from_http(error.error.downcast_ref::<HttpError>()?)
}

fn transport_config(
    http: &HttpServer,
    token: &Option<String>,
) -> StreamableHttpClientTransportConfig {
    let mut settings = StreamableHttpClientTransportConfig::with_uri(http.url.as_str())
        .custom_headers(http.headers.clone())
        .max_concurrent_requests(256)
        // Left on, rmcp answers a 404 by sending the request again in a new session.
        .reinit_on_expired_session(false);
    // A broken stream is only ever resumed, by GET.
    let mut resuming = ExponentialBackoff::default();
    resuming.max_delay = Some(Duration::from_secs(60));
    (settings.retry_config, settings.auth_header) = (Arc::new(resuming), token.clone());
    settings
}
