//! Keeps a card from being updated while a click on it is unacknowledged, which DingTalk forbids.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use crate::ids::TrackId;

/// DingTalk stops waiting for the acknowledgement of a click after this long.
const ACK_TIMEOUT: Duration = Duration::from_secs(2);
/// Time for an acknowledgement to arrive, even from another replica, whose clicks are not seen.
const ACK_TRAVEL_TIME: Duration = Duration::from_millis(200);

/// A channel for each clicked card, whose receivers are its unacknowledged clicks.
#[derive(Default)]
pub struct PendingClicks(Mutex<HashMap<TrackId, watch::Sender<()>>>);

/// A click that counts as acknowledged once this is dropped.
pub type PendingClick = watch::Receiver<()>;

impl PendingClicks {
    pub fn begin(&self, track: TrackId) -> PendingClick {
        let mut cards = self.0.lock();
        cards.retain(|_, clicks| !clicks.is_closed());
        cards.entry(track).or_default().subscribe()
    }

    pub async fn wait_for_acks(&self, track: &TrackId) {
        let pending = || self.0.lock().get(track).filter(|clicks| !clicks.is_closed()).cloned();
        let quiet = async {
            loop {
                if let Some(clicks) = pending() {
                    clicks.closed().await;
                }
                sleep(ACK_TRAVEL_TIME).await;
                if pending().is_none() {
                    break;
                }
            }
        };
        // Somebody who keeps clicking must not hold up the chat.
        timeout(ACK_TIMEOUT * 5, quiet).await.ok();
    }
}
