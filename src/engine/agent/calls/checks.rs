//! Checks a tool call for a changed MCP server, a duplicate and exceeded rate limits. It counts
//! calls in the store, and records a failed check as the call's result in the session's journal.

use teamhand_llm::ToolCall;

use super::{Batch, asking::WantedApproval, results};
use crate::{
    domain::{CallStage, Event, OpenCall, signature},
    engine::{
        approvals,
        session::ActiveSession,
        tools::{self, RatedRule},
    },
};

/// Whether the call is about to begin, and not to go on after a question, a sign-in or a crash.
pub fn is_fresh(open: &OpenCall) -> bool {
    open.stage == CallStage::Ready && open.answers.is_empty() && open.sign_ins == 0
}

/// Records which MCP server the call goes to, and returns whether it went to another before. An
/// interrupted call keeps its server until somebody decides, so Run again refers to that server.
pub fn route(session: &mut ActiveSession<'_>, open: &mut OpenCall) -> bool {
    let Some(server) = session.gate.server_of(&open.call).map(str::to_owned) else { return false };
    let was_routed = open.server.is_some();
    let is_cut_off = open.stage == CallStage::Started { repeatable: false };
    if open.is_parked() || (was_routed && is_cut_off) || open.server.as_ref() == Some(&server) {
        return false;
    }
    session.journal.record(Event::Routed { call: open.call.id.clone(), server });
    if let Some(routed) = session.state().calls.iter().find(|it| it.call.id == open.call.id) {
        open.clone_from(routed);
    }
    was_routed
}

/// Whether approval is about to be asked for the same call. The next step then joins the two.
pub fn repeats_wanted(open: &OpenCall, wanted: &[WantedApproval]) -> bool {
    let is_same = |it: &WantedApproval| {
        it.open.call.name == open.call.name && signature(&it.open.call) == signature(&open.call)
    };
    open.granted_by.is_empty() && wanted.iter().any(is_same)
}

/// Ends a call that would do the same as one that already waits, here or in a subagent.
pub async fn joins_duplicate(
    session: &mut ActiveSession<'_>,
    OpenCall { call, granted_by, .. }: &OpenCall,
) -> anyhow::Result<bool> {
    // A call that somebody has approved is never treated as a duplicate.
    if !granted_by.is_empty() {
        return Ok(false);
    }
    let note = match session.state().duplicate_of(call).map(|open| &open.stage) {
        Some(CallStage::Waiting(request)) => format!(
            "The same call already waits for a person, as request {request}. You will be told its outcome."
        ),
        Some(CallStage::Delegated(_)) => {
            "Subagents are already at work on the same tasks. You will get their reports.".into()
        }
        Some(_) => "The same call is already under way. You will be told its outcome.".into(),
        None if !session.gate.reaches_outside(call) => return Ok(false),
        None => {
            let (store, own) = (session.journal.store(), session.journal.session());
            let request = approvals::duplicate_in_tree(store, own, &signature(call)).await?;
            let Some(request) = request else { return Ok(false) };
            format!(
                "Another agent of this conversation made the same call, and it waits for a person as \
                 request {request}. It was not made again."
            )
        }
    };
    results::confirm(session, &call.id, &note);
    Ok(true)
}

/// Denies a call that is over a rule's rate limit, before anybody is asked to approve it.
pub async fn is_over_rate(
    session: &mut ActiveSession<'_>,
    call: &ToolCall,
) -> anyhow::Result<bool> {
    let (journal, rules) = (&session.journal, session.gate.rates(call));
    let exhausted = tools::exhausted_rate(journal.store(), journal.session(), &rules).await?;
    Ok(exhausted.map(|rule| deny_over_rate(session, call, rule)).is_some())
}

/// Returns the calls within the rate limits, and denies the rest. Each is checked and counted in
/// one transaction, since the person's other runs may be about to start such a call too.
pub async fn count_calls(session: &mut ActiveSession<'_>, batch: Batch) -> anyhow::Result<Batch> {
    let mut counted = Batch::new();
    for (open, permit) in batch {
        let rules = if is_fresh(&open) { session.gate.rates(&open.call) } else { Vec::new() };
        match tools::count_call(session.journal.store(), session.journal.session(), &rules).await? {
            Some(exhausted) => deny_over_rate(session, &open.call, exhausted),
            None => counted.push((open, permit)),
        }
    }
    Ok(counted)
}

fn deny_over_rate(session: &mut ActiveSession<'_>, call: &ToolCall, rule: &RatedRule) {
    let (calls, minutes) = (rule.rate.calls, rule.rate.period.as_secs() / 60);
    let why = format!(
        "The operator's policy allows each person {calls} such calls in {minutes} min, and those are used."
    );
    results::deny(session, call, &why);
}
