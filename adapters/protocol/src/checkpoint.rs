//! How far the attempts at one delivery have got.

use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};

use crate::rate_limit;

/// The first try at a part, and one repeat.
const MAX_UNCONFIRMED: u32 = 2;

/// An adapter's notes on a delivery. The outbox stores them after an attempt that did not finish,
/// and gives them to the next one, in whichever process. They hold no secret.
#[derive(Debug, Default)]
pub struct Checkpoint(Mutex<State>);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct State {
    progress: Option<String>,
    unconfirmed: u32,
    is_shown: bool,
}

impl Checkpoint {
    pub fn new(progress: Option<String>, unconfirmed: u32) -> Self {
        Self(Mutex::new(State { progress, unconfirmed, is_shown: false }))
    }

    /// The adapter's progress as JSON, if it has saved any.
    pub fn to_json(&self) -> Option<String> {
        self.0.lock().progress.clone()
    }

    /// The default if nothing was saved.
    pub fn load<T: DeserializeOwned + Default>(&self) -> T {
        self.to_json().and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default()
    }

    pub fn update<T: Serialize + DeserializeOwned + Default>(&self, change: impl FnOnce(&mut T)) {
        let mut progress = self.load();
        change(&mut progress);
        self.0.lock().progress = serde_json::to_string(&progress).ok();
        rate_limit::reset_calls();
    }

    /// Records that the content is in the chat, and only the removal of what it replaces is left.
    pub fn mark_shown(&self) {
        self.0.lock().is_shown = true;
    }

    pub fn is_shown(&self) -> bool {
        self.0.lock().is_shown
    }

    /// How many tries at the current part may have got through, with no way to tell.
    pub fn unconfirmed(&self) -> u32 {
        self.0.lock().unconfirmed
    }

    /// Records that the outcome of every try so far is known.
    pub fn confirm(&self) {
        self.0.lock().unconfirmed = 0;
    }

    /// Posts one part, unless two tries at it may have got through already. It then counts as
    /// posted, and the result is None.
    pub async fn post_at_most_twice<T, E>(
        &self,
        post: impl Future<Output = Result<T, E>>,
        is_unconfirmed: fn(&E) -> bool,
    ) -> Result<Option<T>, E> {
        if self.unconfirmed() >= MAX_UNCONFIRMED {
            tracing::warn!(
                "A message was sent twice without a confirmation, and is not sent again"
            );
            self.confirm();
            return Ok(None);
        }
        let outcome = post.await;
        match &outcome {
            Ok(_) => self.confirm(),
            Err(error) => self.0.lock().unconfirmed += u32::from(is_unconfirmed(error)),
        }
        outcome.map(Some)
    }

    fn state(&self) -> State {
        self.0.lock().clone()
    }
}

impl Clone for Checkpoint {
    fn clone(&self) -> Self {
        Self(Mutex::new(self.state()))
    }
}

impl PartialEq for Checkpoint {
    fn eq(&self, other: &Self) -> bool {
        self.state() == other.state()
    }
}

impl Eq for Checkpoint {}
