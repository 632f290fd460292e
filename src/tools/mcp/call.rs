//! Carries one call through to its result, across the questions and sign-ins on its way.

use std::{sync::Arc, time::Duration};

use rmcp::model::{
    CallToolRequest, CallToolRequestParams, ClientRequest, ElicitResult, ElicitationAction,
    InputRequest, InputRequiredResult, InputResponses, ListResourceTemplatesRequest,
    ListResourcesRequest, PaginatedRequestParams, ReadResourceRequest, ReadResourceRequestParams,
    ServerResult,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use teamhand_protocol::PersonId;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{
    connection::Trouble,
    dialogue::{Dialogue, Sequel},
    flight::{Flight, Reply, Turn},
    line::Line,
    result,
    server::Server,
};
use crate::{
    session::random_code,
    tools::{Context, Output, ToolError},
};

const MOST_ROUNDS: u32 = 10;
const LONGEST_PARKED: Duration = Duration::from_secs(3600);
const TIME_TO_WIND_UP: Duration = Duration::from_secs(10);
/// The legacy way to say "open this link, then call again".
const VISIT_FIRST: i32 = -32042;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Call { name: String, arguments: Map<String, Value> },
    Read { uri: String },
    Resources { cursor: Option<String> },
    Templates { cursor: Option<String> },
}

impl Request {
    fn for_wire(self, state: Option<String>, responses: InputResponses) -> ClientRequest {
        let responses = Some(responses).filter(|responses| !responses.is_empty());
        let page = |cursor| PaginatedRequestParams::default().with_cursor(cursor);
        match self {
            Self::Call { name, arguments } => {
                let mut params = CallToolRequestParams::new(name).with_arguments(arguments);
                (params.request_state, params.input_responses) = (state, responses);
                CallToolRequest::new(params).into()
            }
            Self::Read { uri } => {
                let mut params = ReadResourceRequestParams::new(uri);
                (params.request_state, params.input_responses) = (state, responses);
                ReadResourceRequest::new(params).into()
            }
            Self::Resources { cursor } => ListResourcesRequest::with_param(page(cursor)).into(),
            Self::Templates { cursor } => {
                ListResourceTemplatesRequest::with_param(page(cursor)).into()
            }
        }
    }
}

/// A legacy call whose server waits for a person's answer.
pub struct Parked {
    flight: Flight,
    reply: Reply,
    _expiry: AbortOnDropHandle<()>,
}

pub async fn run(
    server: &Arc<Server>,
    fresh: Dialogue,
    context: &Context<'_>,
) -> Result<Output, ToolError> {
    let person = &context.gate.asker.person;
    let resumed = context.answers.last().and_then(|(inquiry, values)| {
        let mut dialogue = Dialogue::from_memo(inquiry.memo.as_ref()?)?;
        dialogue.take_answer(values);
        Some(dialogue)
    });
    // The gate has judged the call as it is now, which an earlier round may not match.
    let (personal, repeatable) = (fresh.personal, fresh.repeatable);
    let mut dialogue =
        resumed.map_or(fresh, |resumed| Dialogue { personal, repeatable, ..resumed });
    let line = line_for(server, person, &dialogue);
    loop {
        if let Some(inquiry) = dialogue.next_inquiry()? {
            return Err(ToolError::Asks(inquiry.into()));
        }
        dialogue.rounds += 1;
        if dialogue.rounds > MOST_ROUNDS {
            dialogue.ticket().map(|ticket| server.parked.lock().remove(ticket));
            return Err(ToolError::CutOff("The server kept asking for more.".into()));
        }
        match advance(server, &line, &mut dialogue).await {
            Ok((flight, Turn::Answered(result))) => match *result {
                ServerResult::InputRequiredResult(wanted) => {
                    take_requests(&mut dialogue, wanted).await?
                }
                result => return result::output(result, flight.connection.token.as_deref()),
            },
            Ok((flight, Turn::Asks(question, reply))) => {
                dialogue.begin_round(
                    Sequel::Parked(park(server, flight, reply)),
                    [(String::new(), *question)],
                );
            }
            Err(Trouble::Declined(error)) if error.code.0 == VISIT_FIRST && !dialogue.cancelled => {
                let visits = error.data.and_then(|mut data| {
                    serde_json::from_value(data.get_mut("elicitations")?.take()).ok()
                });
                let visits: Vec<_> = visits
                    .filter(|visits: &Vec<_>| !visits.is_empty())
                    .ok_or_else(|| ToolError::ForModel(server.tidy(&error.message)))?;
                dialogue.begin_round(
                    Sequel::Afresh,
                    visits.into_iter().map(|visit| (String::new(), visit)),
                );
            }
            Err(Trouble::Declined(error)) => {
                return Ok(result::failure(error.message.into_owned()));
            }
            Err(trouble) => return Err(failure(server, person, personal, trouble).await),
        }
    }
}

fn line_for(server: &Arc<Server>, person: &PersonId, dialogue: &Dialogue) -> Arc<Line> {
    if dialogue.personal { server.line_of(person, None) } else { server.shared.clone() }
}

