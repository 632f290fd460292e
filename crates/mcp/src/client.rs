//! A client of one MCP server under one identity. It connects when it is used, and again after a
//! connection has ended or the token has changed.

use std::sync::Arc;

use tokio::{
    sync::{Mutex, Notify},
    time::Instant,
};

use crate::{
    McpError, RemoteServer, ToolChanges, ToolList, connection::Connection, oauth::needs_more_scope,
};

/// Supplies the identity under which a client's requests are made.
pub trait Auth: Sync {
    /// The bearer token for the next request, or None to send none. It must differ from `rejected`.
    fn token(
        &self,
        rejected: Option<RejectedToken>,
    ) -> impl Future<Output = Result<Option<String>, McpError>> + Send;

    /// Records that a request without a token was refused, and returns the error to report.
    fn on_unauthorized(&self, challenge: String) -> McpError;
}

/// A token that the server refused.
pub struct RejectedToken {
    pub token: String,
    /// The server's `WWW-Authenticate`.
    pub challenge: String,
}

/// Holds at most one live connection to a server.
pub struct Client {
    pub(crate) server: Arc<RemoteServer>,
    connection: Mutex<Option<Arc<Connection>>>,
    connected: Notify,
}

impl Client {
    pub fn new(server: Arc<RemoteServer>) -> Self {
        Self { server, connection: Mutex::default(), connected: Notify::new() }
    }

    pub async fn list_tools(&self, auth: &impl Auth) -> Result<ToolList, McpError> {
        let list = |connection: Arc<Connection>| async move { connection.list_tools().await };
        self.with_connection(auth, true, list).await
    }

    /// Lists the tools, and subscribes to their changes.
    pub async fn watch_tools(&self, auth: &impl Auth) -> Result<(ToolList, ToolChanges), McpError> {
        self.with_connection(auth, true, ToolChanges::watch).await
    }

    /// Whether there is a live connection that was opened after `time`.
    pub async fn has_connected_since(&self, time: Instant) -> bool {
        self.connection.lock().await.as_ref().is_some_and(|it| it.is_live() && it.opened_at > time)
    }

    /// Waits until the next connection is opened.
    pub async fn connected(&self) {
        self.connected.notified().await;
    }

    /// Does `work` on a live connection. It is done a second time only if the server refused a
    /// stale token, or if it is `repeatable` and the session had ended.
    pub(crate) async fn with_connection<T, F: Future<Output = Result<T, McpError>>>(
        &self,
        auth: &impl Auth,
        repeatable: bool,
        work: impl Fn(Arc<Connection>) -> F,
    ) -> Result<T, McpError> {
        let (mut rejected, mut is_first) = (None, true);
        loop {
            let token = auth.token(rejected.take()).await?;
            let outcome = match self.connect(&token, repeatable).await {
                Ok(connection) => work(connection).await,
                Err(error) => Err(error),
            };
            match (outcome, token) {
                (Err(McpError::Unauthorized(challenge)), None) => {
                    return Err(auth.on_unauthorized(challenge));
                }
                (Err(McpError::Unauthorized(challenge)), Some(token))
                    if is_first && !needs_more_scope(&challenge) =>
                {
                    rejected = Some(RejectedToken { token, challenge });
                }
                (Err(McpError::SessionEnded), _) if is_first && repeatable => {}
                (outcome, _) => return outcome,
            }
            is_first = false;
        }
    }

    /// The current connection if it is live and has this token, or else a new one.
    async fn connect(
        &self,
        token: &Option<String>,
        repeatable: bool,
    ) -> Result<Arc<Connection>, McpError> {
        // A call that meets a dead session cannot be sent again, so a ping goes first.
        let current = self.connection.lock().await.clone();
        if let Some(connection) = current.filter(|current| !repeatable && current.token == *token) {
            connection.check_session().await;
        }
        let mut slot = self.connection.lock().await;
        if let Some(live) = slot.as_ref().filter(|it| it.is_live() && it.token == *token) {
            return Ok(live.clone());
        }
        if let Some(older) = slot.take() {
            older.retired.cancel();
        }
        let opened = Arc::new(Connection::open(&self.server, token.clone()).await?);
        self.connected.notify_waiters();
        Ok(slot.insert(opened).clone())
    }
}
