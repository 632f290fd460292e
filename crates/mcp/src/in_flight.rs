//! Requests in flight, and the questions that a legacy server sends back while it works on them.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use rmcp::{
    ClientHandler, ErrorData, RoleClient, ServiceError,
    model::{
        ClientConfig, ClientRequest, ElicitRequestParams, ElicitResult, ElicitationAction,
        Implementation, ProtocolVersion, RequestId, ServerResult,
    },
    service::{
        InboundStreamOrigin, NotificationContext, PeerRequestOptions, RequestContext, RequestHandle,
    },
};
use serde_json::json;
use tokio::{
    sync::{Notify, mpsc, oneshot},
    time::{Instant, timeout},
};
use tokio_util::task::TaskTracker;

use super::connection::{Connection, Trouble};

/// A server may ignore a cancellation, so for this long a question could still be that call's.
const AFTERLIFE: Duration = Duration::from_secs(600);

pub type Reply = oneshot::Sender<ElicitResult>;
type Question = (ElicitRequestParams, Reply);

/// Connects what a server sends unasked with whoever it is for.
#[derive(Default)]
pub struct Switchboard {
    pub tools_changed: Notify,
    calls: Mutex<Vec<Caller>>,
    /// The conversations whose calls were given up on, and when.
    abandoned: Mutex<Vec<(String, Instant)>>,
}

struct Caller {
    conversation: String,
    request: Option<RequestId>,
    questions: mpsc::Sender<Question>,
}

impl Switchboard {
    /// Only streamable HTTP says which request a question belongs to. Elsewhere there must be just
    /// one that it can be.
    fn caller(&self, origin: Option<&InboundStreamOrigin>) -> Option<mpsc::Sender<Question>> {
        let calls = self.calls.lock();
        let caller = match (origin, &calls[..]) {
            (Some(InboundStreamOrigin::OutboundRequest(id)), _) => {
                calls.iter().find(|caller| caller.request.as_ref() == Some(id))
            }
            (_, [only]) => {
                let is_rival = |(of, at): &(String, Instant)| {
                    *of != only.conversation && at.elapsed() < AFTERLIFE
                };
                (!self.abandoned.lock().iter().any(is_rival)).then_some(only)
            }
            _ => None,
        };
        caller.map(|caller| caller.questions.clone())
    }
}

#[derive(Clone)]
pub struct Handler(pub Arc<Switchboard>);

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        let abilities = serde_json::from_value(json!({"elicitation": {"form": {}, "url": {}}}));
        let us = Implementation::new("teamhand", env!("CARGO_PKG_VERSION"));
        let mut info = ClientConfig::new(abilities.unwrap_or_default(), us);
        info.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        info
    }

    async fn create_elicitation(
        &self,
        question: ElicitRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let (reply, replied) = oneshot::channel();
        let caller = self.0.caller(context.extensions.get());
        if caller.is_none_or(|caller| caller.try_send((question, reply)).is_err()) {
            tracing::warn!("an MCP server's question was declined: it cannot be tied to one call");
            return Ok(ElicitResult::new(ElicitationAction::Decline));
        }
        let answer = context.ct.run_until_cancelled(replied).await.and_then(Result::ok);
        Ok(answer.unwrap_or_else(|| ElicitResult::new(ElicitationAction::Cancel)))
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.tools_changed.notify_one();
    }
}

/// One request. Dropping it before its answer cancels it.
pub struct Flight {
    pub connection: Arc<Connection>,
    conversation: String,
    handle: Option<RequestHandle<RoleClient>>,
    questions: mpsc::Receiver<Question>,
    farewells: TaskTracker,
}

pub enum Turn {
    Answered(Box<ServerResult>),
    Asks(Box<ElicitRequestParams>, Reply),
}

impl Flight {
    pub async fn launch(
        connection: Arc<Connection>,
        conversation: &str,
        request: ClientRequest,
        farewells: TaskTracker,
    ) -> Result<Self, Trouble> {
        let (sender, questions) = mpsc::channel(4);
        let (switchboard, conversation) = (connection.switchboard.clone(), conversation.to_owned());
        let caller =
            Caller { conversation: conversation.clone(), request: None, questions: sender.clone() };
        switchboard.calls.lock().push(caller);
        let mut flight = Self { connection, conversation, handle: None, questions, farewells };

        let sending = flight
            .connection
            .peer
            .send_cancellable_request(request, PeerRequestOptions::no_options());
        let handle =
            sending.await.map_err(|_| Trouble::Down("the connection had closed".into()))?;
        if let Some(caller) =
            switchboard.calls.lock().iter_mut().find(|it| it.questions.same_channel(&sender))
        {
            caller.request = Some(handle.id.clone());
        }
        flight.handle = Some(handle);
        Ok(flight)
    }

    pub async fn next(&mut self) -> Result<Turn, Trouble> {
        let handle =
            self.handle.as_mut().ok_or_else(|| Trouble::Lost("the call is over".into()))?;
        let answer = tokio::select! {
            biased;
            answer = &mut handle.rx => answer.unwrap_or(Err(ServiceError::TransportClosed)),
            Some((question, reply)) = self.questions.recv() => return Ok(Turn::Asks(question.into(), reply)),
        };
        self.handle = None;
        answer
            .map(|result| Turn::Answered(result.into()))
            .map_err(|error| self.connection.trouble(error))
    }
}

impl Drop for Flight {
    fn drop(&mut self) {
        let switchboard = &self.connection.switchboard;
        if let Some(handle) = self.handle.take() {
            let mut abandoned = switchboard.abandoned.lock();
            abandoned.retain(|(of, at)| *of != self.conversation && at.elapsed() < AFTERLIFE);
            abandoned.push((self.conversation.clone(), Instant::now()));
            let connection = self.connection.clone();
            self.farewells.spawn(async move {
                let _ = timeout(Duration::from_secs(5), handle.cancel(None)).await;
                drop(connection);
            });
        }
        self.questions.close();
        switchboard.calls.lock().retain(|caller| !caller.questions.is_closed());
    }
}
