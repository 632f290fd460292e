//! Writes a worker's pending changes in one transaction: journal events, outgoing messages,
//! approvals, files, audit entries, spending and subagents. It also renews or releases the lease.

use std::sync::Arc;

use tokio::sync::Semaphore;

use crate::{
    domain::{ApprovalId, Event, RunId, ScheduledRunEnd, Session},
    engine::{
        approvals::{self, Request},
        budgets::{self, Amount, Budgets, DailyCap, ReservationHolder, ReserveOutcome, Spend},
        runs, scheduled_runs,
        subagents::SubagentWrites,
        tools::FeatureWrite,
        workspace::{self, FileChanges},
    },
    store::{
        CallAudit, CommitId, InboxId, Lease, LeaseAction, Outgoing, Store, Tx, Wakeup, audit,
        inbox, journal, outbox, retry_outages,
    },
};

/// The most commits at once. Thousands of runs can get their replies together, and one that waits
/// for a permit takes little memory.
const MAX_CONCURRENT_COMMITS: usize = 256;

/// What a worker has done since it last wrote. It is stored whole or not at all.
#[derive(Default)]
pub struct PendingWrites {
    /// The inbox entries that the worker has handled.
    pub taken: Vec<InboxId>,
    /// The newest input that the worker has looked at, whether or not it took it.
    pub seen: InboxId,
    /// Added through [`Journal::record`](super::Journal::record), which also applies them.
    pub(super) events: Vec<(Option<RunId>, Event)>,
    pub(super) asked: Vec<Request>,
    pub(super) withdrawn: Vec<ApprovalId>,
    pub files: Vec<FileChanges>,
    pub outbox: Vec<Outgoing>,
    pub audit: Vec<CallAudit>,
    pub(super) spend: Vec<Spend>,
    pub(super) caps: Vec<DailyCap>,
    /// The model call that had a reservation is over.
    pub ends_reservation: bool,
    /// The budget to reserve: the most that the next model call can cost.
    pub(super) reserves: Option<Amount>,
    /// The runs whose requests are no longer shared with the admins.
    pub unshared: Vec<RunId>,
    pub of_features: Vec<Box<dyn FeatureWrite>>,
    pub scheduled_run_end: Option<ScheduledRunEnd>,
    pub subagents: SubagentWrites,
    pub(super) id: CommitId,
}

/// Stores the workers' pending writes.
pub struct Committer {
    pub store: Store,
    pub budgets: Arc<Budgets>,
    /// A trace is to be sent for each run that ends.
    wants_traces: bool,
    permits: Semaphore,
}

impl Committer {
    pub fn new(store: Store, budgets: Arc<Budgets>, wants_traces: bool) -> Self {
        Self { store, budgets, wants_traces, permits: Semaphore::new(MAX_CONCURRENT_COMMITS) }
    }

    /// Commits once, however many tries that takes. Fails with
    /// [`LeaseLost`](crate::store::LeaseLost), and stores nothing, if the lease has passed to
    /// another worker.
    pub async fn commit(
        &self,
        lease: &Lease,
        run: Option<&RunId>,
        writes: &PendingWrites,
        lease_action: LeaseAction,
    ) -> anyhow::Result<Option<ReserveOutcome>> {
        let (_permit, mut was_tried) = (self.permits.acquire().await?, false);
        Box::pin(retry_outages(|| {
            let is_retry = std::mem::replace(&mut was_tried, true);
            async move {
                if is_retry && journal::has_committed(&self.store, lease, &writes.id).await? {
                    return Ok(None);
                }
                self.try_commit(lease, run, writes, lease_action).await
            }
        }))
        .await
    }

    async fn try_commit(
        &self,
        lease: &Lease,
        run: Option<&RunId>,
        writes: &PendingWrites,
        lease_action: LeaseAction,
    ) -> anyhow::Result<Option<ReserveOutcome>> {
        let session = &lease.session;
        let progressed = writes.events.iter().any(|(_, event)| event.is_progress())
            || lease_action == LeaseAction::Idle;
        let mut tx = self.store.begin().await?;
        if let Some(end) = &writes.scheduled_run_end {
            scheduled_runs::record_end(&mut tx, session, end).await?;
        }
        if !session.lineage.is_empty() {
            inbox::lock(&mut tx, session).await?;
        }
        let (events, id) = (&writes.events, &writes.id);
        let start =
            journal::renew_and_reserve(&mut tx, lease, run, (events, id), progressed).await?;
        journal::append(&mut tx, session, events, start).await?;
        journal::mark_taken(&mut tx, &writes.taken, run).await?;
        runs::update_run_rows(&mut tx, session, events, start, self.wants_traces).await?;
        write_effects(&mut tx, session, writes).await?;
        writes.subagents.store(&mut tx, session).await?;

        let releases = lease_action != LeaseAction::KeepWorking;
        let is_idle =
            releases && journal::release(&mut tx, session, lease_action, writes.seen).await?;
        if is_idle || progressed {
            writes.subagents.store_report(&mut tx, session, is_idle).await?;
        }
        let reserved = self.write_spending(&mut tx, session, writes).await?;
        tx.commit().await?;
        if releases {
            self.store.wakeups.notify(&Wakeup::Done);
        }
        Ok(reserved)
    }

    async fn write_spending(
        &self,
        tx: &mut Tx<'_>,
        session: &Session,
        writes: &PendingWrites,
    ) -> anyhow::Result<Option<ReserveOutcome>> {
        let holder = ReservationHolder::Worker;
        if writes.ends_reservation {
            budgets::end_reservation(tx, session, holder).await?;
        }
        for spend in &writes.spend {
            budgets::spend(tx, &self.budgets, session, spend).await?;
            budgets::charge_caps(tx, &self.budgets, &writes.caps, spend).await?;
        }
        let Some(estimate) = writes.reserves else { return Ok(None) };
        if let Some(budget) = budgets::spent_cap(tx, &self.budgets, &writes.caps).await? {
            return Ok(Some(ReserveOutcome::Spent(budget)));
        }
        budgets::reserve(tx, &self.budgets, session, holder, estimate).await.map(Some)
    }
}

async fn write_effects(
    tx: &mut Tx<'_>,
    session: &Session,
    writes: &PendingWrites,
) -> anyhow::Result<()> {
    // First, since its locks come before those that a post takes.
    if !writes.files.is_empty() {
        workspace::change_files(tx, session, &writes.files).await?;
    }
    for run in &writes.unshared {
        runs::share_run(tx, &session.owner, run, false).await?;
    }
    for write in &writes.of_features {
        write.store(tx, session).await?;
    }
    for request in &writes.asked {
        approvals::open_request(tx, session, request).await?;
    }

    for outgoing in &writes.outbox {
        outbox::post(tx, &session.owner, &session.place, outgoing).await?;
    }
    for entry in &writes.audit {
        audit::audit(tx, session, entry).await?;
    }
    // After the outbox, which may hold the first version of a card that is withdrawn here.
    approvals::withdraw(tx, &writes.withdrawn).await
}
