//! A session's events, and the one transaction in which a worker changes anything.

use std::time::Duration;

use super::{
    Audit, Bell, Holder, InboxId, Lease, LeaseLost, NewSkill, Outgoing, Spawn, Spend, Stamp,
    Stopping, Store, Tx, cache::Key, millis, sql::sql,
};
use crate::{
    approvals::{Approval, ApprovalId},
    limits::{Amount, Queue, Verdict},
    memory,
    schedules::{FiringEnd, ScheduleEdit},
    session::{Event, Input, RunId, Session, SessionId, StoredEvent, random_code},
    subagents::Report,
    workspace::Changes,
};

/// What a worker has done since it last wrote. It is stored whole or not at all.
#[derive(Default)]
pub struct Change {
    pub taken: Vec<InboxId>,
    /// The newest input that the worker has looked at, whether or not it took it.
    pub seen: InboxId,
    pub events: Vec<(Option<RunId>, Event)>,
    pub asked: Vec<Approval>,
    pub withdrawn: Vec<ApprovalId>,
    pub files: Vec<Changes>,
    pub mail: Vec<Outgoing>,
    pub audit: Vec<Audit>,
    pub spend: Vec<Spend>,
    /// The model call that had a reservation is over.
    pub ends_reservation: bool,
    /// The most that the next call can come to.
    pub reserves: Option<Amount>,
    /// Each with the code by which it can be undone, if it can.
    pub remembered: Vec<(memory::Change, Option<String>)>,
    pub skills: Vec<NewSkill>,
    pub unshared: Vec<RunId>,
    pub scheduled: Vec<ScheduleEdit>,
    pub firing_end: Option<FiringEnd>,
    pub family: Family,
    pub stamp: Stamp,
}

