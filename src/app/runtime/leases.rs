//! Tracks this process's leases, each of which gives it sole use of a session for a time. It renews
//! them in the store, cancels work whose lease is lost, and forwards people's stop requests.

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

/// How often the store is asked for stop requests, which may have reached any replica. It is asked
/// only while something runs.
const STOP_POLL_INTERVAL: Duration = Duration::from_millis(250);

pub struct Leases {
    pub worker: WorkerId,
    held: Mutex<HashMap<SessionId, HeldLease>>,
    added: Notify,
    renewed_at: Mutex<Instant>,
}

struct HeldLease {
    fencing_token: i64,
    stop: watch::Sender<InboxId>,
    lost: CancellationToken,
}

/// Keeps a lease renewed until it is dropped.
pub struct LeaseGuard<'l> {
    leases: &'l Leases,
    lease: &'l Lease,
    pub stop: watch::Receiver<InboxId>,
    pub lost: CancellationToken,
}

impl Drop for LeaseGuard<'_> {
    fn drop(&mut self) {
        let (mut held, id) = (self.leases.held.lock(), self.lease.session.id);
        if held.get(&id).is_some_and(|held| held.fencing_token == self.lease.fencing_token) {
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

    pub fn hold<'l>(&'l self, lease: &'l Lease) -> LeaseGuard<'l> {
        let ((sender, stop), lost) = (watch::channel(InboxId::default()), CancellationToken::new());
        let held =
            HeldLease { fencing_token: lease.fencing_token, stop: sender, lost: lost.clone() };
        // After a long pause this process can claim a session that one of its own tasks still has.
        if let Some(stale) = self.held.lock().insert(lease.session.id, held) {
            stale.lost.cancel();
        }
        self.added.notify_one();
        LeaseGuard { leases: self, lease, stop, lost }
    }

    /// Whether renewals are on time. If so, an expired lease of ours is one that no task holds. If
    /// not, this process has stalled, and must not take its runs away from itself.
    pub fn are_renewed(&self, lease: Duration) -> bool {
        self.renewed_at.lock().elapsed() < lease * 2 / 3
    }

    /// Renews leases, forwards stop requests and watches for outages, forever.
    pub async fn maintain(&self, store: &Store) {
        tokio::join!(self.renew(store), self.forward_stops(store), store.watch_for_outages());
    }

    async fn renew(&self, store: &Store) {
        let (mut errors, mut is_behind) = (ErrorLog::default(), false);
        loop {
            // After a missed renewal, retries soon, before other replicas take the sessions over.
            sleep(if is_behind { STOP_POLL_INTERVAL } else { store.lease / 3 }).await;
            let mut tokens: HashMap<_, _> =
                self.held.lock().iter().map(|(id, held)| (*id, held.fencing_token)).collect();
            let (ids, asked_at) = (Vec::from_iter(tokens.keys().copied()), Instant::now());
            let outcome = match ids.is_empty() {
                true => Ok(Default::default()),
                false => leases::renew(store, &self.worker, &ids).await,
            };
            let Some((renewed, skipped_some)) = errors.report("renew leases", outcome) else {
                is_behind = true;
                continue;
            };
            (is_behind, *self.renewed_at.lock()) = (skipped_some, asked_at);
            for id in renewed {
                tokens.remove(&id);
            }
            let held = self.held.lock();
            let lost = tokens
                .iter()
                .filter_map(|(id, token)| held.get(id).filter(|held| held.fencing_token == *token));
            lost.for_each(|held| held.lost.cancel());
        }
    }

    async fn forward_stops(&self, store: &Store) {
        let mut errors = ErrorLog::default();
        loop {
            while self.held.lock().is_empty() {
                self.added.notified().await;
            }
            sleep(STOP_POLL_INTERVAL).await;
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
