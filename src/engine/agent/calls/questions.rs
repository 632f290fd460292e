//! Posts a tool call's questions and sign-in links to the person, and records the answers in the
//! session's journal so that the call can go on.

use rust_i18n::t;
use teamhand_llm::{CallId, ToolCall};
use teamhand_protocol::Destination;

use super::{decisions, results};
use crate::{
    domain::{Amendment, Completion, Event, Inquiry, OpenCall, OpenInquiry, Session},
    engine::{approvals::Question, session::ActiveSession},
    store::Outgoing,
};

/// The most sign-ins for one call: one to link the account, and one for a wider OAuth scope.
const MAX_SIGN_INS: u32 = 2;

/// Asks a tool's own question, unless this is a subagent that may not ask.
pub fn inquire(session: &mut ActiveSession<'_>, call: &CallId, inquiry: Inquiry) {
    if session.gate.caller.may_ask() {
        post_question(session, call, inquiry, Vec::new(), None);
    } else {
        session.journal.record(Event::Answered { call: call.clone(), inquiry, values: Vec::new() });
    }
}

/// Asks for the arguments that a call lacks.
pub fn complete(session: &mut ActiveSession<'_>, call: &ToolCall, completion: Completion) {
    match completion.inquiry(&session.gate.title_of(&call.name)) {
        Ok(inquiry) => post_question(session, &call.id, inquiry, Vec::new(), Some(completion)),
        Err(_) => {
            results::decline(session, call, &format!("The call lacks {}.", completion.names()))
        }
    }
}

/// Posts a question. `given` holds the fields so far, where they are asked one after another.
fn post_question(
    session: &mut ActiveSession<'_>,
    call: &CallId,
    mut inquiry: Inquiry,
    given: Vec<String>,
    completion: Option<Completion>,
) {
    inquiry.by_dm.drain(..).for_each(|notice| post_by_dm(session, notice));
    let one_by_one = !inquiry.fields.is_empty() && !session.presenter.capabilities.forms;
    let field = one_by_one.then_some(given.len());
    let shown = Inquiry { tool_state: None, ..inquiry.clone() };
    let approval = session.journal.ask_owner(Question::Inquiry { inquiry: shown, field });
    let asking = OpenInquiry { inquiry, given, one_by_one, completion };
    session.journal.record(Event::Inquired { call: call.clone(), approval, asking });
}

/// Sends a notice that nobody but the session's owner may read.
fn post_by_dm(session: &mut ActiveSession<'_>, markdown: String) {
    let Session { owner, place, .. } = session.journal.session();
    let notice = Outgoing::secret(Destination::private(owner, place), markdown);
    session.journal.pending.outbox.push(notice);
}

/// Asks for the next field, or lets the call go on with its answer.
pub fn answered(session: &mut ActiveSession<'_>, open: OpenCall, values: Vec<String>) {
    let OpenCall { call, asking, .. } = open;
    let Some(OpenInquiry { inquiry, mut given, one_by_one, completion }) = asking else { return };
    given.extend(values);
    if one_by_one && given.len() < inquiry.fields.len() {
        return post_question(session, &call.id, inquiry, given, completion);
    }
    let Some(mut completion) = completion else {
        return session.journal.record(Event::Answered { call: call.id, inquiry, values: given });
    };
    let Some(arguments) = completion.fill(&given, &call.arguments) else {
        return complete(session, &call, completion);
    };
    decisions::amend(&mut session.journal, &call, arguments.to_string(), Amendment::Completed);
}

/// Records an empty answer, so that a call which its server has begun can go on.
pub fn unanswered(session: &mut ActiveSession<'_>, open: OpenCall) {
    let Some(OpenInquiry { inquiry, .. }) = open.asking else { return };
    session.journal.record(Event::Answered { call: open.call.id, inquiry, values: Vec::new() });
}

/// Sends the sign-in link by DM. The room sees only a card. The call is made again when the sign-in
/// ends, on any replica.
pub fn ask_to_sign_in(session: &mut ActiveSession<'_>, call: &CallId, server: String, link: &str) {
    let calls = &session.state().calls;
    if calls.iter().any(|open| open.call.id == *call && open.sign_ins >= MAX_SIGN_INS) {
        let why = "The server still refuses the person's account. The call did not run.";
        return results::refuse(session, call, why);
    }
    post_by_dm(session, t!("mcp.sign_in_dm", server = server, link = link).into());
    let approval = session.journal.ask_owner(Question::SignIn { server });
    session.journal.record(Event::Asked { call: call.clone(), approval, outcome_unknown: false });
}

/// Takes a typed message as the value of the field being asked for, and returns whether it did.
pub fn takes_as_field(session: &mut ActiveSession<'_>, text: &str) -> bool {
    let by_field = |open: &OpenCall| open.asking.as_ref().is_some_and(|asking| asking.one_by_one);
    let Some(open) = session.state().own_calls().into_iter().find(by_field) else { return false };
    let value = open.asking.as_ref().and_then(|it| it.inquiry.value_in(it.given.len(), text));
    let Some(value) = value else { return false };
    open.waits_for().into_iter().for_each(|id| session.journal.withdraw(id.clone()));
    answered(session, open, vec![value]);
    true
}

/// Closes open questions when the person types a message instead. The model judges whether it is
/// the answer, and can ask again if not.
pub fn close_questions(session: &mut ActiveSession<'_>) {
    for open in session.state().own_calls() {
        let Some(OpenInquiry { completion, inquiry, given, .. }) = &open.asking else { continue };
        open.waits_for().into_iter().for_each(|id| session.journal.withdraw(id.clone()));
        if open.tool_state().is_some() {
            unanswered(session, open);
        } else if let Some(completion) = completion {
            let (names, so_far) = (completion.names(), completion.so_far(inquiry, given));
            let note = format!(
                "The call lacks {names}. The person was asked{so_far} and wrote the next message instead of using \
                 the card. Make the call again with whatever that supplies."
            );
            results::decline(session, &open.call, &note);
        } else {
            let note = "The person did not use the card, and wrote the next message instead. It may or may not answer the question.";
            results::confirm(session, &open.call.id, note);
        }
    }
}
