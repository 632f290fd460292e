//! Keeps a card from being updated while a click on it is unanswered, which DingTalk forbids.

use std::{collections::HashMap, time::Duration};

use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use crate::ids::Track;

/// DingTalk stops waiting for the answer to a click after this long.
const DEADLINE: Duration = Duration::from_secs(2);
/// Time for an answer to arrive. Another replica may have taken the click, unseen from here.
const HEAD_START: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Callbacks(watch::Sender<HashMap<Track, usize>>);

/// Counts as answered once it is dropped.
pub struct Unanswered {
    open: watch::Sender<HashMap<Track, usize>>,
    track: Track,
}

impl Callbacks {
    pub fn begin(&self, track: Track) -> Unanswered {
        self.0.send_modify(|open| *open.entry(track.clone()).or_default() += 1);
        Unanswered { open: self.0.clone(), track }
    }

    pub async fn answered(&self, track: &Track) {
        let mut open = self.0.subscribe();
        let quiet = async {
            loop {
                open.wait_for(|open| !open.contains_key(track)).await.ok();
                sleep(HEAD_START).await;
                if !open.borrow().contains_key(track) {
                    break;
                }
            }
        };
        // Somebody who keeps clicking must not hold up the chat.
        timeout(DEADLINE * 5, quiet).await.ok();
    }
}

impl Drop for Unanswered {
    fn drop(&mut self) {
        self.open.send_modify(|open| match open.get_mut(&self.track) {
            Some(count) if *count > 1 => *count -= 1,
            _ => _ = open.remove(&self.track),
        });
    }
}
