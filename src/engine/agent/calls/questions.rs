//! Posts a tool call's questions and sign-in links to the person, and records the answers in the
//! session's journal so that the call can go on.

use rust_i18n::t;
use teamhand_llm::{CallId, ToolCall};

use super::{decisions, results};
use crate::{
    domain::{Amendment, Asking, Completion, Event, Inquiry, OpenCall},
    engine::{approvals::Question, session::ActiveSession, tools::Gate},
};

/// The most sign-ins for one call: one to link the account, and one for a wider OAuth scope.
const MAX_SIGN_INS: u32 = 2;

/// Asks a tool's own question, unless this is a subagent that may not ask.
pub fn inquire(session: &mut ActiveSession<'_>, gate: &Gate, call: &CallId, inquiry: Inquiry) {
    if gate.caller.may_ask() {
        post_question(session, call, inquiry, Vec::new(), None);
    } else {
        session.journal.record(Event::Answered { call: call.clone(), inquiry, values: Vec::new() });
    }
}

/// Asks for the arguments that a call lacks.
pub fn complete(
    session: &mut ActiveSession<'_>,
    gate: &Gate,
    call: &ToolCall,
    completion: Completion,
) {
    match completion.inquiry(&call.name) {
        Ok(inquiry) => post_question(session, &call.id, inquiry, Vec::new(), Some(completion)),
        Err(_) => results::decline(
            &mut session.journal,
            gate,
            call,
            &format!("The call lacks {}.", completion.names()),
        ),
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
    inquiry.by_dm.drain(..).for_each(|notice| session.journal.post_by_dm(notice));
    let one_by_one = !inquiry.fields.is_empty() && !session.presenter.capabilities.forms;
    let question = Question::Inquiry {
        inquiry: Inquiry { memo: None, ..inquiry.clone() },
        field: one_by_one.then_some(given.len()),
    };
    let approval = session.journal.ask_owner(question);
    let asking = Asking { inquiry, given, one_by_one, completion };
    session.journal.record(Event::Inquired { call: call.clone(), approval, asking });
}

/// Asks for the next field, or lets the call go on with its answer.
pub fn answered(
    session: &mut ActiveSession<'_>,
    gate: &Gate,
    OpenCall { call, asking, .. }: OpenCall,
    values: Vec<String>,
) {
    let Some(Asking { inquiry, mut given, one_by_one, completion }) = asking else { return };
    given.extend(values);
    if one_by_one && given.len() < inquiry.fields.len() {
        return post_question(session, &call.id, inquiry, given, completion);
    }
    let Some(mut completion) = completion else {
        return session.journal.record(Event::Answered { call: call.id, inquiry, values: given });
    };
    match completion.fill(&given, &call.arguments) {
        Some(arguments) => decisions::amend(
            &mut session.journal,
            &call,
            arguments.to_string(),
            Amendment::Completed,
        ),
        None => complete(session, gate, &call, completion),
    }
}

/// Records an empty answer, so that a call which its server has begun can go on.
pub fn unanswered(session: &mut ActiveSession<'_>, open: OpenCall) {
    let Some(Asking { inquiry, .. }) = open.asking else { return };
    session.journal.record(Event::Answered { call: open.call.id, inquiry, values: Vec::new() });
}

/// Sends the sign-in link by DM. The room sees only a card. The call is made again when the sign-in
/// ends, on any replica.
pub fn ask_to_sign_in(
    session: &mut ActiveSession<'_>,
    gate: &Gate,
    call: &CallId,
    server: String,
    link: &str,
) {
    if session
        .state()
        .calls
        .iter()
        .any(|open| open.call.id == *call && open.sign_ins >= MAX_SIGN_INS)
    {
        return results::refuse(
            &mut session.journal,
            gate,
            call,
            "The server still refuses the person's account. The call did not run.",
        );
    }
    session.journal.post_by_dm(t!("mcp.sign_in_dm", server = server, link = link).into());
    let approval = session.journal.ask_owner(Question::SignIn { server });
    session.journal.record(Event::Asked { call: call.clone(), approval, outcome_unknown: false });
}

/// Takes a typed message as the next field's value, where fields are asked one after another.
/// Returns whether it did.
pub fn takes_as_field(session: &mut ActiveSession<'_>, gate: &Gate, text: &str) -> bool {
    let by_field = |open: &&OpenCall| open.asking.as_ref().is_some_and(|asking| asking.one_by_one);
    let Some(open) = session.state().own_calls().iter().find(by_field).cloned() else {
        return false;
    };
    let value = open.asking.as_ref().and_then(|it| it.inquiry.value_in(it.given.len(), text));
    let Some(value) = value else { return false };
    open.waits_for().into_iter().for_each(|approval| session.journal.withdraw(approval.clone()));
    answered(session, gate, open, vec![value]);
    true
}

/// Closes open questions when the person types a message instead. The model judges whether it is
/// the answer, and can ask again if not.
pub fn close_questions(session: &mut ActiveSession<'_>, gate: &Gate) {
    for open in session.state().own_calls().into_iter().filter(|open| open.asking.is_some()) {
        open.waits_for()
            .into_iter()
            .for_each(|approval| session.journal.withdraw(approval.clone()));
        if open.memo().is_some() {
            unanswered(session, open);
            continue;
        }
        if let Some(Asking { completion: Some(completion), inquiry, given, .. }) = &open.asking {
            let so_far = completion.so_far(inquiry, given);
            let note = format!(
                "The call lacks {}. The person was asked{so_far} and wrote the next message instead of using \
                 the card. Make the call again with whatever that supplies.",
                completion.names()
            );
            results::decline(&mut session.journal, gate, &open.call, &note);
            continue;
        }
        let note = "The person did not use the card, and wrote the next message instead. It may or may not answer the question.";
        results::confirm(&mut session.journal, gate, &open.call.id, note);
    }
}
