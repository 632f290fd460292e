//! One session with a server, over whichever transport and protocol era it speaks.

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
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{flight::Switchboard, opening, result::without_token, server::Server, sse::HttpError};

/// A launcher such as npx may download the server first.
pub const TIME_TO_START: Duration = Duration::from_secs(60);
const TIME_FOR_A_TRIFLE: Duration = Duration::from_secs(5);
/// A server that is deployed anew has no way to announce its new tools.
const LIST_AGAIN: Duration = Duration::from_secs(15 * 60);

#[derive(Debug, thiserror::Error)]
pub enum Trouble {
    #[error("the command `{0}` was not found")]
    NotInstalled(String),
    /// The request did not reach the tool.
    #[error("{0}")]
    Down(String),
    /// With the server's `WWW-Authenticate`.
    #[error("it wants a sign-in")]
    Unauthorized(String),
    #[error("it ended the session")]
    SessionEnded,
    /// The request may have been carried out.
    #[error("{0}")]
    Lost(String),
    /// The server's own word on why it did not do what was asked.
    #[error("it answered with an error ({})", .0.message)]
    Declined(rmcp::ErrorData),
}

impl Trouble {
    /// None unless it is certain what became of the request.
    pub fn of_http(error: &HttpError) -> Option<Self> {
        Some(match error {
            HttpError::AuthRequired(error) => {
                Self::Unauthorized(error.www_authenticate_header.clone())
            }
            HttpError::InsufficientScope(error)
                if error.www_authenticate_header.contains("insufficient_scope") =>
            {
                Self::Unauthorized(error.www_authenticate_header.clone())
            }
            HttpError::InsufficientScope(_) => Self::Down("it forbids that (HTTP 403)".into()),
            // rmcp has no type for a refusal that comes without a challenge.
            HttpError::UnexpectedServerResponse(said) if said.starts_with("HTTP 401") => {
                Self::Unauthorized(String::new())
            }
            HttpError::UnexpectedServerResponse(said) if said.starts_with("HTTP 403") => {
                Self::Down("it forbids that (HTTP 403)".into())
            }
            HttpError::HttpStatus(error) if error.status == 429 => {
                Self::Down("it is over its rate limit".into())
            }
            HttpError::Client(error) if error.is_connect() => {
                let cause = anyhow::Chain::new(error).last().map(ToString::to_string);
                Self::Down(format!("it cannot be reached ({})", cause.unwrap_or_default()))
            }
            _ => return None,
        })
    }
}

pub struct Listed {
    pub tools: Vec<Tool>,
    pub has_resources: bool,
}

/// It closes when the last call on it has let go.
pub struct Connection {
    pub peer: Peer<RoleClient>,
    pub token: Option<String>,
    pub switchboard: Arc<Switchboard>,
    pub opened: Instant,
    /// Cancelled once it is to take no more requests.
    pub retired: CancellationToken,
    over_http: bool,
    listed: AtomicBool,
    _quit: DropGuard,
}