/// The part of a change that concerns a session's subagents, or its parent.
#[derive(Default)]
pub struct Family {
    pub spawned: Vec<Spawn>,
    pub passed_on: Vec<(Session, Input)>,
    /// The subagents whose reports were read, each with that report's round.
    pub collected: Vec<(SessionId, u32)>,
    pub stopping: Option<Stopping>,
    /// Where the session itself stands, if it is a subagent, and whether its card should show that now.
    pub report: Option<(Report, bool)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Afterwards {
    KeepWorking,
    /// Gives up the lease until there is new input.
    Rest,
    /// Gives up the lease with work left, for any worker to go on with at once.
    HandOver,
    /// Gives up the lease with work left, until the time has passed or a further input arrives.
    Wait(Duration),
}

impl Store {
    /// The events from which the session's state is rebuilt.
    pub async fn events(&self, lease: &Lease) -> anyhow::Result<Vec<Event>> {
        let (session, mut events) = (&lease.session, Vec::new());
        if let Some(version) = &lease.summary_version {
            let select = sql(
                "SELECT kind, version, event FROM journal JOIN sessions ON id = session_id AND seq = base_seq WHERE id = $1",
            );
            let stored =
                async { select.int(session.id.0).row(self.on()).await?.ok_or(LeaseLost)?.event() };
            let key = Key::Summary(&session.owner, session.id);
            events.push(self.cache.read(key, version, stored).await?.decode()?);
        }
        let select = sql("SELECT kind, version, event FROM journal WHERE session_id = $1
            AND seq >= (SELECT base_seq + $2 FROM sessions WHERE id = $1) ORDER BY seq");
        for row in
            select.int(session.id.0).int(i64::try_from(events.len())?).rows(self.on()).await?
        {
            events.push(row.event()?.decode()?);
        }
        Ok(events)
    }

    /// Fails with [`LeaseLost`], and stores nothing, if the lease has passed to another worker.
    pub async fn commit(
        &self,
        lease: &Lease,
        run: Option<&RunId>,
        change: &Change,
        afterwards: Afterwards,
    ) -> anyhow::Result<Option<Verdict>> {
        let session = &lease.session;
        let progressed = change.events.iter().any(|(_, event)| event.is_progress())
            || afterwards == Afterwards::Rest;

        let mut tx = self.begin().await?;
        if let Some(end) = &change.firing_end {
            tx.end_firing(session, end).await?;
        }
        if !session.lineage.is_empty() {
            tx.lock(session).await?;
        }
        let start = tx.prove_lease(lease, run, change, progressed).await?;
        tx.append(session, change, start).await?;
        tx.mark_taken(&change.taken, run).await?;
        tx.note_runs(session, change, start).await?;
        tx.keep_effects(session, change).await?;
        tx.direct_subagents(session, &change.family).await?;
        let rests = afterwards != Afterwards::KeepWorking
            && tx.release(session, afterwards, change.seen).await?;
        match &change.family.report {
            Some((report, _)) if rests => tx.rest_subagent(session, report).await?,
            Some((report, show)) if progressed => tx.note_progress(session, report, *show).await?,
            _ => {}
        }
        let verdict = tx.keep_accounts(session, change).await?;
        tx.commit().await?;
        if afterwards != Afterwards::KeepWorking {
            self.bells.ring(&Bell::Done);
        }
        Ok(verdict)
    }
}

impl Tx<'_> {
    /// Renews it and makes room for the events. Gives the first one's seq, and the time.
    async fn prove_lease(
        &mut self,
        lease: &Lease,
        run: Option<&RunId>,
        change: &Change,
        progressed: bool,
    ) -> anyhow::Result<(i64, i64)> {
        let count = i64::try_from(change.events.len())?;
        let events = || change.events.iter().map(|(_, event)| event);
        let base = events().rposition(Event::is_base).map(i64::try_from).transpose()?;
        let is_summarised =
            matches!(events().rfind(|event| event.is_base()), Some(Event::Compacted { .. }));
        let fenced = sql("UPDATE sessions SET last_seq = last_seq + $3, due_at = TIMER_MS + $4,
                base_seq = COALESCE(last_seq + 1 + $5, base_seq), losses = losses * $6, run_id = $7, last_commit = $9,
                summary_version = CASE WHEN $5 IS NULL THEN summary_version ELSE $8 END
            WHERE id = $1 AND fencing_token = $2 AND worker IS NOT NULL RETURNING last_seq, NOW_MS AS now")
        .int(lease.session.id.0)
        .int(lease.fence)
        .int(count)
        .int(self.store.lease_ms())
        .int(base)
        .int(i64::from(!progressed))
        .maybe_text(run)
        .maybe_text(is_summarised.then(|| random_code(16)))
        .text(&change.stamp.0);
        let fenced = fenced.row(self.on()).await?.ok_or(LeaseLost)?;
        Ok((fenced.int("last_seq")? - count + 1, fenced.int("now")?))
    }

    /// Four events to a statement, since most steps have no more.
    async fn append(
        &mut self,
        session: &Session,
        change: &Change,
        (first_seq, now): (i64, i64),
    ) -> anyhow::Result<()> {
        for (seq, events) in (first_seq..).step_by(4).zip(change.events.chunks(4)) {
            let mut insert = sql("INSERT INTO journal
                    (session_id, seq, owner, room, created_at, run_id, kind, version, event)
                SELECT $1, $2 + column1, $3, $4, $5, column2, column3, column4, column5
                FROM (VALUES (0, $6, $7, $8, $9), (1, $10, $11, $12, $13), (2, $14, $15, $16, $17),
                    (3, $18, $19, $20, $21)) AS events
                WHERE column4 IS NOT NULL")
            .int(session.id.0)
            .int(seq)
            .text(&session.owner)
            .text(session.place.room())
            .int(now);
            for nth in 0..4 {
                insert = match events.get(nth) {
                    Some((run, event)) => {
                        let StoredEvent { kind, version, json } = StoredEvent::encode(event)?;
                        insert.maybe_text(run.as_ref()).text(kind).int(version).text(json)
                    }
                    None => insert.text("").text("").int(None).text(""),
                };
            }
            insert.run(self.on()).await?;
        }
        Ok(())
    }

    async fn mark_taken(&mut self, inputs: &[InboxId], run: Option<&RunId>) -> anyhow::Result<()> {
        for input in inputs {
            let update = sql("UPDATE inbox SET input = NULL, run_id = $2 WHERE id = $1");
            update.int(input.0).maybe_text(run).run(self.on()).await?;
        }
        Ok(())
    }

    async fn keep_effects(&mut self, session: &Session, change: &Change) -> anyhow::Result<()> {
        for run in &change.unshared {
            self.share_run(&session.owner, run, false).await?;
        }
        for edit in &change.scheduled {
            self.edit_schedule(edit).await?;
        }
        for (change, undo) in &change.remembered {
            self.remember(&session.owner, change).await?;
            if let Some(code) = undo {
                self.keep_undo(session, code, change).await?;
            }
        }
        for approval in &change.asked {
            self.open_approval(session, approval).await?;
        }
        if !change.files.is_empty() {
            self.change_files(session, &change.files).await?;
        }
        for outgoing in &change.mail {
            self.post(&session.owner, &session.place, outgoing).await?;
        }
        for entry in &change.audit {
            self.audit(session, entry).await?;
        }
        // After the mail, which may hold the first version of a card that is withdrawn here.
        for approval in &change.withdrawn {
            crate::approvals::withdraw(self, approval).await?;
        }
        for skill in &change.skills {
            self.save_skill(session, skill).await?;
        }
        Ok(())
    }

    async fn change_files(&mut self, session: &Session, all: &[Changes]) -> anyhow::Result<()> {
        for changes in all {
            for path in &changes.deleted {
                self.delete_file(session, path).await?;
            }
            for file in &changes.written {
                self.save_file(session, file).await?;
            }
        }
        self.trim_results(session).await?;
        // Many files can take a good part of the lease to write.
        let renew = sql("UPDATE sessions SET due_at = TIMER_MS + $1 WHERE id = $2");
        renew.int(self.store.lease_ms()).int(session.id.0).run(self.on()).await.map(drop)
    }

    async fn keep_accounts(
        &mut self,
        session: &Session,
        change: &Change,
    ) -> anyhow::Result<Option<Verdict>> {
        if change.ends_reservation {
            self.end_reservation(session, Holder::Worker).await?;
        }
        for spend in &change.spend {
            self.spend(session, spend).await?;
        }
        let Some(estimate) = change.reserves else { return Ok(None) };
        self.reserve(session, Holder::Worker, estimate).await.map(Some)
    }

    /// Gives the lease back, and says whether the session has no work left.
    async fn release(
        &mut self,
        session: &Session,
        afterwards: Afterwards,
        seen: InboxId,
    ) -> anyhow::Result<bool> {
        let (delay, seen) = match afterwards {
            Afterwards::Wait(delay) => (Some(millis(delay)), seen),
            Afterwards::HandOver => (Some(0), InboxId::default()),
            Afterwards::Rest | Afterwards::KeepWorking => (None, InboxId::default()),
        };
        // The row is locked by now, so an input either shows here or finds the session without a worker.
        let release = sql("UPDATE sessions SET worker = NULL, due_at = (SELECT MIN(due) FROM (
                SELECT CASE WHEN not_before > TIMER_MS THEN not_before ELSE TIMER_MS END AS due
                FROM inbox WHERE session_id = $1 AND input IS NOT NULL AND id > $3
                UNION ALL SELECT TIMER_MS + $2) AS times)
            WHERE id = $1 RETURNING due_at - TIMER_MS AS delay, is_unattended")
        .int(session.id.0)
        .int(delay)
        .int(seen.0);
        let released = release.row(self.on()).await?.ok_or(LeaseLost)?;
        let delay = released.maybe_int("delay")?;
        if delay.is_some_and(|delay| delay <= 0) {
            self.bells.push(Queue::of(&released)?.bell(session.place.route()));
        }
        Ok(delay.is_none())
    }

    async fn direct_subagents(&mut self, session: &Session, family: &Family) -> anyhow::Result<()> {
        if !family.spawned.is_empty() {
            self.spawn(session, &family.spawned).await?;
        }
        for (subagent, round) in &family.collected {
            self.collect_report(*subagent, *round).await?;
        }
        for (subagent, input) in &family.passed_on {
            self.lock(subagent).await?;
            self.enqueue_once(subagent, &format!("reply/{}", random_code(16)), input).await?;
        }
        match family.stopping {
            Some(which) => self.stop_subagents(session, which).await,
            None => Ok(()),
        }
    }
}
