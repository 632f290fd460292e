//! A session's state, and what has happened to it since the last write.
//!
//! Recording is immediate and in memory. [`Journal::flush`] comes before anything that the outside
//! world can see, so a crash loses only what can safely be done again.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use teamhand_protocol::{Content, Destination, File, MessageId, Person};

use crate::{
    approvals::{Acquaintance, Approval, ApprovalId, Deciders, Origin, Question},
    limits::{Amount, Verdict},
    memory,
    model::Usage,
    schedules::{FiringEnd, ScheduleEdit},
    session::{Conversation, Event, Input, RunId, Said, Session, SessionId, random_code},
    store::{
        Act, Afterwards, Audit, Change, InboxId, Inputs, Lease, NewSkill, Outgoing, Spawn, Spend,
        Stopping, Store, sit_out,
    },
    subagents::Report,
    workspace::Changes,
};

/// How often a subagent's progress is put on its card, where the platform has edits to spare.
const BETWEEN_REDRAWS: Duration = Duration::from_secs(15);

pub struct Journal<'a> {
    store: &'a Store,
    lease: &'a Lease,
    state: Arc<Conversation>,
    change: Change,
    last_taken: InboxId,
    last_seen: InboxId,
    lap_start: Instant,
    last_redraw: Option<Instant>,
    /// The approvers that this worker has looked up.
    pub known: Vec<Acquaintance>,
}

impl<'a> Journal<'a> {
    pub async fn open(store: &'a Store, lease: &'a Lease, redraws: bool) -> anyhow::Result<Self> {
        let mut state = Conversation::default();
        store.events(lease).await?.iter().for_each(|event| state.apply(event));
        // A worker that was lost may have had a call under way.
        let change = Change { ends_reservation: lease.losses > 0, ..Change::default() };
        Ok(Self {
            store,
            lease,
            state: state.into(),
            change,
            last_taken: InboxId::default(),
            last_seen: InboxId::default(),
            lap_start: Instant::now(),
            last_redraw: redraws.then(Instant::now),
            known: Vec::new(),
        })
    }

