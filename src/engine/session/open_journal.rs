//! A session's event log as its worker holds it: the replayed state, and a buffer of new events,
//! chat messages, approvals, files and spending, which are written to the store together.
//!
//! Recording is immediate and in memory. [`Journal::flush`] comes before anything that the outside
//! world can see, so a crash loses only what can safely be done again.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use teamhand_llm::Usage;
use teamhand_protocol::{Content, Destination, MessageId, Person};

use super::commit::{Committer, PendingWrites};
use crate::{
    domain::{
        ApprovalId, Conversation, Event, Note, RequestMessage, RunId, Session, Trigger, Unattended,
    },
    engine::{
        approvals::{
            ApprovalOrigin, Approver, Deciders, OwnWords, Question, Request, first_messages,
        },
        budgets::{Amount, Budgets, DailyCap, ReserveOutcome, Spend},
        subagents::Stopping,
    },
    store::{
        AuditKind, CallAudit, InboxId, Inputs, Lease, LeaseAction, Outgoing, Store, journal, queue,
        retry_outages,
    },
};

/// How often a subagent's progress is put on its card, on platforms that allow enough edits.
const REDRAW_INTERVAL: Duration = Duration::from_secs(15);

pub struct Journal<'a> {
    committer: &'a Committer,
    lease: &'a Lease,
    state: Arc<Conversation>,
    /// What the next commit writes.
    pub pending: PendingWrites,
    /// The budgets of its room and its watch.
    pub caps: Vec<DailyCap>,
    pub(super) last_taken: InboxId,
    last_seen: InboxId,
    lap_start: Instant,
    last_redraw: Option<Instant>,
}

impl<'a> Journal<'a> {
    pub async fn open(
        committer: &'a Committer,
        lease: &'a Lease,
        redraws: bool,
    ) -> anyhow::Result<Self> {
        let mut state = Conversation::default();
        journal::events(&committer.store, lease).await?.iter().for_each(|event| state.apply(event));
        // A lost worker may have left a budget reservation for its model call.
        let pending =
            PendingWrites { ends_reservation: lease.losses > 0, ..PendingWrites::default() };
        Ok(Self {
            committer,
            lease,
            state: state.into(),
            pending,
            last_taken: InboxId::default(),
            caps: Vec::new(),
            last_seen: InboxId::default(),
            lap_start: Instant::now(),
            last_redraw: redraws.then(Instant::now),
        })
    }

