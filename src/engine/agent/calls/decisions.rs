//! Applies people's button choices to tool calls, plans and stopped runs. It records events, call
//! results and plan card updates in the session's journal, and resumes the run that waited.

use teamhand_llm::ToolCall;

use super::{questions, results};
use crate::{
    domain::{Allowance, Amendment, CallStage, Choice, Decision, Event, Note, OpenCall},
    engine::{
        agent::plan_card,
        session::{ActiveSession, Journal, ensure_run, enter_run},
    },
};

/// Records a decision and acts on it, unless nothing waits for it any more.
pub fn apply(session: &mut ActiveSession<'_>, mut decision: Decision) {
    let approval = Some(&decision.approval);
    let call = session.state().calls.iter().find(|open| open.waits_for() == approval).cloned();
    // A click can be counted just before its request is withdrawn.
    let failed = session.state().failed_request(&decision.approval).cloned();
    if call.is_none() && failed.is_none() && session.state().start_button.as_ref() != approval {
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
        (_, Some(open)) => apply_to_call(session, open, decision),
        (Choice::Continue, None) => ask_model_to_continue(session),
        (Choice::TryAgain, None) => {
            let words = failed.map(|it| it.words).unwrap_or_default();
            let note = format!(
                "The person asks you to try again what an error kept you from answering: {words:?}"
            );
            session.journal.note(Note::Continue, &note)
        }
        (Choice::Go, None) => {
            session.journal.note(Note::Continue, "The person pressed Go. Carry out the plan.")
        }
        (_, None) => plan_card::cancel_plan(&mut session.journal),
    }
}

fn apply_to_call(session: &mut ActiveSession<'_>, open: OpenCall, decision: Decision) {
    let Decision { choice, by, words, .. } = decision;
    let call = &open.call.clone();
    let names = Vec::from_iter(by.iter().map(|person| format!("{:?}", person.name))).join(", ");
    let reason = words.first().map(|it| format!(" Their reason: {it:?}.")).unwrap_or_default();
    let doubt = match open.restore_confirmed && !session.state().is_uncertain(call) {
        true => "This call may have been made before a backup was restored.",
        false => "This call was cut off, and may or may not have taken effect.",
    };
    let mut decline = |why: &str| results::decline(session, call, why);
    match choice {
        Choice::Reject => decline(&format!("{names} rejected this call.{reason}")),
        Choice::Withdraw => decline(&format!("The person withdrew this request.{reason}")),
        Choice::Edit => {
            for editor in by {
                amend(&mut session.journal, call, words.concat(), Amendment::EditedBy(editor));
            }
        }
        Choice::AllowHere => {
            let by = by.into_iter().map(|person| person.id).collect();
            let (tool, rule) = (call.name.clone(), session.gate.rule_name(call));
            session.journal.record(Event::Allowed(Allowance { tool, rule, by }));
        }
        Choice::Pick(_) | Choice::Fill | Choice::LeaveBlank => {
            questions::answered(session, open, words)
        }
        Choice::Cancel | Choice::Expired if open.tool_state().is_some() => {
            questions::unanswered(session, open)
        }
        Choice::Cancel | Choice::Expired if open.asking.is_some() => {
            decline("The person did not answer the question.")
        }
        Choice::Cancel => decline("The person did not sign in."),
        Choice::Expired => {
            decline("Nobody decided before the request expired, which counts as a no.")
        }
        Choice::Skip => {
            let why = format!("{doubt} {names} chose to go on without it.");
            results::refuse(session, &call.id, &why)
        }
        Choice::WasDone => {
            let note = format!("{doubt} {names} confirms that it took effect.");
            results::confirm(session, &call.id, &note)
        }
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
pub fn repair_amended_calls(session: &mut ActiveSession<'_>) {
    for OpenCall { call, stage, amended, .. } in session.state().calls.clone() {
        let (CallStage::Ready, Some(how)) = (stage, amended) else { continue };
        let mut repaired = call.clone();
        match session.gate.repair(&mut repaired) {
            Ok(()) if repaired.arguments == call.arguments => {}
            Ok(()) => amend(&mut session.journal, &call, repaired.arguments, how),
            Err(why) => results::decline(session, &call, &why),
        }
    }
}

/// Tells the model to continue from where it stopped.
pub fn ask_model_to_continue(session: &mut ActiveSession<'_>) {
    ensure_run(session);
    session.journal.note(Note::Continue, "The person asks you to go on from where you stopped.");
}
