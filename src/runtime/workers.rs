//! Claims sessions that have work, and gives each a task for as long as that lasts.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use rust_i18n::t;
use teamhand_protocol::{Adapter, Content, Destination};
use tokio::{sync::Semaphore, time::timeout};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::Instrument;

use super::{Complaint, POLL, TIME_TO_FLUSH, leases::Leases};
use crate::{
    agent::{Agent, Signals},
    session::NewerFormat,
    store::{Bell, Lease, LeaseLost, Outgoing, is_outage, sit_out},
};

const CLAIMED_AT_ONCE: usize = 32;
/// How long a shutdown waits for replies that are being written, and calls that have side effects.
const GRACE: Duration = Duration::from_secs(20);
/// By now the agent would have stopped the run, if it could so much as read the session.
const HOPELESS_LOSSES: i64 = 5;

pub struct Workers {
    pub agent: Agent,
    leases: Leases,
    slots: Arc<Semaphore>,
    tasks: TaskTracker,
    closing: CancellationToken,
    overdue: CancellationToken,
}

impl Workers {
    pub fn new(agent: Agent, closing: CancellationToken) -> Arc<Self> {
        let slots = Arc::new(Semaphore::new(agent.limits.concurrent_runs.get() as usize));
        let (tasks, overdue) = Default::default();
        Arc::new(Self { agent, leases: Leases::new(), slots, tasks, closing, overdue })
    }

    pub async fn run(self: Arc<Self>, adapters: &[Arc<dyn Adapter>]) {
        let until_drained = async {
            join_all(adapters.iter().map(|adapter| self.dispatch(adapter))).await;
            self.tasks.close();
            let _ = timeout(GRACE, self.tasks.wait()).await;
            self.overdue.cancel();
            let _ = timeout(TIME_TO_FLUSH, self.tasks.wait()).await;
        };
        tokio::select! {
            () = until_drained => {}
            () = self.leases.keep(&self.agent.store) => {}
        }
    }

    async fn dispatch(self: &Arc<Self>, adapter: &Arc<dyn Adapter>) {
        let (store, route) = (&self.agent.store, adapter.route());
        let mut bell = store.bells().listen(Bell::Work(route.clone()));
        let mut complaint = Complaint::default();
        while let Some(Ok(first)) =
            self.closing.run_until_cancelled(self.slots.clone().acquire_owned()).await
        {
            let more = std::iter::from_fn(|| self.slots.clone().try_acquire_owned().ok());
            let slots: Vec<_> = [first].into_iter().chain(more).take(CLAIMED_AT_ONCE).collect();
            bell.mark_unchanged();
            let retakes_own = self.leases.are_renewed(store.lease());
            let claimed = store.claim(&self.leases.worker, &route, slots.len(), retakes_own).await;
            let claimed = complaint.about("claim work", claimed).unwrap_or_default();
            let more_may_wait = claimed.len() == slots.len();
            for (lease, slot) in claimed.into_iter().zip(slots) {
                let span = tracing::error_span!("session", id = lease.session.id.0);
                let (workers, adapter) = (self.clone(), adapter.clone());
                let work = async move {
                    workers.work(&lease, &*adapter).await;
                    drop(slot);
                };
                self.tasks.spawn(work.instrument(span));
            }
            if !more_may_wait {
                self.closing.run_until_cancelled(timeout(POLL, bell.changed())).await;
            }
        }
    }

    async fn work(&self, lease: &Lease, adapter: &dyn Adapter) {
        if lease.losses == HOPELESS_LOSSES
            && let Err(error) = Box::pin(self.own_up(lease)).await
        {
            tracing::error!("cannot tell the person that their session is stuck: {error:#}");
        }
        let holding = self.leases.hold(lease);
        let signals = Signals {
            stop: holding.stop.clone(),
            closing: self.closing.clone(),
            overdue: self.overdue.clone(),
        };
        match holding
            .lost
            .run_until_cancelled(Box::pin(self.agent.work(lease, adapter, signals)))
            .await
        {
            Some(Ok(())) => {}
            None => tracing::info!("{LeaseLost}"),
            Some(Err(error)) if error.is::<LeaseLost>() => tracing::info!("{error}"),
            Some(Err(error)) if error.is::<NewerFormat>() => {
                tracing::warn!("a session is left to other replicas: {error}");
                let _ = sit_out(|| self.agent.store.leave_to_newer(lease)).await;
            }
            Some(Err(error)) if is_outage(&error) => {
                tracing::warn!("work on a session goes on when the store is back: {error:#}");
                // Failing that, the lease runs out.
                let _ = sit_out(|| self.agent.store.give_back(lease, &error)).await;
            }
            // The lease runs out, and the next worker goes on from the journal.
            Some(Err(error)) => {
                tracing::error!("work on a session failed, and will be tried again: {error:#}")
            }
        }
    }

    async fn own_up(&self, lease: &Lease) -> anyhow::Result<()> {
        let session = &lease.session;
        let notice = Content::Failure(t!("session.stuck", id = session.id.0).into());
        let mut tx = self.agent.store.begin().await?;
        tx.post(
            &session.owner,
            &session.place,
            &Outgoing::new(Destination::Place(session.place.clone()), notice),
        )
        .await?;
        tx.commit().await
    }
}
