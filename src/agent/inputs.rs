//! Takes what has arrived in the inbox into the journal, between steps.

use rust_i18n::t;
use teamhand_protocol::{Content, Person};

use super::{Work, prompt};
use crate::{
    approvals::Choice,
    session::{Event, Input, Mark, Next, Note, Outcome, random_code},
    store::{Inputs, Stopping},
};

impl Work<'_> {
    pub(super) async fn absorb_inputs(&mut self) -> anyhow::Result<()> {
        let Inputs { batch, later_revisions, last_stop, .. } = self.journal.inputs().await?;
        let last_stop = last_stop.max(*self.signals.stop.borrow());
        let mut has_stopped = false;
        let mut batch = batch.into_iter();
        for (id, input) in batch.by_ref() {
            if self.is_for_later(&input).await? {
                if last_stop < id {
                    break;
                }
                // A stop further back in the queue must not wait behind this.
                self.stop(&mut has_stopped).await?;
            }
            if input == Input::Stop {
                self.stop(&mut has_stopped).await?;
            } else if self.absorb(input).await?.is_none() {
                return Ok(());
            }
            self.journal.take(id);
        }
        // A change to the request in hand must be seen before its next call, whatever waits ahead.
        for (id, input) in batch.chain(later_revisions) {
            if let (Input::Revised(revised), Some(active)) = (input, self.journal.run_id())
                && self.run_to_tell(&revised).await? == Some(active)
            {
                self.take_revision(*revised).await?;
                self.journal.take_out_of_turn(id);
            }
        }
        Ok(())
    }

    /// Each arm does its waiting before it records anything, so that an input and what comes of it
    /// are stored together. None if the process is shutting down, and the next worker should do it.
    async fn absorb(&mut self, input: Input) -> anyhow::Result<Option<()>> {
        let needs_tools = match &input {
            Input::Decided(decision) => decision.choice == Choice::AllowHere,
            Input::Briefed(_) => !self.skills_of_role().is_empty(),
            _ => false,
        };
        if needs_tools
            && self.refresh_tools(Vec::new()).await?.is_none()
            && self.signals.closing.is_cancelled()
        {
            return Ok(None);
        }
        match input {
            Input::Heard(heard) => return self.take_message(*heard).await,
            Input::Revised(revised) => self.take_revision(*revised).await?,
            Input::Decided(decision) => self.follow(decision),
            Input::New { by, since } => self.start_afresh(by, since),
            Input::Compact { mut focus } => {
                self.suspend_run_unless(None);
                self.agent.hooks.iter().for_each(|hook| hook.before_run(&mut focus));
                self.journal.record(Event::CompactionWanted { focus });
            }
            Input::Stop => {}
            Input::Briefed(brief) => self.take_brief(*brief).await,
            Input::Reported { fan_out } => self.read_reports(&fan_out).await?,
            Input::SkillWanted { subject, corrections } => {
                self.suggest_skill(&subject, &corrections)
            }
            Input::Retry => self.carry_on(),
            Input::Fired(firing) => return self.take_firing(*firing).await,
            Input::Relayed(relay) => self.take_relay(relay),
        }
        Ok(Some(()))
    }

    /// Subagents that need nobody go on, and their reports reach the new conversation.
    fn start_afresh(&mut self, by: Person, since: Option<Mark>) {
        self.withdraw_requests();
        self.journal.stop_subagents(Stopping::Asking);
        if self.state().run.is_some() {
            self.end_run(Outcome::Stopped);
        }
        self.end_suspended_runs();
        self.withdraw_retries_beyond(0);
        self.open_conversation(by, since);
        self.journal.say(Content::Notice(t!("session.new").into()));
    }

    /// One stop can end several requests in a row, and the person is told once.
    async fn stop(&mut self, was_told: &mut bool) -> anyhow::Result<()> {
        let (state, session) = (self.state(), self.journal.session());
        let is_idle = state.next() == Next::Rest
            && state.calls.is_empty()
            && state.invitation.is_none()
            && !self.agent.store.has_subagents_at_work(session.id).await?;
        if self.role().is_none() && !std::mem::replace(was_told, true) {
            let notice =
                if is_idle { t!("session.nothing_to_stop") } else { t!("session.stopped") };
            self.journal.say(Content::Notice(notice.into()));
        }
        // A second click on Cancel must not withdraw the question about a call that the first cut off.
        if is_idle || self.is_cancelled() && self.state().run.is_none() {
            return Ok(());
        }
        self.withdraw_requests();
        self.stop_subagents();
        self.abandon_calls();
        if self.role().is_some() {
            self.conclude_cancelled();
        }
        self.end_run(Outcome::Stopped);
        self.end_suspended_runs();
        Ok(())
    }

    pub(super) fn open_conversation(&mut self, with: Person, since: Option<Mark>) {
        let introduction = prompt::introduction(&with, &self.gate.asker);
        self.journal.record(Event::Opened { id: random_code(16), with, introduction, since });
    }

    pub(super) fn note(&mut self, note: Note, text: &str) {
        self.journal.record(Event::Noted { note, text: text.to_owned() });
    }
}
