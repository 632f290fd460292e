//! Sends requests to an MCP server, and cancels those that are dropped. A legacy server may ask a
//! question in mid-call: that goes to its call, which is *parked* (kept open) until the answer.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
    time::Duration,
};

use parking_lot::Mutex;
use rand::distr::{Alphanumeric, SampleString};
use rmcp::{
    ClientHandler, ErrorData, RoleClient, ServiceError,
    model::{
        ClientConfig, ClientRequest, ElicitRequestParams, ElicitResult, ElicitationAction,
        Implementation, ProtocolVersion, RequestId,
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

use crate::{Elicitation, McpError, RemoteServer, Response, Resume, connection::Connection};

/// How long a question may still belong to a cancelled call, since a server can ignore that.
const LATE_QUESTION_WINDOW: Duration = Duration::from_secs(600);
/// How long a call is kept in flight while a person answers.
const PARK_TIMEOUT: Duration = Duration::from_secs(3600);

pub type AnswerSender = oneshot::Sender<ElicitResult>;
type Question = (ElicitRequestParams, AnswerSender);

/// Receives a server's own requests and notifications on one connection, and passes them on.
#[derive(Default)]
pub struct Router {
    pub tools_changed: Notify,
    calls: Mutex<Vec<Arc<Route>>>,
    /// The conversations whose calls were given up on, and when.
    abandoned: Mutex<HashMap<String, Instant>>,
}

/// Where the questions about one request go.
struct Route {
    conversation: String,
    /// The request's id, once it is sent.
    request: OnceLock<RequestId>,
    questions: mpsc::Sender<Question>,
}

impl Router {
    /// Finds the call that a question belongs to. Only streamable HTTP names the request. Elsewhere
    /// there must be just one that it can be.
    fn route(&self, origin: Option<&InboundStreamOrigin>) -> Option<mpsc::Sender<Question>> {
        let calls = self.calls.lock();
        let route = match (origin, &calls[..]) {
            (Some(InboundStreamOrigin::OutboundRequest(id)), _) => {
                calls.iter().find(|route| route.request.get() == Some(id))
            }
            (_, [only]) => {
                let is_other_candidate = |(of, at): (&String, &Instant)| {
                    *of != only.conversation && at.elapsed() < LATE_QUESTION_WINDOW
                };
                (!self.abandoned.lock().iter().any(is_other_candidate)).then_some(only)
            }
            _ => None,
        };
        route.map(|route| route.questions.clone())
    }
}

impl ClientHandler for Router {
    fn get_info(&self) -> ClientConfig {
        let capabilities = serde_json::from_value(json!({"elicitation": {"form": {}, "url": {}}}));
        let implementation = Implementation::new("teamhand", env!("CARGO_PKG_VERSION"));
        let mut info = ClientConfig::new(capabilities.unwrap_or_default(), implementation);
        info.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        info
    }

    async fn create_elicitation(
        &self,
        question: ElicitRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let (reply, replied) = oneshot::channel();
        let route = self.route(context.extensions.get());
        if route.is_none_or(|route| route.try_send((question, reply)).is_err()) {
            tracing::warn!("an MCP server's question was declined: it cannot be tied to one call");
            return Ok(ElicitResult::new(ElicitationAction::Decline));
        }
        let answer = context.ct.run_until_cancelled(replied).await.and_then(Result::ok);
        Ok(answer.unwrap_or_else(|| ElicitResult::new(ElicitationAction::Cancel)))
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.tools_changed.notify_one();
    }
}

/// A request that was sent. Dropping it before its result cancels it.
pub struct InFlight {
    connection: Arc<Connection>,
    route: Arc<Route>,
    handle: Option<RequestHandle<RoleClient>>,
    questions: mpsc::Receiver<Question>,
    cancellations: TaskTracker,
}

impl InFlight {
    /// Sends a request, and waits for its result or for a question.
    pub async fn send(
        server: &RemoteServer,
        connection: Arc<Connection>,
        conversation: &str,
        request: ClientRequest,
    ) -> Result<Response, McpError> {
        let (sender, questions) = mpsc::channel(4);
        let conversation = conversation.to_owned();
        let route = Arc::new(Route { conversation, request: OnceLock::new(), questions: sender });
        connection.router.calls.lock().push(route.clone());
        let cancellations = server.connector.cancellations.clone();
        let mut call = Self { connection, route, handle: None, questions, cancellations };

        let peer = &call.connection.peer;
        let sent = peer.send_cancellable_request(request, PeerRequestOptions::no_options()).await;
        let handle = sent.map_err(|_| McpError::Unavailable("the connection had closed".into()))?;
        call.route.request.get_or_init(|| handle.id.clone());
        call.handle = Some(handle);
        call.response(&server.parked).await
    }

    /// Waits for the result, or for a question. After a question the call is kept in `parked`.
    pub async fn response(mut self, parked: &ParkedCalls) -> Result<Response, McpError> {
        let Some(handle) = &mut self.handle else {
            return Err(McpError::OutcomeUnknown("the call is over".into()));
        };
        let result = tokio::select! {
            biased;
            result = &mut handle.rx => result.unwrap_or(Err(ServiceError::TransportClosed)),
            Some((question, answer)) = self.questions.recv() => {
                let resume = Resume::Parked(parked.insert(self, answer));
                let questions = vec![(String::new(), Elicitation::new(question))];
                return Ok(Response::InputRequired { resume, questions });
            }
        };
        self.handle = None;
        match result.map_err(|error| self.connection.classify(error)) {
            Err(McpError::Rejected(error)) => Ok(Response::rejected(error)),
            result => Ok(Response::from_result(result?, self.connection.token.as_deref())),
        }
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        let router = &self.connection.router;
        if let Some(handle) = self.handle.take() {
            let mut abandoned = router.abandoned.lock();
            abandoned.retain(|_, at| at.elapsed() < LATE_QUESTION_WINDOW);
            abandoned.insert(self.route.conversation.clone(), Instant::now());
            let connection = self.connection.clone();
            self.cancellations.spawn(async move {
                let _ = timeout(Duration::from_secs(5), handle.cancel(None)).await;
                drop(connection);
            });
        }
        router.calls.lock().retain(|route| !Arc::ptr_eq(route, &self.route));
    }
}

/// Legacy calls that stay in flight while a person answers, by ticket. Expiry cancels them.
#[derive(Default)]
pub struct ParkedCalls(Arc<Mutex<HashMap<String, Parked>>>);

struct Parked {
    in_flight: InFlight,
    answer: AnswerSender,
    _expiry: AbortOnDropHandle<()>,
}

impl ParkedCalls {
    /// Keeps a call, and returns its ticket.
    fn insert(&self, in_flight: InFlight, answer: AnswerSender) -> String {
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