    pub fn store(&self) -> &'a Store {
        &self.committer.store
    }

    pub fn budgets(&self) -> &'a Budgets {
        &self.committer.budgets
    }

    pub fn is_subagent(&self) -> bool {
        !self.session().lineage.is_empty()
    }

    /// Whether a person waits for the answer: false for a subagent, a schedule or a webhook.
    pub fn is_watched(&self) -> bool {
        !self.is_subagent() && self.state.unattended.is_none()
    }

    pub fn session(&self) -> &'a Session {
        &self.lease.session
    }

    pub fn state(&self) -> &Conversation {
        &self.state
    }

    /// The current state, to hold across a wait. Recording while it is held copies the state.
    pub fn snapshot(&self) -> Arc<Conversation> {
        self.state.clone()
    }

    pub fn run_id(&self) -> Option<RunId> {
        self.state.run.as_ref().map(|run| run.id.clone())
    }

    pub fn requester(&self) -> Person {
        self.state.requester(self.session())
    }

    /// Milliseconds of work since this was last asked.
    pub fn take_elapsed_ms(&mut self) -> u64 {
        let start = std::mem::replace(&mut self.lap_start, Instant::now());
        start.elapsed().as_millis().try_into().unwrap_or_default()
    }

    /// The open run's working time, with what no event has counted yet.
    pub fn working_time(&self) -> Duration {
        let counted = self.state.run.as_ref().map_or(0, |run| run.worked_ms);
        Duration::from_millis(counted) + self.lap_start.elapsed()
    }

    pub async fn inputs(&mut self) -> anyhow::Result<Inputs> {
        let mut inputs = retry_outages(|| queue::inputs(self.store(), self.session().id)).await?;
        self.last_seen = self.last_seen.max(inputs.newest);
        for list in [&mut inputs.batch, &mut inputs.later_revisions] {
            list.retain(|(id, _)| *id > self.last_taken && !self.pending.taken.contains(id));
        }
        Ok(inputs)
    }

    /// Marks the next input of the inbox as handled.
    pub fn take(&mut self, input: InboxId) {
        self.pending.taken.push(input);
        self.last_taken = input;
    }

    /// Finds a message as the model read it, unless it has been summarised since.
    pub async fn find_user_message(
        &self,
        message: &MessageId,
    ) -> anyhow::Result<Option<RequestMessage>> {
        let stored = retry_outages(|| journal::events(self.store(), self.lease)).await?;
        let events = stored.iter().chain(self.pending.events.iter().map(|(_, event)| event));
        let mut request = events.filter_map(Event::request);
        Ok(request.find(|request| request.message.as_ref() == Some(message)).cloned())
    }

    pub fn record(&mut self, event: Event) {
        let (run_before, owner) = (self.run_id(), self.state.suspended_run_of(&event).cloned());
        Arc::make_mut(&mut self.state).apply(&event);
        self.pending.events.push((owner.or(self.run_id()).or(run_before), event));
    }

    pub fn record_all(&mut self, events: impl IntoIterator<Item = Event>) {
        events.into_iter().for_each(|event| self.record(event));
    }

    /// Adds a note from Teamhand for the model.
    pub fn note(&mut self, note: Note, text: &str) {
        self.record(Event::Noted { note, text: text.to_owned() });
    }

    /// Queues a message for the session's place in the chat.
    pub fn say(&mut self, content: Content) {
        self.pending.outbox.push(self.here(content));
    }

    /// Posts a message, or rewrites the one that was posted under this name.
    pub fn post_in_slot(&mut self, slot: String, content: Content) {
        self.pending.outbox.push(self.here(content).in_slot(slot));
    }

    /// Addresses the content to the session's place in the chat.
    pub fn here(&self, mut content: Content) -> Outgoing {
        let is_failure = matches!(content, Content::Failure(_));
        if let (
            Content::Answer(text) | Content::Failure(text),
            Some(Unattended { trigger, heading, .. }),
        ) = (&mut content, &self.state.unattended)
        {
            // A schedule's answer speaks for itself, as a colleague's would.
            let has_title = is_failure || matches!(trigger, Trigger::Webhook(_));
            let title =
                if has_title { trigger.title(&self.state.opening_request) } else { String::new() };
            *text =
                format!("{}\n\n{text}", format!("{title} {heading}").trim()).trim_start().into();
        }
        let run =
            self.run_id().filter(|_| matches!(content, Content::Answer(_) | Content::Failure(_)));
        Outgoing::new(Destination::Place(self.session().place.clone()), content).of_run(run)
    }

    /// Queues questions that share a card, with that card and any audit entries. Returns their ids.
    pub fn ask_together(
        &mut self,
        questions: Vec<Question>,
        (deciders, known): (&Deciders, &[Approver]),
        own_words: Option<OwnWords>,
    ) -> Vec<ApprovalId> {
        let Session { owner, place, lineage, .. } = self.session();
        let subagent = lineage.last().map(|link| link.agent.clone());
        let trigger = self.state.unattended.as_ref().map(|it| it.trigger.clone());
        let origin = ApprovalOrigin {
            requester: self.requester(),
            run: self.run_id(),
            subagent,
            trigger,
            own_words,
        };
        // A thumbs reaction to the notice of a failure rates the run, as one on an answer does.
        let rated = self.run_id().filter(|_| matches!(questions[..], [Question::TryAgain { .. }]));
        let Some(request) = Request::new(origin, place, questions, deciders, known) else {
            return Vec::new();
        };
        let ids = request.approvals().iter().map(|it| it.id.clone()).collect();
        self.pending
            .outbox
            .extend(first_messages(&request).into_iter().map(|it| it.of_run(rated.clone())));
        self.pending
            .audit
            .extend(request.approvals().iter().filter_map(|it| it.audit(AuditKind::Asked, owner)));
        self.pending.asked.push(request);
        ids
    }

    pub fn ask(
        &mut self,
        question: Question,
        deciders: &Deciders,
        known: &[Approver],
    ) -> ApprovalId {
        self.ask_together(vec![question], (deciders, known), None)
            .pop()
            .unwrap_or_else(|| ApprovalId::new(""))
    }

    pub fn ask_owner(&mut self, question: Question) -> ApprovalId {
        self.ask(question, &Deciders::only(&self.session().owner), &[])
    }

    /// Removes the Continue or Go button, if one is posted.
    pub fn withdraw_invitation(&mut self) {
        if let Some(start_button) = self.state.start_button.clone() {
            self.withdraw(start_button);
        }
    }

    pub fn withdraw(&mut self, approval: ApprovalId) {
        self.pending.withdrawn.push(approval.clone());
        self.record(Event::Withdrawn { approval });
    }

    pub fn audit(&mut self, act: AuditKind, tool: &str, rule: String) {
        let (run, actor) = (self.run_id(), self.session().owner.clone());
        let (tool, rule) = (tool.to_owned(), Some(rule));
        let entry = CallAudit { run, act, actor, tool, arguments: None, rule, approval: None };
        self.pending.audit.push(entry);
    }

    pub fn spend(&mut self, model: &str, usage: Usage) {
        self.pending.ends_reservation = true;
        self.pending.spend.push(Spend { run: self.run_id(), model: model.to_owned(), usage });
    }

    /// Writes what was recorded, and reserves budget for a model call that costs up to `estimate`.
    pub async fn reserve(&mut self, estimate: Amount) -> anyhow::Result<ReserveOutcome> {
        self.pending.reserves = Some(estimate);
        Ok(self.commit(LeaseAction::KeepWorking).await?.unwrap_or(ReserveOutcome::Contended))
    }

    /// Writes what was recorded if a feature's tables would change, so that it can read them back.
    pub async fn flush_feature_writes(&mut self) -> anyhow::Result<()> {
        if self.pending.of_features.is_empty() { Ok(()) } else { self.flush().await }
    }

    pub fn stop_subagents(&mut self, which: Stopping) {
        self.pending.subagents.stopping = self.pending.subagents.stopping.max(Some(which));
    }

    /// Writes what was recorded. It also proves that the lease is still ours, and renews it.
    pub async fn flush(&mut self) -> anyhow::Result<()> {
        self.commit(LeaseAction::KeepWorking).await.map(drop)
    }

    /// Writes only if there is something to write.
    pub async fn flush_if_changed(&mut self) -> anyhow::Result<()> {
        let PendingWrites { events, outbox, taken, .. } = &self.pending;
        let is_unchanged = events.is_empty() && outbox.is_empty() && taken.is_empty();
        if is_unchanged { Ok(()) } else { self.flush().await }
    }

    /// Writes what was recorded, and returns the state for [`Self::flush_or_roll_back`].
    pub async fn checkpoint(&mut self) -> anyhow::Result<Arc<Conversation>> {
        match self.pending.files.is_empty() {
            true => self.flush_if_changed().await?,
            false => self.flush().await?,
        }
        Ok(self.snapshot())
    }

    /// Writes what was recorded since the checkpoint. If that fails, all of it is dropped.
    pub async fn flush_or_roll_back(
        &mut self,
        checkpoint: Arc<Conversation>,
    ) -> anyhow::Result<()> {
        self.flush().await.inspect_err(|_| self.state = checkpoint)
    }

    /// Writes what was recorded, and keeps or releases the lease.
    pub async fn commit(
        &mut self,
        lease_action: LeaseAction,
    ) -> anyhow::Result<Option<ReserveOutcome>> {
        let mut writes = Box::new(std::mem::take(&mut self.pending));
        writes.seen = self.last_seen;
        writes.caps.clone_from(&self.caps);
        // Whoever did not ask the bot gets its answer or nothing: no status, no card and no failure.
        if self.state.unattended.as_ref().is_some_and(Unattended::is_listening) {
            writes
                .outbox
                .retain(|it| matches!(it.content(), Content::Answer(_) | Content::File(_)));
        }
        if self.is_subagent() {
            let has_progress = writes.events.iter().any(|(_, event)| event.is_progress());
            let last = self.last_redraw.as_mut().filter(|_| has_progress);
            let due = last.filter(|last| last.elapsed() >= REDRAW_INTERVAL);
            let redraws = due.map(|last| *last = Instant::now()).is_some();
            writes.subagents.report = Some((self.state.report(), redraws));
        }
        self.committer.commit(self.lease, self.run_id().as_ref(), &writes, lease_action).await
    }
}
