//! Tracks requests in flight, and routes to them the questions that a legacy server asks while
//! it works.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use rand::distr::{Alphanumeric, SampleString};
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
    time::{Instant, sleep, timeout},
};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use crate::{McpError, connection::Connection};

/// How long a question may still belong to a cancelled call, since a server can ignore that.
const LATE_QUESTION_WINDOW: Duration = Duration::from_secs(600);
/// How long a call is kept in flight while a person answers.
const PARK_TIMEOUT: Duration = Duration::from_secs(3600);

pub type AnswerSender = oneshot::Sender<ElicitResult>;
type Question = (ElicitRequestParams, AnswerSender);

/// Routes what a server sends unasked, on one connection, to whoever waits for it.
#[derive(Default)]
pub struct Router {
    pub tools_changed: Notify,
    calls: Mutex<Vec<Route>>,
    /// The conversations whose calls were given up on, and when.
    abandoned: Mutex<Vec<(String, Instant)>>,
}

/// Where the questions about one request go.
struct Route {
    conversation: String,
    request: Option<RequestId>,
    questions: mpsc::Sender<Question>,
}

impl Router {
    /// Finds the call that a question belongs to. Only streamable HTTP names the request. Elsewhere
    /// there must be just one that it can be.
    fn route(&self, origin: Option<&InboundStreamOrigin>) -> Option<mpsc::Sender<Question>> {
        let calls = self.calls.lock();
        let route = match (origin, &calls[..]) {
            (Some(InboundStreamOrigin::OutboundRequest(id)), _) => {
                calls.iter().find(|route| route.request.as_ref() == Some(id))
            }
            (_, [only]) => {
                let is_other_candidate = |(of, at): &(String, Instant)| {
                    *of != only.conversation && at.elapsed() < LATE_QUESTION_WINDOW
                };
                (!self.abandoned.lock().iter().any(is_other_candidate)).then_some(only)
            }
            _ => None,
        };
        route.map(|route| route.questions.clone())
    }
}

/// Receives a server's requests and notifications from rmcp.
#[derive(Clone)]
pub struct Handler(pub Arc<Router>);

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        let capabilities = serde_json::from_value(json!({"elicitation": {"form": {}, "url": {}}}));
        let us = Implementation::new("teamhand", env!("CARGO_PKG_VERSION"));
        let mut info = ClientConfig::new(capabilities.unwrap_or_default(), us);
        info.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        info
    }

    async fn create_elicitation(
        &self,
        question: ElicitRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let (reply, replied) = oneshot::channel();
        let route = self.0.route(context.extensions.get());
        if route.is_none_or(|route| route.try_send((question, reply)).is_err()) {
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

/// A request that was sent. Dropping it before its result cancels it.
pub struct InFlight {
    pub connection: Arc<Connection>,
    conversation: String,
    handle: Option<RequestHandle<RoleClient>>,
    questions: mpsc::Receiver<Question>,
    cancellations: TaskTracker,
}

/// What a server says next about a request.
pub enum ServerMessage {
    Result(Box<ServerResult>),
    Question(Box<ElicitRequestParams>, AnswerSender),
}

impl InFlight {
    pub async fn send(
        connection: Arc<Connection>,
        conversation: &str,
        request: ClientRequest,
        cancellations: TaskTracker,
    ) -> Result<Self, McpError> {
        let (sender, questions) = mpsc::channel(4);
        let (router, conversation) = (connection.router.clone(), conversation.to_owned());
        let route =
            Route { conversation: conversation.clone(), request: None, questions: sender.clone() };
        router.calls.lock().push(route);
        let mut in_flight =
            Self { connection, conversation, handle: None, questions, cancellations };

        let sending = in_flight
            .connection
            .peer
            .send_cancellable_request(request, PeerRequestOptions::no_options());
        let handle =
            sending.await.map_err(|_| McpError::Unavailable("the connection had closed".into()))?;
        if let Some(route) =
            router.calls.lock().iter_mut().find(|it| it.questions.same_channel(&sender))
        {
            route.request = Some(handle.id.clone());
        }
        in_flight.handle = Some(handle);
        Ok(in_flight)
    }

    /// Waits for the result, or for a question.
    pub async fn next_message(mut self) -> Result<(Self, ServerMessage), McpError> {
        let handle = self
            .handle
            .as_mut()
            .ok_or_else(|| McpError::OutcomeUnknown("the call is over".into()))?;
        let answer = tokio::select! {
            biased;
            answer = &mut handle.rx => answer.unwrap_or(Err(ServiceError::TransportClosed)),
            Some((question, reply)) = self.questions.recv() => {
                return Ok((self, ServerMessage::Question(question.into(), reply)));
            }
        };
        self.handle = None;
        let result = answer.map_err(|error| self.connection.classify(error))?;
        Ok((self, ServerMessage::Result(result.into())))
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        let router = &self.connection.router;
        if let Some(handle) = self.handle.take() {
            let mut abandoned = router.abandoned.lock();
            abandoned
                .retain(|(of, at)| *of != self.conversation && at.elapsed() < LATE_QUESTION_WINDOW);
            abandoned.push((self.conversation.clone(), Instant::now()));
            let connection = self.connection.clone();
            self.cancellations.spawn(async move {
                let _ = timeout(Duration::from_secs(5), handle.cancel(None)).await;
                drop(connection);
            });
        }
        self.questions.close();
        router.calls.lock().retain(|route| !route.questions.is_closed());
    }
}

/// Legacy calls that stay in flight while a person answers, by ticket. Each is cancelled when it
/// expires.
#[derive(Default)]
pub struct ParkedCalls(Arc<Mutex<HashMap<String, Parked>>>);

struct Parked {
    in_flight: InFlight,
    answer: AnswerSender,
    _expiry: AbortOnDropHandle<()>,
}

impl ParkedCalls {
    /// Keeps a call, and returns its ticket.
    pub fn insert(&self, in_flight: InFlight, answer: AnswerSender) -> String {
        let ticket = Alphanumeric.sample_string(&mut rand::rng(), 20);
        let (calls, expired) = (self.0.clone(), ticket.clone());
        let _expiry = AbortOnDropHandle::new(tokio::spawn(async move {
            sleep(PARK_TIMEOUT).await;
            calls.lock().remove(&expired);
        }));
        self.0.lock().insert(ticket.clone(), Parked { in_flight, answer, _expiry });
        ticket
    }

    pub fn take(&self, ticket: &str) -> Option<(InFlight, AnswerSender)> {
        self.0.lock().remove(ticket).map(|parked| (parked.in_flight, parked.answer))
    }
}