    pub fn session(&self) -> &'a Session {
        &self.lease.session
    }

    pub fn state(&self) -> &Conversation {
        &self.state
    }

    /// The state as it is now, to hold across a wait. Drop it before recording more, or that
    /// copies it.
    pub fn snapshot(&self) -> Arc<Conversation> {
        self.state.clone()
    }

    pub fn run_id(&self) -> Option<RunId> {
        self.state.run.as_ref().map(|run| run.id.clone())
    }

    pub fn requester(&self) -> Person {
        let id = &self.session().owner;
        self.state.with.clone().unwrap_or_else(|| Person { id: id.clone(), name: id.to_string() })
    }

    /// Milliseconds of work since this was last asked.
    pub fn lap(&mut self) -> u64 {
        let start = std::mem::replace(&mut self.lap_start, Instant::now());
        start.elapsed().as_millis().try_into().unwrap_or_default()
    }

    /// The open run's working time, with what no event has counted yet.
    pub fn working_time(&self) -> Duration {
        let counted = self.state.run.as_ref().map_or(0, |run| run.worked_ms);
        Duration::from_millis(counted) + self.lap_start.elapsed()
    }

    pub async fn inputs(&mut self) -> anyhow::Result<Inputs> {
        let mut inputs = sit_out(|| self.store.inputs(self.session().id)).await?;
        self.last_seen = self.last_seen.max(inputs.newest);
        for list in [&mut inputs.batch, &mut inputs.later_revisions] {
            list.retain(|(id, _)| *id > self.last_taken && !self.change.taken.contains(id));
        }
        Ok(inputs)
    }

    pub fn take(&mut self, input: InboxId) {
        self.change.taken.push(input);
        self.last_taken = input;
    }

    /// Takes an input while earlier ones go on waiting.
    pub fn take_out_of_turn(&mut self, input: InboxId) {
        self.change.taken.push(input);
    }

    /// The message as the model read it, unless it has been summarised since.
    pub async fn find_said(&self, message: &MessageId) -> anyhow::Result<Option<Said>> {
        let stored = sit_out(|| self.store.events(self.lease)).await?;
        let events = stored.iter().chain(self.change.events.iter().map(|(_, event)| event));
        let mut said = events.filter_map(Event::said);
        Ok(said.find(|said| said.message.as_ref() == Some(message)).cloned())
    }

    pub fn last_taken(&self) -> InboxId {
        self.last_taken
    }

    pub fn record(&mut self, event: Event) {
        let (run_before, owner) = (self.run_id(), self.state.suspended_run_of(&event).cloned());
        Arc::make_mut(&mut self.state).apply(&event);
        self.change.events.push((owner.or(self.run_id()).or(run_before), event));
    }

    pub fn say(&mut self, content: Content) {
        self.change.mail.push(self.here(content));
    }

    pub fn say_in_document(&mut self, file: File) {
        self.change
            .mail
            .push(Outgoing::document(Destination::Place(self.session().place.clone()), file));
    }

    /// Posts a message, or rewrites the one that was posted under this name.
    pub fn say_in_slot(&mut self, slot: String, content: Content) {
        self.change.mail.push(self.here(content).in_slot(slot));
    }

    /// A notice that nobody but the session's owner may read.
    pub fn say_by_dm(&mut self, markdown: String) {
        let Session { owner, place, .. } = self.session();
        let to = Destination::private(owner, place);
        self.change.mail.push(Outgoing::secret(to, markdown));
    }

    pub fn post(&mut self, outgoing: Outgoing) {
        self.change.mail.push(outgoing);
    }

    fn here(&self, mut content: Content) -> Outgoing {
        if let (Content::Answer(text) | Content::Failure(text), Some(unattended)) =
            (&mut content, &self.state.unattended)
        {
            *text = format!("{}\n\n{text}", unattended.heading);
        }
        let run =
            self.run_id().filter(|_| matches!(content, Content::Answer(_) | Content::Failure(_)));
        Outgoing::new(Destination::Place(self.session().place.clone()), content).of_run(run)
    }

    pub fn ask(&mut self, question: Question, deciders: Deciders) -> ApprovalId {
        let Session { owner, place, lineage, .. } = self.session();
        let subagent = lineage.last().map(|link| link.agent.clone());
        let trigger = self.state.unattended.as_ref().map(|it| it.trigger.clone());
        let origin = Origin { requester: self.requester(), run: self.run_id(), subagent, trigger };
        // A thumb on the notice of a failure marks the run, as one on an answer does.
        let rated = self.run_id().filter(|_| matches!(question, Question::TryAgain { .. }));
        let approval = Approval::new(origin, place, (question, deciders), &self.known);
        let id = approval.id.clone();
        self.change
            .mail
            .extend(approval.first_mail().into_iter().map(|it| it.of_run(rated.clone())));
        self.change.audit.extend(approval.audit(Act::Asked, owner));
        self.change.asked.push(approval);
        id
    }

    pub fn withdraw(&mut self, approval: ApprovalId) {
        self.change.withdrawn.push(approval.clone());
        self.record(Event::Withdrawn { approval });
    }

    pub fn audit(&mut self, act: Act, tool: &str, rule: String) {
        let (run, actor, tool) = (self.run_id(), self.session().owner.clone(), tool.to_owned());
        self.change.audit.push(Audit {
            run,
            act,
            actor,
            tool,
            arguments: None,
            rule: Some(rule),
            approval: None,
        });
    }

    pub fn spend(&mut self, model: &str, usage: Usage) {
        self.end_reservation();
        self.change.spend.push(Spend { run: self.run_id(), model: model.to_owned(), usage });
    }

    /// Writes what was recorded, and asks the budgets for a model call that can come to this much.
    pub async fn reserve(&mut self, estimate: Amount) -> anyhow::Result<Verdict> {
        self.change.reserves = Some(estimate);
        Ok(self.commit(Afterwards::KeepWorking).await?.unwrap_or(Verdict::Contended))
    }

    /// For a call that cost nothing.
    pub fn end_reservation(&mut self) {
        self.change.ends_reservation = true;
    }

    pub fn change_files(&mut self, changes: Changes) {
        self.change.files.push(changes);
    }

    /// A change that `is_shown` can be undone.
    pub fn remember(&mut self, change: memory::Change, is_shown: bool) {
        let entries: Vec<_> = change.added().map(|entry| entry.id.clone()).collect();
        if !entries.is_empty() {
            self.record(Event::Remembered { entries });
        }
        let code = is_shown.then(|| random_code(12));
        let (by, place) = (self.requester(), &self.session().place);
        self.change
            .mail
            .extend(code.iter().map(|code| memory::announcement(&change, &by, code, place)));
        self.change.remembered.push((change, code));
    }

    /// Closes the run's request to the admins again, and tells its person alone.
    pub fn unshare(&mut self, run: RunId, notice: String) {
        let Session { owner, place, .. } = self.session();
        let to = Destination::Aside(place.clone(), owner.clone());
        self.change.mail.push(Outgoing::new(to, Content::Notice(notice)));
        self.change.unshared.push(run);
    }

    pub fn has_unwritten_memory(&self) -> bool {
        !self.change.remembered.is_empty()
    }

    pub fn save_skill(&mut self, skill: NewSkill) {
        self.change.skills.push(skill);
    }

    pub fn schedule(&mut self, edit: ScheduleEdit) {
        self.change.scheduled.push(edit);
    }

    pub fn end_firing(&mut self, end: FiringEnd) {
        self.change.firing_end = Some(end);
    }

    pub fn spawn(&mut self, subagent: Spawn) {
        self.change.family.spawned.push(subagent);
    }

    pub fn pass_on(&mut self, subagent: Session, input: Input) {
        self.change.family.passed_on.push((subagent, input));
    }

    pub fn collect(&mut self, subagent: SessionId, report: &Report) {
        self.change.family.collected.push((subagent, report.round));
        self.record(Event::Collected { effort: report.this_try, doubted: report.doubted.clone() });
        if !report.sources.is_empty() {
            self.record(Event::Retrieved { sources: report.sources.clone() });
        }
    }

    pub fn stop_subagents(&mut self, which: Stopping) {
        self.change.family.stopping = self.change.family.stopping.max(Some(which));
    }

    /// Writes what was recorded. It also proves that the lease is still ours, and renews it.
    pub async fn flush(&mut self) -> anyhow::Result<()> {
        self.commit(Afterwards::KeepWorking).await.map(drop)
    }

    /// Writes only if there is something to write.
    pub async fn flush_news(&mut self) -> anyhow::Result<()> {
        if self.change.events.is_empty()
            && self.change.mail.is_empty()
            && self.change.taken.is_empty()
        {
            Ok(())
        } else {
            self.flush().await
        }
    }

    pub async fn finish(&mut self, afterwards: Afterwards) -> anyhow::Result<()> {
        self.commit(afterwards).await.map(drop)
    }

    async fn commit(&mut self, afterwards: Afterwards) -> anyhow::Result<Option<Verdict>> {
        let mut change = Box::new(std::mem::take(&mut self.change));
        change.seen = self.last_seen;
        if !self.session().lineage.is_empty() {
            let has_progress = change.events.iter().any(|(_, event)| event.is_progress());
            let due = self
                .last_redraw
                .as_mut()
                .filter(|last| has_progress && last.elapsed() >= BETWEEN_REDRAWS);
            let redraws = due.map(|last| *last = Instant::now()).is_some();
            change.family.report = Some((self.state.report(), redraws));
        }
        self.store.commit_patiently(self.lease, self.run_id().as_ref(), &change, afterwards).await
    }
}
