//! Starts an MCP server's process or reaches it over HTTP, trying transports and protocol *eras*
//! newest first. The legacy era starts a session with `initialize`, and the modern one has none.

use std::{sync::Arc, time::Duration};

use rmcp::{
    RoleClient,
    model::{ErrorCode, ProtocolVersion},
    service::{
        ClientInitializeError, ClientLifecycleMode as Era, ClientServiceExt, RunningService,
    },
    transport::{
        StreamableHttpClientTransport, common::client_side_sse::ExponentialBackoff,
        streamable_http_client::StreamableHttpClientTransportConfig as HttpConfig,
    },
};
use tokio::time::timeout;

use crate::{
    HttpServer, McpError, Program, RemoteServer, Transport, error::HttpError, in_flight::Router,
    legacy_sse::LegacySse, process,
};

type Running = RunningService<RoleClient, Arc<Router>>;

pub struct Handshake<'a> {
    pub server: &'a RemoteServer,
    pub token: &'a Option<String>,
    pub router: &'a Arc<Router>,
}

impl Handshake<'_> {
    pub async fn run(self) -> Result<Running, McpError> {
        match &self.server.transport {
            Transport::Process(program) => self.with_process(program).await,
            Transport::Http(http) => self.over_http(http).await,
        }
    }

    async fn with_process(&self, program: &Program) -> Result<Running, McpError> {
        let mut era = either_era();
        let (error, last_log_line) = loop {
            let (child, last_log_line) = process::spawn(program, self.server).await?;
            let error = match self.router.clone().serve_with_lifecycle(child, era.clone()).await {
                Ok(running) => return Ok(running),
                Err(error) => error,
            };
            let Some(next) = next_era(era, &error) else { break (error, last_log_line) };
            era = next;
        };
        let cause = match timeout(Duration::from_secs(1), last_log_line).await {
            Ok(Ok(Some(line))) => line,
            _ => error.to_string(),
        };
        let name = &program.name;
        Err(McpError::Unavailable(format!("`{name}` did not start as an MCP server ({cause})")))
    }

    /// Connects by streamable HTTP, or else by the older HTTP+SSE.
    async fn over_http(&self, http: &HttpServer) -> Result<Running, McpError> {
        let client = self.server.connector.http().await;
        let client = client.map_err(|error| McpError::Unavailable(error.to_string()))?;
        let mut era = either_era();
        let error = loop {
            let config = config(http, self.token);
            let stream = StreamableHttpClientTransport::with_client(client.clone(), config);
            let error = match self.router.clone().serve_with_lifecycle(stream, era.clone()).await {
                Ok(running) => return Ok(running),
                Err(error) => error,
            };
            let (failure, is_final) = http_failure(&error);
            match next_era(era, &error) {
                _ if is_final => return Err(failure),
                Some(next) => era = next,
                None => break failure,
            }
        };
        let opening = LegacySse::open(client.clone(), http.clone(), self.token.clone());
        match timeout(Duration::from_secs(10), opening).await {
            Ok(Ok(legacy)) => {
                let opened =
                    self.router.clone().serve_with_lifecycle(legacy, Era::Initialize).await;
                opened.map_err(|error| http_failure(&error).0)
            }
            Ok(Err(legacy)) => Err(McpError::from_http(&legacy).unwrap_or(error)),
            Err(_) => Err(error),
        }
    }
}

/// Probes for the modern era, and falls back to the legacy one.
fn either_era() -> Era {
    let legacy_version = Some(ProtocolVersion::LATEST_WITH_INITIALIZE);
    Era::Auto { preferred_versions: vec![ProtocolVersion::LATEST], legacy_version }
}

/// The era to try after `tried` has failed. Only [`either_era`] is followed by another.
fn next_era(tried: Era, error: &ClientInitializeError) -> Option<Era> {
    let Era::Auto { preferred_versions, .. } = tried else { return None };
    match error {
        // It was slow, so the probe went unanswered, and then it refused the handshake.
        ClientInitializeError::JsonRpcError(error)
            if error.code == ErrorCode::UNSUPPORTED_PROTOCOL_VERSION =>
        {
            Some(Era::Discover { preferred_versions })
        }
        ClientInitializeError::LegacyFallbackFailed { .. } => None,
        // Some legacy servers die of the probe, or answer it with nonsense.
        _ => Some(Era::Initialize),
    }
}

/// The failure of the last handshake that rmcp tried, and whether it is final: one that no other
/// transport or era would avoid.
fn http_failure(error: &ClientInitializeError) -> (McpError, bool) {
    let last_error = match error {
        ClientInitializeError::LegacyFallbackFailed { fallback, .. } => fallback,
        _ => error,
    };
    let cause = match last_error {
        ClientInitializeError::TransportError { error, .. } => {
            match error.error.downcast_ref::<HttpError>().and_then(McpError::from_http) {
                Some(failure) => return (failure, true),
                // The outer error spells out rmcp's type names.
                None => error.error.to_string(),
            }
        }
        error => error.to_string(),
    };
    (McpError::Unavailable(format!("it did not answer as an MCP server ({cause})")), false)
}

fn config(http: &HttpServer, token: &Option<String>) -> HttpConfig {
    let mut config = HttpConfig::with_uri(http.url.as_str())
        .custom_headers(http.headers.clone())
        .max_concurrent_requests(256)
        // Left on, rmcp answers a 404 by sending the request again in a new session.
        .reinit_on_expired_session(false);
    // A broken stream is only ever resumed, by GET.
    let mut resuming = ExponentialBackoff::default();
    resuming.max_delay = Some(Duration::from_secs(60));
    (config.retry_config, config.auth_header) = (Arc::new(resuming), token.clone());
    config
}
