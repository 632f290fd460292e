//! Sends one tool call to an MCP server, and resumes it after each of the server's questions. If
//! the server asks for authorisation, it begins a sign-in for the person.

use std::{sync::Arc, time::Duration};

use teamhand_llm::Image;
use teamhand_mcp::{Call, McpError, Response, Resume};
use teamhand_protocol::PersonId;
use tokio::time::{sleep, timeout};

use super::{call_state::CallState, server::Server, tool_client::ToolClient};
use crate::engine::tools::{HandlerResult, ToolContext, ToolError, ToolOutput};

const MAX_ROUNDS: u32 = 10;
const DISMISS_TIMEOUT: Duration = Duration::from_secs(10);

/// Runs the call `fresh`, or resumes it if the person has answered a question about it. The next
/// question is returned as an error.
pub async fn run(
    server: &Arc<Server>,
    fresh: CallState,
    context: &ToolContext<'_>,
) -> HandlerResult {
    let person = &context.gate.caller.person;
    let resumed = context.answers.last().and_then(|(inquiry, values)| {
        let mut state = CallState::from_tool_state(inquiry.tool_state.as_ref()?)?;
        state.take_answer(values);
        Some(state)
    });
    // The policy was checked for the call as it is now, which an earlier round may not match.
    let (personal, repeatable) = (fresh.personal, fresh.repeatable);
    let mut state = resumed.map_or(fresh, |resumed| CallState { personal, repeatable, ..resumed });
    let client = client_for(server, person, &state);
    loop {
        if let Some(inquiry) = state.next_inquiry()? {
            return Err(ToolError::Asks(inquiry.into()));
        }
        state.rounds += 1;
        if state.rounds > MAX_ROUNDS {
            server.remote.abandon(&state.resume);
            return Err(ToolError::CutOff("The server kept asking for more.".into()));
        }
        match send_round(server, &client, &mut state).await {
            Ok(Response::Done(output)) => return Ok(tool_output(output)),
            Ok(Response::InputRequired { resume, questions }) => {
                if questions.is_empty() {
                    // The server only wants to be asked again, perhaps because it is busy.
                    sleep(Duration::from_millis(100) * state.rounds).await;
                }
                state.begin_round(resume, questions);
            }
            Ok(Response::VisitRequired { message, .. }) if state.cancelled => {
                return Ok(tool_output(teamhand_mcp::Output::error(message)));
            }
            Ok(Response::VisitRequired { message, links }) if links.is_empty() => {
                return Err(ToolError::ForModel(server.sanitize(&message)));
            }
            Ok(Response::VisitRequired { links, .. }) => {
                let questions = links.into_iter().map(|link| (String::new(), link));
                state.begin_round(Resume::FromStart, questions);
            }
            Ok(Response::UnsupportedInput) => {
                let why = "The server needs sampling or roots, which Teamhand does not offer.";
                return Err(why.into());
            }
            Ok(Response::Unusable) => {
                return Err(ToolError::CutOff("The server gave no usable answer.".into()));
            }
            Err(error) => return Err(tool_error(server, person, personal, error).await),
        }
    }
}

/// Answers `cancel` for a person who has stopped the run. Nobody reads the result.
pub async fn dismiss(server: Arc<Server>, person: PersonId, mut state: CallState) {
    state.take_answer(&[]);
    let client = client_for(&server, &person, &state);
    let response = timeout(DISMISS_TIMEOUT, send_round(&server, &client, &mut state)).await;
    if let Ok(Ok(Response::InputRequired { resume, .. })) = response {
        server.remote.abandon(&resume);
    }
}

fn client_for(server: &Arc<Server>, person: &PersonId, state: &CallState) -> Arc<ToolClient> {
    if state.personal { server.personal_client(person, None) } else { server.shared.clone() }
}

/// Sends the request, or the answers that have been collected, and waits for the response.
async fn send_round(
    server: &Server,
    client: &ToolClient,
    state: &mut CallState,
) -> Result<Response, McpError> {
    if state.cancelled && matches!(state.resume, Resume::FromStart) {
        let why = "The person did not open the server's link.";
        return Ok(Response::Done(teamhand_mcp::Output::error(why.into())));
    }
    let call = Call {
        request: &state.request,
        conversation: &state.conversation,
        repeatable: state.repeatable,
        resume: std::mem::take(&mut state.resume),
        answers: std::mem::take(&mut state.responses),
    };
    client.call(server, call).await
}

fn tool_output(output: teamhand_mcp::Output) -> ToolOutput {
    let images = output.images.into_iter();
    let images = images.map(|it| Image { media_type: it.media_type, base64: it.base64 }).collect();
    ToolOutput { images, is_error: output.is_error, ..ToolOutput::text(output.text) }
}

/// Turns a failure into a tool's error, which may be a request to sign in.
/// `personal` says whether the request carried the person's token, if they have one.
pub async fn tool_error(
    server: &Server,
    person: &PersonId,
    personal: bool,
    error: McpError,
) -> ToolError {
    let (name, cause) = (&server.name, server.sanitize(&error.to_string()));
    match (error, server.remote.http().zip(server.context.accounts.as_ref())) {
        (McpError::Unauthorized(challenge), Some((site, accounts))) => {
            // The model must call again, since nobody consented to using the person's account.
            let is_this_server = |(url, _): &(String, _)| url == site.url.as_str();
            if !personal && accounts.linked(person).await.iter().any(is_this_server) {
                return ToolError::ForModel(format!(
                    "The call did not run: {name} now uses the person's own account. Make it again."
                ));
            }
            match accounts.begin_sign_in(person, name, site, challenge).await {
                Ok(link) => ToolError::NeedsSignIn { server: name.clone(), link },
                Err(cause) => {
                    tracing::error!("{}", server.explain_sign_in_failure(&cause));
                    // One stray 401 must not send everybody to a sign-in that does not exist.
                    server.resume_sharing();
                    ToolError::ForModel(format!(
                        "The call did not run: {name} wants a sign-in, which does not work. The operator's log says why."
                    ))
                }
            }
        }
        (McpError::OutcomeUnknown(_) | McpError::SessionEnded, _) => {
            ToolError::CutOff(format!("The server gave no result: {cause}."))
        }
        (error, _) => {
            tracing::warn!("{}", server.explain(&error));
            ToolError::ForModel(format!(
                "The server {name} is down or refuses, so the call did not run: {cause}."
            ))
        }
    }
}
