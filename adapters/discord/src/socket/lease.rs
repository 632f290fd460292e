//! Takes, renews and releases the lease that lets one replica at a time connect to Discord, or each
//! would get every event. The core (`Gateway`) stores it, with the state that resumes the session.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use teamhand_kit::{ApiError, Result};
use teamhand_protocol::Gateway;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, sleep_until, timeout},
};
use tracing::{info, warn};

use super::session::ResumeState;

/// How often a standby asks for the lease. A click has three seconds, a hand-over included.
const ACQUIRE_INTERVAL: Duration = Duration::from_millis(500);
/// How often a changed state is stored. After a crash, the events since then are replayed.
const SAVE_INTERVAL: Duration = Duration::from_secs(1);
const RELEASE_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Lease {
    gateway: Arc<dyn Gateway>,
    /// None until this process has held the lease.
    state: Mutex<Option<ResumeState>>,
    /// Notify this to store the state before the next interval.
    pub save_soon: Notify,
}

/// The lease is held for `length` from `since`, on this process's clock.
pub struct Term {
    since: Instant,
    length: Duration,
}

impl Lease {
    pub fn new(gateway: Arc<dyn Gateway>) -> Self {
        Self { gateway, state: Mutex::default(), save_soon: Notify::new() }
    }

    pub fn with_state<T>(&self, act: impl FnOnce(&mut ResumeState) -> T) -> T {
        act(self.state.lock().get_or_insert_default())
    }

    /// Waits for the lease, and sets `is_standby` for as long as another replica holds it.
    pub async fn acquire(&self, is_standby: &AtomicBool) -> Term {
        loop {
            let since = Instant::now();
            match self.gateway.acquire_socket_lease().await {
                Ok(Some(lease)) => {
                    let state = serde_json::from_str(&lease.state).unwrap_or_default();
                    *self.state.lock() = Some(state);
                    is_standby.store(false, Ordering::Relaxed);
                    return Term { since, length: lease.duration };
                }
                Ok(None) if !is_standby.swap(true, Ordering::Relaxed) => {
                    info!("Standing by: another replica holds the connection to Discord");
                }
                // An error is not logged here, since the core logs an outage of its store.
                Ok(None) | Err(_) => {}
            }
            sleep(ACQUIRE_INTERVAL).await;
        }
    }

    /// Renews the lease and stores the state. Returns once another process may have the lease.
    pub async fn keep_renewed(&self, Term { mut since, length }: Term) {
        let mut saved = String::new();
        loop {
            let renewing = async {
                loop {
                    timeout(SAVE_INTERVAL.min(length / 3), self.save_soon.notified()).await.ok();
                    let (asked, state) = (Instant::now(), self.with_state(|it| it.to_json()));
                    if (state != saved || asked - since >= length / 3)
                        && let Ok(is_ours) = self.gateway.renew_socket_lease(&state).await
                    {
                        return is_ours.then_some((asked, state));
                    }
                }
            };
            let renewed = tokio::select! {
                biased;
                () = sleep_until(since + length) => None,
                renewed = renewing => renewed,
            };
            let Some(renewed) = renewed else {
                return warn!("Letting go of the connection to Discord: its lease was not renewed");
            };
            (since, saved) = renewed;
        }
    }

    /// Stores the state now, for what the next holder must know even if this one dies.
    pub async fn save(&self) -> Result<()> {
        match self.gateway.renew_socket_lease(&self.with_state(|it| it.to_json())).await {
            Ok(true) => Ok(()),
            Ok(false) => Err(ApiError::Transient("another replica has taken over".into())),
            Err(error) => Err(ApiError::Transient(error.to_string())),
        }
    }

    /// Lets another replica take over at once. If that fails, the lease runs out by itself.
    pub async fn release(&self) {
        let state = self.state.lock().as_ref().map(ResumeState::to_json);
        timeout(RELEASE_TIMEOUT, self.gateway.release_socket_lease(state.as_deref())).await.ok();
    }
}
