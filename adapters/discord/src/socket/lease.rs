//! Replicas take turns at the gateway, since each of their sessions would hear every event.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use parking_lot::Mutex;
use teamhand_protocol::Gateway;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, sleep_until, timeout},
};
use tracing::{info, warn};

use super::{End, session::Note};
use crate::Discord;

/// A click has to be answered within three seconds, a hand-over included.
const BETWEEN_ASKS: Duration = Duration::from_millis(500);
/// After a crash, what was heard since the last note is heard again.
const BETWEEN_NOTES: Duration = Duration::from_secs(1);
const TIME_TO_END: Duration = Duration::from_secs(2);

pub struct Turns {
    gateway: Arc<dyn Gateway>,
    /// None until this process has had a turn.
    note: Mutex<Option<Note>>,
    pub has_news: Notify,
}

/// The turn is ours for `length` from `since`, on this process's clock.
pub struct Term {
    since: Instant,
    length: Duration,
}

impl Turns {
    pub fn new(gateway: Arc<dyn Gateway>) -> Self {
        Self { gateway, note: Mutex::default(), has_news: Notify::new() }
    }

    pub fn note<T>(&self, act: impl FnOnce(&mut Note) -> T) -> T {
        act(self.note.lock().get_or_insert_default())
    }

    /// Stands by until the turn is ours.
    pub async fn take(&self, discord: &Discord) -> Term {
        loop {
            let since = Instant::now();
            match self.gateway.take_turn().await {
                Ok(Some(turn)) => {
                    *self.note.lock() = Some(Note::read(&turn.note));
                    discord.stands_by.store(false, Ordering::Relaxed);
                    return Term { since, length: turn.length };
                }
                Ok(None) if !discord.stands_by.swap(true, Ordering::Relaxed) => {
                    info!("Standing by: another replica holds the connection to Discord");
                }
                // The core says when its store is away.
                Ok(None) | Err(_) => {}
            }
            sleep(BETWEEN_ASKS).await;
        }
    }

    /// Renews the turn and its note, and returns once another process may have them.
    pub async fn keep(&self, Term { mut since, length }: Term) {
        let mut written = String::new();
        loop {
            let renewing = async {
                loop {
                    timeout(BETWEEN_NOTES.min(length / 3), self.has_news.notified()).await.ok();
                    let (asked, note) = (Instant::now(), self.note(|note| note.write()));
                    if (note != written || asked - since >= length / 3)
                        && let Ok(is_ours) = self.gateway.keep_turn(&note).await
                    {
                        return is_ours.then_some((asked, note));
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
            (since, written) = renewed;
        }
    }

    /// For what the next holder must know, whenever this one dies.
    pub(super) async fn write_down(&self) -> Result<(), End> {
        match self.gateway.keep_turn(&self.note(|note| note.write())).await {
            Ok(true) => Ok(()),
            Ok(false) => Err(End::lost("another replica has taken over")),
            Err(error) => Err(End::lost(error.to_string())),
        }
    }

    pub async fn end(&self) {
        let note = self.note.lock().as_ref().map(Note::write);
        // Failing that, the turn runs out by itself.
        timeout(TIME_TO_END, self.gateway.end_turn(note.as_deref())).await.ok();
    }
}
