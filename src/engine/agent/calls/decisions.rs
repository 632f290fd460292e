//! Applies people's button choices to tool calls, plans and stopped runs, by recording events and
//! call results in the session's journal.

use teamhand_llm::ToolCall;

use super::{questions, results};
use crate::{
    domain::{Allowance, Amendment, CallStage, Choice, Decision, Event, Note, OpenCall},
    engine::{
        agent::plan_card,
        session::{ActiveSession, Journal, ensure_run, enter_run},
        tools::Gate,
    },
};

pub fn follow(session: &mut ActiveSession<'_>, gate: &Gate, mut decision: Decision) {
    let approval = Some(&decision.approval);
    let call = session.state().calls.iter().find(|open| open.waits_for() == approval).cloned();
    // A click can be counted just before its request is withdrawn.
    let failed = session.state().failed_request(&decision.approval).cloned();
    if call.is_none() && failed.is_none() && session.state().invitation.as_ref() != approval {
        return;
    }
    if decision.choice != Choice::Cancel || call.is_some() {
        enter_run(session, session.state().run_awaiting(&decision.approval).cloned());
    }
    for words in &mut decision.words {
        session.hooks.before_run(words);
    }
    session.journal.record(Event::Decided(decision.clone()));
    match (decision.choice, call) {
        (_, Some(open)) => apply_to_call(session, gate, open, decision),
        (Choice::Continue, None) => ask_model_to_continue(session),
        (Choice::TryAgain, None) => {
            let words = failed.map(|it| it.words).unwrap_or_default();
            let note = format!(
                "The person asks you to try again what an error kept you from answering: {words:?}"
            );
            session.journal.note(Note::GoOn, &note)
        }
        (Choice::Go, None) => {
            session.journal.note(Note::GoOn, "The person pressed Go. Carry out the plan.")
        }
        (_, None) => plan_card::cancel_plan(&mut session.journal),
    }
}

fn apply_to_call(
    session: &mut ActiveSession<'_>,
    gate: &Gate,
    open: OpenCall,
    Decision { choice, by, words, .. }: Decision,
) {
    let names: Vec<_> = by.iter().map(|person| format!("{:?}", person.name)).collect();
    let (names, call) = (names.join(", "), &open.call.clone());
    let reason = words.first().map(|it| format!(" Their reason: {it:?}.")).unwrap_or_default();
    let doubt = match open.restore_confirmed && !session.state().is_uncertain(call) {
        true => "This call may have been made before a backup was restored.",
        false => "This call was cut off, and may or may not have taken effect.",
    };
    match choice {
        Choice::Reject => results::decline(
            &mut session.journal,
            gate,
            call,
            &format!("{names} rejected this call.{reason}"),
        ),
        Choice::Withdraw => results::decline(
            &mut session.journal,
            gate,
            call,
            &format!("The person withdrew this request.{reason}"),
        ),
        Choice::Edit => {
            for editor in by {
                amend(&mut session.journal, call, words.concat(), Amendment::EditedBy(editor));
            }
        }
        Choice::AllowHere => {
            let by = by.into_iter().map(|person| person.id).collect();
            let (tool, rule) = (call.name.clone(), gate.rule_name(call));
            session.journal.record(Event::Allowed(Allowance { tool, rule, by }));
        }
        Choice::Pick(_) | Choice::Fill | Choice::LeaveBlank => {
            questions::answered(session, gate, open, words)
        }
        Choice::Cancel | Choice::Expired if open.memo().is_some() => {
            questions::unanswered(session, open)
        }
        Choice::Cancel | Choice::Expired if open.asking.is_some() => results::decline(
            &mut session.journal,
            gate,
            call,
            "The person did not answer the question.",
        ),
        Choice::Cancel => {
            results::decline(&mut session.journal, gate, call, "The person did not sign in.")
        }
        Choice::Expired => results::decline(
            &mut session.journal,
            gate,
            call,
            "Nobody decided before the request expired, which counts as a no.",
        ),
        Choice::Skip => results::refuse(
            &mut session.journal,
            gate,
            &call.id,
            &format!("{doubt} {names} chose to go on without it."),
        ),
        Choice::WasDone => results::confirm(
            &mut session.journal,
            gate,
            &call.id,
            &format!("{doubt} {names} confirms that it took effect."),
        ),
        // The decision is already recorded, and the loop runs the call.
        Choice::Approve
        | Choice::RunAgain
        | Choice::SignedIn
        | Choice::Continue
        | Choice::TryAgain
        | Choice::Go => {}
    }
}

/// Replaces a call's arguments. The policy is checked again, and earlier approvals no longer count.
pub fn amend(journal: &mut Journal<'_>, call: &ToolCall, arguments: String, how: Amendment) {
    journal.record(Event::Amended { call: call.id.clone(), arguments, how });
}

/// Normalises arguments that a person typed, as a model's are, so that policy judges one form.
pub fn repair_amended_calls(journal: &mut Journal<'_>, gate: &Gate) {
    for OpenCall { call, stage, amended, .. } in journal.state().calls.clone() {
        let (CallStage::Ready, Some(how)) = (stage, amended) else { continue };
        let mut repaired = call.clone();
        match gate.repair(&mut repaired) {
            Ok(()) if repaired.arguments == call.arguments => {}
            Ok(()) => amend(journal, &call, repaired.arguments, how),
            Err(why) => results::decline(journal, gate, &call, &why),
        }
    }
}

/// Tells the model to continue from where it stopped.
pub fn ask_model_to_continue(session: &mut ActiveSession<'_>) {
    ensure_run(session);
    session.journal.note(Note::GoOn, "The person asks you to go on from where you stopped.");
}
