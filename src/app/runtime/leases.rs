//! The sessions that this process holds: renews their leases, and passes on stops.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use crate::{
    domain::{SessionId, WorkerId, random_code},
    engine::jobs::ErrorLog,
    store::{InboxId, Lease, Store, inbox, leases},
};

/// A stop may have reached any replica, so the store is asked, though only while something runs.
const STOP_POLL: Duration = Duration::from_millis(250);

pub struct Leases {
    pub worker: WorkerId,
    held: Mutex<HashMap<SessionId, Held>>,
    added: Notify,
    renewed_at: Mutex<Instant>,
}

struct Held {
    fence: i64,
    stop: watch::Sender<InboxId>,
    lost: CancellationToken,
}

/// Keeps a lease renewed until it is dropped.
pub struct Holding<'l> {
    leases: &'l Leases,
    lease: &'l Lease,
    pub stop: watch::Receiver<InboxId>,
    pub lost: CancellationToken,
}

impl Drop for Holding<'_> {
    fn drop(&mut self) {
        let (mut held, id) = (self.leases.held.lock(), self.lease.session.id);
        if held.get(&id).is_some_and(|held| held.fence == self.lease.fence) {
            held.remove(&id);
        }
    }
}

impl Leases {
    pub fn new() -> Self {
        Self {
            worker: WorkerId::new(random_code(12)),
            held: Mutex::default(),
            added: Notify::new(),
            renewed_at: Instant::now().into(),
        }
    }

    pub fn hold<'l>(&'l self, lease: &'l Lease) -> Holding<'l> {
        let ((sender, stop), lost) = (watch::channel(InboxId::default()), CancellationToken::new());
        let held = Held { fence: lease.fence, stop: sender, lost: lost.clone() };
        // After a long pause this process can claim a session that one of its own tasks still has.
        if let Some(stale) = self.held.lock().insert(lease.session.id, held) {
            stale.lost.cancel();
        }
        self.added.notify_one();
        Holding { leases: self, lease, stop, lost }
    }

    /// If so, a lease of ours that has run out is one that no task holds. If not, this process
    /// has stalled, and must not take its runs away from itself.
    pub fn are_renewed(&self, lease: Duration) -> bool {
        self.renewed_at.lock().elapsed() < lease * 2 / 3
    }

    /// Never returns.
    pub async fn keep(&self, store: &Store) {
        tokio::join!(self.renew(store), self.pass_on_stops(store), store.watch_for_outages());
    }

    async fn renew(&self, store: &Store) {
        let (mut errors, mut is_behind) = (ErrorLog::default(), false);
        loop {
            // What was missed has to be renewed before other replicas lose patience.
            sleep(if is_behind { STOP_POLL } else { store.lease() / 3 }).await;
            let mut fences: HashMap<_, _> =
                self.held.lock().iter().map(|(id, held)| (*id, held.fence)).collect();
            let (ids, asked) = (Vec::from_iter(fences.keys().copied()), Instant::now());
            let outcome = match ids.is_empty() {
                true => Ok(Default::default()),
                false => leases::renew(store, &self.worker, &ids).await,
            };
            let Some((renewed, skipped_some)) = errors.report("renew leases", outcome) else {
                is_behind = true;
                continue;
            };
            (is_behind, *self.renewed_at.lock()) = (skipped_some, asked);
            for id in renewed {
                fences.remove(&id);
            }
            let held = self.held.lock();
            let lost = fences
                .iter()
                .filter_map(|(id, fence)| held.get(id).filter(|held| held.fence == *fence));
            lost.for_each(|held| held.lost.cancel());
        }
    }

    async fn pass_on_stops(&self, store: &Store) {
        let mut errors = ErrorLog::default();
        loop {
            while self.held.lock().is_empty() {
                self.added.notified().await;
            }
            sleep(STOP_POLL).await;
            let stops = errors.report("look for stops", inbox::interruptions(store).await);
            let held = self.held.lock();
            for (session, input) in stops.into_iter().flatten() {
                if let Some(held) = held.get(&session) {
                    held.stop.send_modify(|newest| *newest = input.max(*newest));
                }
            }
        }
    }
}
