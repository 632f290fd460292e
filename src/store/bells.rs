//! Tells the tasks of this process of a commit. Other processes find out by polling.

use std::collections::HashMap;

use parking_lot::Mutex;
use teamhand_protocol::Route;
use tokio::sync::watch;

/// Each route has its own, since whoever hears one asks the database.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Bell {
    /// A session needs a worker.
    Work(Route),
    /// The same for a session of a schedule or a webhook, or one of its subagents.
    UnattendedWork(Route),
    /// The outbox has something to send.
    Mail(Route),
    /// A session was put down, or a message left the outbox.
    Done,
}

#[derive(Default)]
pub struct Bells(Mutex<HashMap<Bell, watch::Sender<()>>>);

impl Bells {
    pub fn listen(&self, bell: Bell) -> watch::Receiver<()> {
        self.0.lock().entry(bell).or_default().subscribe()
    }

    pub(super) fn ring(&self, bell: &Bell) {
        if let Some(listeners) = self.0.lock().get(bell) {
            listeners.send_replace(());
        }
    }
}
