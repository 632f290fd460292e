//! Sends one round of a call to an MCP server: the request, or the answers to its questions. A
//! *legacy* server keeps the call open while it asks, and a *modern* one is sent it again.

use std::collections::BTreeMap;

use rmcp::{
    ErrorData,
    model::{
        CallToolRequest, CallToolRequestParams, ClientRequest, ElicitRequestParams, ElicitResult,
        ElicitationAction, InputRequest, ListResourceTemplatesRequest, ListResourcesRequest,
        PaginatedRequestParams, ReadResourceRequest, ReadResourceRequestParams, ServerResult,
    },
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{Auth, Client, McpError, Output, in_flight::InFlight};

/// The error code with which a legacy server says "open this link, then call again".
const URL_ELICITATION_REQUIRED: i32 = -32042;

/// The answers to a server's questions, each an elicitation result under its question's key.
pub type Answers = BTreeMap<String, Value>;

/// What is asked of a server. Callers store it while a person answers, so its serde form is fixed.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    #[serde(rename = "call")]
    CallTool { name: String, arguments: Map<String, Value> },
    #[serde(rename = "read")]
    ReadResource { uri: String },
    #[serde(rename = "resources")]
    ListResources { cursor: Option<String> },
    #[serde(rename = "templates")]
    ListTemplates { cursor: Option<String> },
}

/// How a call goes on once its questions are answered. Its serde form is fixed too.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resume {
    /// The request is sent as it was at first, without answers.
    #[default]
    #[serde(rename = "afresh")]
    FromStart,
    /// Modern: the request is sent with the answers and this state.
    Resend(Option<String>),
    /// Legacy: the answer goes to the call that this process keeps in flight under this ticket.
    Parked(String),
}

/// A server's question for the person.
pub enum Elicitation {
    /// Asks them to fill in a form, which a JSON Schema describes.
    Form { message: String, schema: Value },
    /// Asks them to open a link.
    Url { message: String, url: String },
    /// A kind of question that we do not know.
    Unsupported,
}

/// How a server answered one round.
pub enum Response {
    /// The call has ended, perhaps with an error for the model to read.
    Done(Output),
    /// The server needs answers, under these keys. With no question, it wants to be asked again.
    InputRequired { resume: Resume, questions: Vec<(String, Elicitation)> },
    /// The call failed with this message, and can be made again once these links were opened.
    VisitRequired { message: String, links: Vec<Elicitation> },
    /// The server needs sampling or roots, which this client does not offer.
    UnsupportedInput,
    /// The result is of a kind that does not answer the request.
    Unusable,
}

pub struct Call<'a> {
    pub request: &'a Request,
    /// Names the caller's conversation, so that a question never goes to another one.
    pub conversation: &'a str,
    /// Whether sending the request twice does no harm.
    pub repeatable: bool,
    pub resume: Resume,
    pub answers: Answers,
}

impl Call<'_> {
    /// Sends the round, and waits for the response. Dropping the future cancels the call.
    pub async fn send(self, client: &Client, auth: &impl Auth) -> Result<Response, McpError> {
        let Self { request, conversation, repeatable, resume, mut answers } = self;
        let server = &client.server;
        let request = &match resume {
            Resume::FromStart => request.clone().into_wire(None, Answers::new()),
            Resume::Resend(state) => request.clone().into_wire(state, answers),
            Resume::Parked(ticket) => {
                let Some((in_flight, sender)) = server.parked.take(&ticket) else {
                    let cause = "the call was lost while it waited for the answer";
                    return Err(McpError::OutcomeUnknown(cause.into()));
                };
                let answer = answers.pop_first().and_then(|it| serde_json::from_value(it.1).ok());
                let _ = sender.send(answer.unwrap_or(ElicitResult::new(ElicitationAction::Cancel)));
                return in_flight.response(&server.parked).await;
            }
        };
        let sending = client.with_connection(auth, repeatable, |connection| async move {
            connection.prepare_for_call().await?;
            InFlight::send(server, connection, conversation, request.clone()).await
        });
        sending.await
    }
}

impl Request {
    fn into_wire(self, state: Option<String>, answers: Answers) -> ClientRequest {
        let answers = Some(answers).filter(|answers| !answers.is_empty());
        let page = |cursor| PaginatedRequestParams::default().with_cursor(cursor);
        match self {
            Self::CallTool { name, arguments } => {
                let mut params = CallToolRequestParams::new(name).with_arguments(arguments);
                (params.request_state, params.input_responses) = (state, answers);
                CallToolRequest::new(params).into()
            }
            Self::ReadResource { uri } => {
                let mut params = ReadResourceRequestParams::new(uri);
                (params.request_state, params.input_responses) = (state, answers);
                ReadResourceRequest::new(params).into()
            }
            Self::ListResources { cursor } => ListResourcesRequest::with_param(page(cursor)).into(),
            Self::ListTemplates { cursor } => {
                ListResourceTemplatesRequest::with_param(page(cursor)).into()
            }
        }
    }
}

impl Elicitation {
    pub(crate) fn new(params: ElicitRequestParams) -> Self {
        match params {
            ElicitRequestParams::FormElicitationParams { message, requested_schema, .. } => {
                Self::Form { message, schema: json!(requested_schema) }
            }
            ElicitRequestParams::UrlElicitationParams { message, url, .. } => {
                Self::Url { message, url }
            }
            _ => Self::Unsupported,
        }
    }
}

impl Response {
    /// The response to a result, from which `token` is removed.
    pub(crate) fn from_result(result: ServerResult, token: Option<&str>) -> Self {
        let ServerResult::InputRequiredResult(required) = result else {
            return Output::from_result(result, token).map_or(Self::Unusable, Self::Done);
        };
        let requests = required.input_requests.into_iter().flatten();
        let questions = requests.map(|(key, request)| match request {
            InputRequest::Elicitation(request) => Some((key, Elicitation::new(request.params))),
            _ => None,
        });
        let Some(questions) = questions.collect() else { return Self::UnsupportedInput };
        Self::InputRequired { resume: Resume::Resend(required.request_state), questions }
    }

    pub(crate) fn rejected(error: ErrorData) -> Self {
        let message = error.message.into_owned();
        if error.code.0 != URL_ELICITATION_REQUIRED {
            return Self::Done(Output::error(message));
        }
        let links: Option<Vec<_>> = (error.data)
            .and_then(|mut data| serde_json::from_value(data.get_mut("elicitations")?.take()).ok());
        let links = links.into_iter().flatten().map(Elicitation::new).collect();
        Self::VisitRequired { message, links }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_requests_and_resumptions_keep_their_form() {
        let call = Request::CallTool { name: "order".into(), arguments: Map::new() };
        let cases = [
            (json!(call), json!({"call": {"name": "order", "arguments": {}}})),
            (json!(Request::ReadResource { uri: "a:b".into() }), json!({"read": {"uri": "a:b"}})),
            (
                json!(Request::ListResources { cursor: None }),
                json!({"resources": {"cursor": null}}),
            ),
            (
                json!(Request::ListTemplates { cursor: None }),
                json!({"templates": {"cursor": null}}),
            ),
            (json!(Resume::FromStart), json!("afresh")),
            (json!(Resume::Resend(Some("s".into()))), json!({"resend": "s"})),
            (json!(Resume::Parked("t".into())), json!({"parked": "t"})),
        ];
        for (actual, expected) in cases {
            assert_eq!(actual, expected);
        }
    }
}
