//! Follows what people have decided about a call.

use super::Work;
use crate::{
    approvals::{Choice, Decision},
    model::ToolCall,
    session::{Allowance, Amendment, Event, Note, OpenCall, Stage},
};

impl Work<'_> {
    pub(super) fn follow(&mut self, mut decision: Decision) {
        let approval = Some(&decision.approval);
        let call = self.state().calls.iter().find(|open| open.waits_for() == approval).cloned();
        // A click can be counted just before its request is withdrawn.
        let failed = self.state().failed_request(&decision.approval).cloned();
        if call.is_none() && failed.is_none() && self.state().invitation.as_ref() != approval {
            return;
        }
        if decision.choice != Choice::Cancel || call.is_some() {
            self.enter_run(self.state().run_awaiting(&decision.approval).cloned());
        }
        for words in &mut decision.words {
            self.agent.hooks.iter().for_each(|hook| hook.before_run(words));
        }
        self.journal.record(Event::Decided(decision.clone()));
        match (decision.choice, call) {
            (_, Some(open)) => self.follow_for(open, decision),
            (Choice::Continue, None) => self.carry_on(),
            (Choice::TryAgain, None) => {
                let words = failed.map(|it| it.words).unwrap_or_default();
                let note = format!(
                    "The person asks you to try again what an error kept you from answering: {words:?}"
                );
                self.note(Note::GoOn, &note)
            }
            (Choice::Go, None) => {
                self.note(Note::GoOn, "The person pressed Go. Carry out the plan.")
            }
            (_, None) => self.cancel_plan(),
        }
    }

    fn follow_for(&mut self, open: OpenCall, Decision { choice, by, words, .. }: Decision) {
        let names: Vec<_> = by.iter().map(|person| format!("{:?}", person.name)).collect();
        let (names, call) = (names.join(", "), &open.call.clone());
        let reason = words.first().map(|it| format!(" Their reason: {it:?}.")).unwrap_or_default();
        let doubt = match open.restore_confirmed && !self.state().doubts(call) {
            true => "This call may have been made before a backup was restored.",
            false => "This call was cut off, and may or may not have taken effect.",
        };
        match choice {
            Choice::Reject => self.decline(call, &format!("{names} rejected this call.{reason}")),
            Choice::Withdraw => {
                self.decline(call, &format!("The person withdrew this request.{reason}"))
            }
            Choice::Edit => {
                for editor in by {
                    self.amend(call, words.concat(), Amendment::EditedBy(editor));
                }
            }
            Choice::AllowHere => {
                let by = by.into_iter().map(|person| person.id).collect();
                let (tool, rule) = (call.name.clone(), self.gate.rule_name(call));
                self.journal.record(Event::Allowed(Allowance { tool, rule, by }));
            }
            Choice::Pick(_) | Choice::Fill | Choice::LeaveBlank => self.answered(open, words),
            Choice::Cancel | Choice::Expired if open.memo().is_some() => self.unanswered(open),
            Choice::Cancel | Choice::Expired if open.asking.is_some() => {
                self.decline(call, "The person did not answer the question.")
            }
            Choice::Cancel => self.decline(call, "The person did not sign in."),
            Choice::Expired => self
                .decline(call, "Nobody decided before the request expired, which counts as a no."),
            Choice::Skip => {
                self.refuse(&call.id, &format!("{doubt} {names} chose to go on without it."))
            }
            Choice::WasDone => {
                self.confirm(&call.id, &format!("{doubt} {names} confirms that it took effect."))
            }
            // The journal has it, and the loop runs the call.
            Choice::Approve
            | Choice::RunAgain
            | Choice::SignedIn
            | Choice::Continue
            | Choice::TryAgain
            | Choice::Go => {}
        }
    }

    /// The call goes through the gate again, with no approval left from before.
    pub(super) fn amend(&mut self, call: &ToolCall, arguments: String, how: Amendment) {
        self.journal.record(Event::Amended { call: call.id.clone(), arguments, how });
    }

    /// What a person typed gets the one spelling that policy judges, as what a model writes does.
    pub(super) fn repair_amended_calls(&mut self) {
        for OpenCall { call, stage, amended, .. } in self.state().calls.clone() {
            let (Stage::Ready, Some(how)) = (stage, amended) else { continue };
            let mut repaired = call.clone();
            match self.gate.repair(&mut repaired) {
                Ok(()) if repaired.arguments == call.arguments => {}
                Ok(()) => self.amend(&call, repaired.arguments, how),
                Err(why) => self.decline(&call, &why),
            }
        }
    }
}
