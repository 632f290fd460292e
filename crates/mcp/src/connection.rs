//! Opens a connection to an MCP server, pings it, lists and watches its tools, and classifies its
//! errors. A *modern* server has no sessions, and a *retired* connection takes no more requests.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures::future::OptionFuture;
use rmcp::{
    Peer, RoleClient, ServiceError,
    model::{ClientRequest, ErrorCode, SubscriptionFilter, Tool},
    service::{ClientCacheConfig, Subscription},
};
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    McpError, RemoteServer, error::HttpError, handshake::Handshake, in_flight::Router,
    output::without_token,
};

/// The limit for connecting and for listing tools. `npx` may first have to download the server.
pub const START_TIMEOUT: Duration = Duration::from_secs(60);
/// The limit for a ping or a subscription.
const PING_TIMEOUT: Duration = Duration::from_secs(5);
/// How often an HTTP server's tools are listed, since one that is redeployed cannot announce them.
const RELIST_INTERVAL: Duration = Duration::from_secs(15 * 60);
/// The least time between two listings, so that endless announcements cannot keep us busy.
const MIN_RELIST_INTERVAL: Duration = Duration::from_millis(100);

pub struct ToolList {
    pub tools: Vec<ToolInfo>,
    pub has_resources: bool,
}

/// A tool, as its server describes it. The hints are only the server's claims.
pub struct ToolInfo {
    pub name: String,
    /// Its name for people, if it has one.
    pub title: Option<String>,
    pub description: String,
    pub input_schema: Value,
    pub read_only_hint: bool,
    pub idempotent_hint: bool,
    pub destructive_hint: bool,
}

impl ToolInfo {
    fn new(tool: Tool) -> Self {
        let hints = tool.annotations.unwrap_or_default();
        Self {
            name: tool.name.into_owned(),
            title: tool.title.or(hints.title),
            description: tool.description.unwrap_or_default().into_owned(),
            input_schema: Value::Object(Arc::unwrap_or_clone(tool.input_schema)),
            read_only_hint: hints.read_only_hint == Some(true),
            idempotent_hint: hints.idempotent_hint == Some(true),
            destructive_hint: hints.destructive_hint == Some(true),
        }
    }
}

/// Tells when a server's tools may have changed, for as long as one connection lasts.
pub struct ToolChanges {
    connection: Arc<Connection>,
    subscription: Option<Subscription>,
}

impl ToolChanges {
    /// Subscribes to changes, which a modern server announces only when asked, and lists the tools.
    pub(crate) async fn watch(connection: Arc<Connection>) -> Result<(ToolList, Self), McpError> {
        let tools = connection.peer.peer_info().and_then(|info| info.capabilities.tools.clone());
        let mut subscription = None;
        if tools.is_some_and(|tools| tools.list_changed == Some(true)) && connection.is_modern() {
            let mut filter = SubscriptionFilter::default();
            filter.tools_list_changed = Some(true);
            let subscribed = timeout(PING_TIMEOUT, connection.peer.listen(filter)).await;
            subscription = subscribed.ok().and_then(Result::ok);
        }
        Ok((connection.list_tools().await?, Self { connection, subscription }))
    }

    /// Waits for a change. Returns false once the connection will announce no more.
    pub async fn next(&mut self) -> bool {
        sleep(MIN_RELIST_INTERVAL).await;
        let announced = OptionFuture::from(self.subscription.as_mut().map(Subscription::next));
        tokio::select! {
            () = self.connection.retired.cancelled() => false,
            () = self.connection.router.tools_changed.notified() => true,
            () = sleep(RELIST_INTERVAL), if self.connection.over_http => false,
            Some(announced) = announced => matches!(announced, Ok(Some(_))),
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
        let opening = Box::pin(Handshake { server, token: &token, router: &router }.run());
        let running = match timeout(START_TIMEOUT, opening).await {
            Ok(Err(McpError::Unavailable(cause))) => Err(without_token(&cause, token.as_deref())),
            Ok(opened) => Ok(opened?),
            Err(_) => Err(format!("it gave no answer in {} s", START_TIMEOUT.as_secs())),
        };
        let running = running.map_err(McpError::Unavailable)?;
        let peer = running.peer().clone();
        peer.set_response_cache_config(ClientCacheConfig::disabled()).await;

        let (close, retired) = (server.shutdown_token(), CancellationToken::new());
        let (closing, retiring) = (close.clone(), retired.clone().drop_guard());
        // The task closes the transport when asked, and retires the connection once it has closed.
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

    /// Whether the server speaks the era of the protocol that has no sessions.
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
        let info = self.peer.peer_info();
        let has_tools = info.as_ref().is_some_and(|info| info.capabilities.tools.is_some());
        let has_resources = info.is_some_and(|info| info.capabilities.resources.is_some());
        let Ok(listed) = timeout(START_TIMEOUT, self.peer.list_all_tools()).await else {
            return Err(McpError::Unavailable("it did not list its tools in time".into()));
        };
        let tools = match listed.map_err(|error| self.classify(error)) {
            Err(error @ (McpError::Rejected(_) | McpError::OutcomeUnknown(_))) => {
                if has_tools || !self.is_live() {
                    let cause = format!("it did not list its tools: {error}");
                    return Err(McpError::Unavailable(cause));
                }
                Vec::new()
            }
            listed => listed?.into_iter().map(ToolInfo::new).collect(),
        };
        self.has_listed.store(true, Ordering::Relaxed);
        Ok(ToolList { tools, has_resources })
    }

    /// Classifies an error by what became of the request, and retires a broken connection.
    pub fn classify(&self, mut error: ServiceError) -> McpError {
        if let ServiceError::McpError(rejection) = &mut error {
            rejection.message = without_token(&rejection.message, self.token.as_deref()).into();
        }
        let retire = |error| {
            self.retired.cancel();
            error
        };
        let unknown = |cause: &str| McpError::OutcomeUnknown(cause.into());
        let too_large = |max: usize| unknown(&format!("its reply is over {} MiB", max >> 20));
        match error {
            ServiceError::McpError(error) => match error.code.0 {
                // The TypeScript SDK's examples answer this for a session that they do not know.
                -32000 if self.has_session() => retire(McpError::SessionEnded),
                // A proxy's timeout, a lost link or a failure in mid-call.
                -32001 | -32000 | -32603 => unknown(&format!("it failed ({})", error.message)),
                _ => McpError::Rejected(error),
            },
            ServiceError::TransportSend(error) => match error.error.downcast_ref::<HttpError>() {
                Some(HttpError::SessionExpired) => retire(McpError::SessionEnded),
                Some(HttpError::ResponseBodyTooLarge { max_size }) => too_large(*max_size),
                http => (http.and_then(McpError::from_http))
                    .unwrap_or_else(|| retire(unknown("the connection broke"))),
            },
            ServiceError::ResponseTooLarge { max_line_length } => too_large(max_line_length),
            ServiceError::TransportClosed => unknown("the connection closed"),
            _ => unknown("it gave no usable answer"),
        }
    }
}
