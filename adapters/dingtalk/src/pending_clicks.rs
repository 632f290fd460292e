//! Keeps a card from being updated while a click on it is unacknowledged, which DingTalk forbids.

use std::{collections::HashMap, time::Duration};

use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use crate::ids::TrackId;

/// DingTalk stops waiting for the acknowledgement of a click after this long.
const ACK_TIMEOUT: Duration = Duration::from_secs(2);
/// Time for an acknowledgement to arrive, even from another replica, whose clicks are not seen
/// here.
const ACK_TRAVEL_TIME: Duration = Duration::from_millis(200);

/// How many unacknowledged clicks each card has.
#[derive(Default)]
pub struct PendingClicks(watch::Sender<HashMap<TrackId, usize>>);

/// A click that counts as acknowledged once this is dropped.
pub struct PendingClick {
    open: watch::Sender<HashMap<TrackId, usize>>,
    track: TrackId,
}

impl PendingClicks {
    pub fn begin(&self, track: TrackId) -> PendingClick {
        self.0.send_modify(|open| *open.entry(track.clone()).or_default() += 1);
        PendingClick { open: self.0.clone(), track }
    }

    pub async fn wait_for_acks(&self, track: &TrackId) {
        let mut open = self.0.subscribe();
        let quiet = async {
            loop {
                open.wait_for(|open| !open.contains_key(track)).await.ok();
                sleep(ACK_TRAVEL_TIME).await;
                if !open.borrow().contains_key(track) {
                    break;
                }
            }
        };
        // Somebody who keeps clicking must not hold up the chat.
        timeout(ACK_TIMEOUT * 5, quiet).await.ok();
    }
}

impl Drop for PendingClick {
    fn drop(&mut self) {
        self.open.send_modify(|open| match open.get_mut(&self.track) {
            Some(count) if *count > 1 => *count -= 1,
            _ => _ = open.remove(&self.track),
        });
    }
}