/// Gives the server the request or the answers, and waits for what it says next.
async fn advance(
    server: &Server,
    line: &Line,
    dialogue: &mut Dialogue,
) -> Result<(Flight, Turn), Trouble> {
    let mut responses = std::mem::take(&mut dialogue.responses);
    let state = match std::mem::replace(&mut dialogue.sequel, Sequel::Afresh) {
        Sequel::Parked(ticket) => {
            let parked = server.parked.lock().remove(&ticket);
            let Parked { mut flight, reply, .. } = parked.ok_or_else(|| {
                Trouble::Lost("the call was lost while it waited for the answer".into())
            })?;
            let answer =
                responses.pop_first().and_then(|(_, answer)| serde_json::from_value(answer).ok());
            let _ =
                reply.send(answer.unwrap_or_else(|| ElicitResult::new(ElicitationAction::Cancel)));
            return flight.next().await.map(|turn| (flight, turn));
        }
        Sequel::Resend(state) => state,
        Sequel::Afresh if dialogue.cancelled => {
            return Err(Trouble::Declined(rmcp::ErrorData::invalid_request(
                "The person did not open the server's link.",
                None,
            )));
        }
        Sequel::Afresh => {
            responses.clear();
            None
        }
    };
    let (request, conversation) =
        (&dialogue.request.clone().for_wire(state, responses), &dialogue.conversation);
    let sending = line.attempt(server, dialogue.repeatable, |connection| async move {
        connection.prepare().await?;
        let mut flight = Flight::launch(
            connection,
            conversation,
            request.clone(),
            server.common.farewells.clone(),
        )
        .await?;
        flight.next().await.map(|turn| (flight, turn))
    });
    sending.await
}

async fn take_requests(
    dialogue: &mut Dialogue,
    wanted: InputRequiredResult,
) -> Result<(), ToolError> {
    let questions =
        wanted.input_requests.into_iter().flatten().map(|(key, request)| match request {
            InputRequest::Elicitation(request) => Ok((key, request.params)),
            _ => Err(ToolError::ForModel(
                "The server needs sampling or roots, which Teamhand does not offer.".into(),
            )),
        });
    let questions = questions.collect::<Result<Vec<_>, _>>()?;
    if questions.is_empty() {
        // It only wants to be asked again, perhaps because it is busy.
        sleep(Duration::from_millis(100) * dialogue.rounds).await;
    }
    dialogue.begin_round(Sequel::Resend(wanted.request_state), questions);
    Ok(())
}

fn park(server: &Arc<Server>, flight: Flight, reply: Reply) -> String {
    let ticket = random_code(20);
    let (holder, held) = (server.clone(), ticket.clone());
    let expiry = tokio::spawn(async move {
        sleep(LONGEST_PARKED).await;
        holder.parked.lock().remove(&held);
    });
    server
        .parked
        .lock()
        .insert(ticket.clone(), Parked { flight, reply, _expiry: AbortOnDropHandle::new(expiry) });
    ticket
}

/// Answers `cancel` for a person who has stopped the run. Nobody reads the result.
pub async fn dismiss(server: Arc<Server>, person: PersonId, mut dialogue: Dialogue) {
    dialogue.take_answer(&[]);
    let line = line_for(&server, &person, &dialogue);
    let _ = timeout(TIME_TO_WIND_UP, advance(&server, &line, &mut dialogue)).await;
}

/// `personal` says whether the request carried the person's token, if they have one.
pub async fn failure(
    server: &Server,
    person: &PersonId,
    personal: bool,
    trouble: Trouble,
) -> ToolError {
    let (name, cause) = (&server.name, server.tidy(&trouble.to_string()));
    match (trouble, server.site().zip(server.common.accounts.as_ref())) {
        (Trouble::Unauthorized(challenge), Some((site, accounts))) => {
            // The gate has not yet seen this tool as a personal one, so nobody was asked to consent.
            if !personal
                && accounts.linked(person).await.iter().any(|(url, _)| url == site.url.as_str())
            {
                return ToolError::ForModel(format!(
                    "The call did not run: {name} now uses the person's own account. Make it again."
                ));
            }
            match accounts.invite(person, name, site, challenge).await {
                Ok(link) => ToolError::NeedsSignIn { server: name.clone(), link },
                Err(cause) => {
                    tracing::error!("{}", server.cannot_sign_in(&cause));
                    // One stray 401 must not leave everybody before a sign-in that does not exist.
                    server.share_again();
                    ToolError::ForModel(format!(
                        "The call did not run: {name} wants a sign-in, which does not work. The operator's log says why."
                    ))
                }
            }
        }
        (Trouble::Lost(_) | Trouble::SessionEnded, _) => {
            ToolError::CutOff(format!("The server gave no result: {cause}."))
        }
        (trouble, _) => {
            tracing::warn!("{}", server.explain(&trouble));
            ToolError::ForModel(format!(
                "The server {name} is down or refuses, so the call did not run: {cause}."
            ))
        }
    }
}
