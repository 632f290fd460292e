//! One connection to a server, over whichever transport and protocol era it speaks.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use rmcp::{
    Peer, RoleClient, ServiceError,
    model::{ClientRequest, ErrorCode, SubscriptionFilter, Tool},
    service::{ClientCacheConfig, Subscription},
};
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    McpError, RemoteServer, error::HttpError, handshake, in_flight::Router, output::without_token,
};

/// The limit for connecting, and for listing tools. A launcher such as npx may first download
/// the server.
pub const START_TIMEOUT: Duration = Duration::from_secs(60);
/// The limit for a ping or a subscription.
const PING_TIMEOUT: Duration = Duration::from_secs(5);
/// How often an HTTP server's tools are listed, since one that is redeployed cannot announce them.
const RELIST_INTERVAL: Duration = Duration::from_secs(15 * 60);

/// What a server offers.
pub struct ToolList {
    pub tools: Vec<ToolInfo>,
    pub has_resources: bool,
}

/// A tool, as its server describes it. The two hints are only the server's claims.
pub struct ToolInfo {
    pub name: String,
    pub description: String,
    pub input_schema: Value,
    pub read_only_hint: bool,
    pub idempotent_hint: bool,
}

impl ToolInfo {
    fn new(tool: Tool) -> Self {
        let hints = tool.annotations.unwrap_or_default();
        Self {
            name: tool.name.into_owned(),
            description: tool.description.unwrap_or_default().into_owned(),
            input_schema: Value::Object(Arc::unwrap_or_clone(tool.input_schema)),
            read_only_hint: hints.read_only_hint == Some(true),
            idempotent_hint: hints.idempotent_hint == Some(true),
        }
    }
}

/// An open connection. Each call holds it, and it closes when the last holder drops it.
pub struct Connection {
    pub peer: Peer<RoleClient>,
    pub token: Option<String>,
    pub router: Arc<Router>,
    pub opened_at: Instant,
    /// Cancelled once it is to take no more requests.
    pub retired: CancellationToken,
    over_http: bool,
    has_listed: AtomicBool,
    _close_on_drop: DropGuard,
}

impl Connection {
    pub async fn open(server: &RemoteServer, token: Option<String>) -> Result<Self, McpError> {
        let router = Arc::new(Router::default());
        let opening = timeout(START_TIMEOUT, Box::pin(handshake::open(server, &token, &router)));
        let late = |_| {
            McpError::Unavailable(format!("it gave no answer in {} s", START_TIMEOUT.as_secs()))
        };
        let running = opening.await.map_err(late)?.map_err(|error| match error {
            McpError::Unavailable(cause) => {
                McpError::Unavailable(without_token(&cause, token.as_deref()))
            }
            error => error,
        })?;
        let peer = running.peer().clone();
        peer.set_response_cache_config(ClientCacheConfig::disabled()).await;

        let (close, retired) = (server.connector.shutdown_token(), CancellationToken::new());
        let (closing, retiring) = (close.clone(), retired.clone().drop_guard());
        server.connector.connections.spawn(async move {
            let (_retiring, service) = (retiring, running.cancellation_token());
            let mut ending = std::pin::pin!(running.waiting());
            if closing.run_until_cancelled(&mut ending).await.is_none() {
                service.cancel();
                let _ = ending.await;
            }
        });
        Ok(Self {
            peer,
            token,
            router,
            opened_at: Instant::now(),
            retired,
            over_http: server.http().is_some(),
            has_listed: AtomicBool::new(false),
            _close_on_drop: close.drop_guard(),
        })
    }

    pub fn is_live(&self) -> bool {
        !self.retired.is_cancelled() && !self.peer.is_transport_closed()
    }

    fn is_modern(&self) -> bool {
        self.peer.peer_info().is_some_and(|info| !info.protocol_version.has_initialize())
    }

    fn has_session(&self) -> bool {
        self.over_http && !self.is_modern()
    }

    /// Retires the connection if the server no longer knows its session.
    pub async fn check_session(&self) {
        if self.has_session() && self.is_live() {
            let ping = self.peer.send_request(ClientRequest::PingRequest(Default::default()));
            match timeout(PING_TIMEOUT, ping).await {
                Ok(Err(ServiceError::McpError(error)))
                    if error.code == ErrorCode::METHOD_NOT_FOUND => {}
                Ok(Err(_)) => self.retired.cancel(),
                Ok(Ok(_)) | Err(_) => {}
            }
        }
    }

