//! The state of a fake platform, whose changes a test can wait for.

use parking_lot::Mutex;
use tokio::sync::watch;

use super::PATIENCE;

pub struct Watched<S> {
    /// Whoever changes it directly wakes nobody.
    pub state: Mutex<S>,
    pub changes: watch::Sender<()>,
    transcript: fn(&S) -> &[String],
}

impl<S> Watched<S> {
    pub fn new(state: S, transcript: fn(&S) -> &[String]) -> Self {
        Self { state: Mutex::new(state), changes: watch::Sender::new(()), transcript }
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut S) -> T) -> T {
        let result = change(&mut self.state.lock());
        self.changes.send_replace(());
        result
    }

    /// Looks after every change, for as long as it takes.
    pub async fn until<T>(&self, mut look: impl FnMut(&mut S) -> Option<T>) -> T {
        let mut changes = self.changes.subscribe();
        loop {
            if let Some(found) = look(&mut self.state.lock()) {
                return found;
            }
            changes.changed().await.unwrap();
        }
    }

    /// Panics with the transcript when patience runs out.
    pub async fn wait<T>(&self, what: &str, look: impl FnMut(&mut S) -> Option<T>) -> T {
        tokio::time::timeout(PATIENCE, self.until(look)).await.unwrap_or_else(|_| {
            let so_far = (self.transcript)(&self.state.lock()).join("\n");
            panic!("Waited in vain for {what}. So far:\n{so_far}\n")
        })
    }
}