impl Connection {
    pub async fn open(server: &Server, token: Option<String>) -> Result<Self, Trouble> {
        let switchboard = Arc::new(Switchboard::default());
        let opening = timeout(TIME_TO_START, Box::pin(opening::open(server, &token, &switchboard)));
        let late = |_| Trouble::Down(format!("it gave no answer in {} s", TIME_TO_START.as_secs()));
        let running = opening.await.map_err(late)?.map_err(|trouble| match trouble {
            Trouble::Down(cause) => Trouble::Down(without_token(&cause, token.as_deref())),
            trouble => trouble,
        })?;
        let peer = running.peer().clone();
        peer.set_response_cache_config(ClientCacheConfig::disabled()).await;

        let (quit, retired) = (server.common.closing.child_token(), CancellationToken::new());
        let (quitting, retiring) = (quit.clone(), retired.clone().drop_guard());
        server.common.connections.spawn(async move {
            let (_retiring, service) = (retiring, running.cancellation_token());
            let mut ending = std::pin::pin!(running.waiting());
            if quitting.run_until_cancelled(&mut ending).await.is_none() {
                service.cancel();
                let _ = ending.await;
            }
        });
        Ok(Self {
            peer,
            token,
            switchboard,
            opened: Instant::now(),
            retired,
            over_http: server.site().is_some(),
            listed: AtomicBool::new(false),
            _quit: quit.drop_guard(),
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
            match timeout(TIME_FOR_A_TRIFLE, ping).await {
                Ok(Err(ServiceError::McpError(error)))
                    if error.code == ErrorCode::METHOD_NOT_FOUND => {}
                Ok(Err(_)) => self.retired.cancel(),
                Ok(Ok(_)) | Err(_) => {}
            }
        }
    }

    /// rmcp learns from the list which arguments a modern server wants as headers too.
    pub async fn prepare(&self) -> Result<(), Trouble> {
        if self.over_http && self.is_modern() && !self.listed.load(Ordering::Relaxed) {
            self.list().await?;
        }
        Ok(())
    }

    pub async fn list(&self) -> Result<Listed, Trouble> {
        let offers =
            self.peer.peer_info().map(|info| info.capabilities.clone()).unwrap_or_default();
        let listed = timeout(TIME_TO_START, self.peer.list_all_tools()).await;
        let listed =
            listed.map_err(|_| Trouble::Down("it did not list its tools in time".into()))?;
        let tools = match listed.map_err(|error| self.trouble(error)) {
            Ok(tools) => tools,
            Err(Trouble::Declined(_) | Trouble::Lost(_))
                if offers.tools.is_none() && self.is_live() =>
            {
                Vec::new()
            }
            Err(trouble @ (Trouble::Declined(_) | Trouble::Lost(_))) => {
                return Err(Trouble::Down(format!("it did not list its tools: {trouble}")));
            }
            Err(trouble) => return Err(trouble),
        };
        self.listed.store(true, Ordering::Relaxed);
        Ok(Listed { tools, has_resources: offers.resources.is_some() })
    }

    /// A modern server tells of changes only when asked to.
    pub async fn subscribe(&self) -> Option<Subscription> {
        let announces = self.peer.peer_info()?.capabilities.tools.as_ref()?.list_changed?;
        if !announces || !self.is_modern() {
            return None;
        }
        let mut filter = SubscriptionFilter::default();
        filter.tools_list_changed = Some(true);
        timeout(TIME_FOR_A_TRIFLE, self.peer.listen(filter)).await.ok()?.ok()
    }

    /// Waits until the tools may have changed. False if this connection will tell of no more changes.
    pub async fn changed(&self, subscription: &mut Option<Subscription>) -> bool {
        let announced = async {
            match subscription {
                Some(subscription) => matches!(subscription.next().await, Ok(Some(_))),
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            () = self.retired.cancelled() => false,
            () = self.switchboard.tools_changed.notified() => true,
            () = sleep(LIST_AGAIN), if self.over_http => false,
            goes_on = announced => goes_on,
        }
    }

    /// Sorts an error by what became of the request.
    pub fn trouble(&self, mut error: ServiceError) -> Trouble {
        if let ServiceError::McpError(said) = &mut error {
            said.message = without_token(&said.message, self.token.as_deref()).into();
        }
        let session_ended = || {
            self.retired.cancel();
            Trouble::SessionEnded
        };
        let too_large =
            |most: usize| Trouble::Lost(format!("its reply is over {} MiB", most >> 20));
        match error {
            // The TypeScript SDK's examples answer this for a session that they do not know.
            ServiceError::McpError(error) if error.code.0 == -32000 && self.has_session() => {
                session_ended()
            }
            // A proxy's time-out, a lost link or a failure in mid-call leaves the effect unknown.
            ServiceError::McpError(error) if matches!(error.code.0, -32001 | -32000 | -32603) => {
                Trouble::Lost(format!("it failed ({})", error.message))
            }
            ServiceError::McpError(error) => Trouble::Declined(error),
            ServiceError::TransportSend(error) => match error.error.downcast_ref::<HttpError>() {
                Some(HttpError::SessionExpired) => session_ended(),
                Some(HttpError::ResponseBodyTooLarge { max_size }) => too_large(*max_size),
                http => http.and_then(Trouble::of_http).unwrap_or_else(|| {
                    self.retired.cancel();
                    Trouble::Lost("the connection broke".into())
                }),
            },
            ServiceError::ResponseTooLarge { max_line_length } => too_large(max_line_length),
            ServiceError::TransportClosed => Trouble::Lost("the connection closed".into()),
            _ => Trouble::Lost("it gave no usable answer".into()),
        }
    }
}