    /// Lists a modern HTTP server's tools once, since rmcp learns from the list which arguments the
    /// server wants as headers too.
    pub async fn prepare_for_call(&self) -> Result<(), McpError> {
        if self.over_http && self.is_modern() && !self.has_listed.load(Ordering::Relaxed) {
            self.list_tools().await?;
        }
        Ok(())
    }

    pub async fn list_tools(&self) -> Result<ToolList, McpError> {
        let capabilities =
            self.peer.peer_info().map(|info| info.capabilities.clone()).unwrap_or_default();
        let listed = timeout(START_TIMEOUT, self.peer.list_all_tools()).await;
        let listed = listed
            .map_err(|_| McpError::Unavailable("it did not list its tools in time".into()))?;
        let tools = match listed.map_err(|error| self.classify(error)) {
            Ok(tools) => tools.into_iter().map(ToolInfo::new).collect(),
            Err(McpError::Rejected(_) | McpError::OutcomeUnknown(_))
                if capabilities.tools.is_none() && self.is_live() =>
            {
                Vec::new()
            }
            Err(error @ (McpError::Rejected(_) | McpError::OutcomeUnknown(_))) => {
                return Err(McpError::Unavailable(format!("it did not list its tools: {error}")));
            }
            Err(error) => return Err(error),
        };
        self.has_listed.store(true, Ordering::Relaxed);
        Ok(ToolList { tools, has_resources: capabilities.resources.is_some() })
    }

    /// Subscribes to changes of the tools, which a modern server announces only when asked.
    pub async fn subscribe(&self) -> Option<Subscription> {
        let announces = self.peer.peer_info()?.capabilities.tools.as_ref()?.list_changed?;
        if !announces || !self.is_modern() {
            return None;
        }
        let mut filter = SubscriptionFilter::default();
        filter.tools_list_changed = Some(true);
        timeout(PING_TIMEOUT, self.peer.listen(filter)).await.ok()?.ok()
    }

    /// Waits until the tools may have changed. False if this connection will tell of no more
    /// changes.
    pub async fn wait_for_tool_change(&self, subscription: &mut Option<Subscription>) -> bool {
        let announced = async {
            match subscription {
                Some(subscription) => matches!(subscription.next().await, Ok(Some(_))),
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            () = self.retired.cancelled() => false,
            () = self.router.tools_changed.notified() => true,
            () = sleep(RELIST_INTERVAL), if self.over_http => false,
            goes_on = announced => goes_on,
        }
    }

    /// Classifies an error by what became of the request, and retires a broken connection.
    pub fn classify(&self, mut error: ServiceError) -> McpError {
        if let ServiceError::McpError(said) = &mut error {
            said.message = without_token(&said.message, self.token.as_deref()).into();
        }
        let session_ended = || {
            self.retired.cancel();
            McpError::SessionEnded
        };
        let too_large = |max_bytes: usize| {
            McpError::OutcomeUnknown(format!("its reply is over {} MiB", max_bytes >> 20))
        };
        match error {
            // The TypeScript SDK's examples answer this for a session that they do not know.
            ServiceError::McpError(error) if error.code.0 == -32000 && self.has_session() => {
                session_ended()
            }
            // A proxy's time-out, a lost link or a failure in mid-call leaves the effect unknown.
            ServiceError::McpError(error) if matches!(error.code.0, -32001 | -32000 | -32603) => {
                McpError::OutcomeUnknown(format!("it failed ({})", error.message))
            }
            ServiceError::McpError(error) => McpError::Rejected(error),
            ServiceError::TransportSend(error) => match error.error.downcast_ref::<HttpError>() {
                Some(HttpError::SessionExpired) => session_ended(),
                Some(HttpError::ResponseBodyTooLarge { max_size }) => too_large(*max_size),
                http => http.and_then(McpError::from_http).unwrap_or_else(|| {
                    self.retired.cancel();
                    McpError::OutcomeUnknown("the connection broke".into())
                }),
            },
            ServiceError::ResponseTooLarge { max_line_length } => too_large(max_line_length),
            ServiceError::TransportClosed => {
                McpError::OutcomeUnknown("the connection closed".into())
            }
            _ => McpError::OutcomeUnknown("it gave no usable answer".into()),
        }
    }
}
