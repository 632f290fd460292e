//! Takes what has arrived in the inbox into the journal, between steps.

use rust_i18n::t;
use teamhand_protocol::{Content, Person};

use super::{Work, prompt, surroundings::Surroundings};
use crate::{
    approvals::{Choice, Decision},
    session::{Event, Input, Mark, Next, Note, Outcome, RunId, random_code},
};

impl Work<'_> {
    pub(super) async fn absorb_inputs(&mut self) -> anyhow::Result<()> {
        let inputs = self.journal.inputs().await?;
        let last_stop =
            inputs.iter().filter(|(_, input)| input.interrupts()).map(|(id, _)| *id).max();
        let last_stop = last_stop.unwrap_or_default().max(*self.signals.stop.borrow());
        for (id, input) in inputs {
            if input.waits_its_turn() && self.state().next() != Next::Rest {
                if last_stop < id {
                    break;
                }
                // A stop further back in the queue must not wait behind this.
                self.stop();
            }
            let surroundings = match &input {
                Input::Heard(heard) => self.look_around(heard).await?,
                _ => Some(Surroundings::default()),
            };
            let Some(surroundings) = surroundings else { break };
            self.journal.take(id);
            match input {
                Input::Heard(heard) => self.hear(*heard, surroundings),
                Input::Decided(decision) => self.follow(decision),
                Input::New { by, since } => self.start_afresh(by, since),
                Input::Compact { focus } => self.journal.record(Event::CompactionWanted { focus }),
                Input::Stop => self.stop(),
            }
        }
        Ok(())
    }

    fn follow(&mut self, mut decision: Decision) {
        let approval = Some(&decision.approval);
        let call = self.state().calls.iter().find(|open| open.waits_for() == approval).cloned();
        // A click can be counted just before its request is withdrawn.
        if call.is_none() && self.state().invitation.as_ref() != approval {
            return;
        }
        let choice = decision.choice;
        let by: Vec<_> = decision.by.iter().map(|person| format!("{:?}", person.name)).collect();
        let by = by.join(", ");
        if choice != Choice::Cancel || call.is_some() {
            self.ensure_run();
        }
        for words in &mut decision.words {
            self.agent.hooks.iter().for_each(|hook| hook.before_run(words));
        }
        let words = decision.words.clone();
        self.journal.record(Event::Decided(decision));
        match (choice, call) {
            (Choice::Reject, Some(open)) => {
                let reason = words.first().map(|reason| format!(" Their reason: {reason:?}.")).unwrap_or_default();
                self.decline(&open.call, &format!("{by} rejected this call.{reason}"));
            }
            (Choice::Pick(_) | Choice::Fill | Choice::LeaveBlank, Some(open)) => self.answered(open, words),
            (Choice::Cancel, Some(open)) if open.memo().is_some() => self.unanswered(open),
            (Choice::Cancel, Some(open)) if open.asking.is_none() => self.decline(&open.call, "The person did not sign in."),
            (Choice::Cancel, Some(open)) => self.refuse(&open.call.id, "The person chose not to answer."),
            (Choice::Skip, Some(open)) => self.refuse(
                &open.call.id,
                &format!("This call was cut off, and may or may not have taken effect. {by} chose to go on without it."),
            ),
            (Choice::WasDone, Some(open)) => self.confirm(
                &open.call.id,
                &format!("This call was cut off before its result came back. {by} confirms that it took effect."),
            ),
            (Choice::Continue, _) => self.note(Note::GoOn, "The person asks you to go on from where you stopped."),
            (Choice::Go, _) => self.note(Note::GoOn, "The person pressed Go. Carry out the plan."),
            (Choice::Cancel, _) => self.cancel_plan(),
            // The journal has it, and the loop runs the call.
            _ => {}
        }
    }

    fn start_afresh(&mut self, by: Person, since: Option<Mark>) {
        self.withdraw_requests();
        if self.state().run.is_some() {
            self.end_run(Outcome::Stopped);
        }
        self.open_conversation(by, since);
        self.journal.say(Content::Notice(t!("session.new").into()));
    }

    fn stop(&mut self) {
        let state = self.state();
        if state.next() == Next::Rest && state.calls.is_empty() && state.invitation.is_none() {
            return self.journal.say(Content::Notice(t!("session.nothing_to_stop").into()));
        }
        self.journal.say(Content::Notice(t!("session.stopped").into()));
        self.withdraw_requests();
        self.abandon_calls();
        self.end_run(Outcome::Stopped);
    }

    pub(super) fn open_conversation(&mut self, with: Person, since: Option<Mark>) {
        let introduction = prompt::introduction(&with, &self.journal.session().place);
        self.journal.record(Event::Opened { id: random_code(16), with, introduction, since });
    }

    pub(super) fn ensure_run(&mut self) {
        if self.state().run.is_none() {
            self.journal.record(Event::RunStarted { run: RunId::new(random_code(12)) });
        }
    }

    pub(super) fn withdraw_invitation(&mut self) {
        if let Some(invitation) = self.state().invitation.clone() {
            self.journal.withdraw(invitation);
        }
    }

    fn withdraw_requests(&mut self) {
        self.withdraw_invitation();
        for open in self.state().calls.clone() {
            let Some(approval) = open.waits_for() else { continue };
            self.journal.withdraw(approval.clone());
            match open.memo() {
                Some(memo) => {
                    self.agent.toolbox.servers.dismiss(&self.journal.session().owner, memo);
                    self.refuse(&open.call.id, "The person stopped this call while its server waited for an answer. Part of it may have been done.");
                }
                None => self.decline(&open.call, "The person withdrew this request."),
            }
        }
    }

    pub(super) fn note(&mut self, note: Note, text: &str) {
        self.journal.record(Event::Noted { note, text: text.to_owned() });
    }
}
