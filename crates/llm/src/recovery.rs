//! Decides what follows a failed model call: a retry, a smaller prompt, a fallback model, or giving
//! up. Each has a limit. It also lowers a model's known window, or puts the model last in the
//! order, for the whole process. The caller does the waiting, since it may store the wait.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{ConfiguredModel, ErrorClass, ModelError, ModelSet};

/// The delay before the first retry. It doubles with each further one.
const MIN_DELAY: Duration = Duration::from_millis(500);
const MAX_DELAY: Duration = Duration::from_secs(120);
const MAX_RETRIES: u32 = 5;
/// The retry limit for an unreachable server, and for any model that has a fallback.
const MAX_QUICK_RETRIES: u32 = 2;
const MAX_DELAY_WITH_FALLBACK: Duration = Duration::from_secs(10);
const MAX_SHRINKS: u32 = 4;
/// The bounds on how long a failed model stays last in the order.
const MIN_COOLDOWN: Duration = Duration::from_secs(60);
const MAX_COOLDOWN: Duration = Duration::from_secs(3600);

/// What to do after a failure. It is stored in the journal, so its serde form must not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RecoveryAction {
    /// Retry the same model after this delay.
    Wait(Duration),
    /// Retry with a smaller prompt.
    Shrink,
    /// Try the next model.
    Fallback,
    GiveUp,
}

/// The state of the attempts at one request.
pub struct Recovery<'r> {
    current: &'r ConfiguredModel,
    untried: std::vec::IntoIter<&'r ConfiguredModel>,
    retries: u32,
    shrinks: u32,
}

impl<'r> Recovery<'r> {
    pub fn new(models: &'r ModelSet) -> Self {
        let mut untried = models.in_order().into_iter();
        Self { current: untried.next().unwrap_or(&models.main), untried, retries: 0, shrinks: 0 }
    }

    /// The model for the next attempt.
    pub fn model(&self) -> &'r ConfiguredModel {
        self.current
    }

    pub fn has_fallback(&self) -> bool {
        self.untried.len() > 0
    }

    /// Records a failed attempt, and says what to do next.
    pub fn after(&mut self, error: &ModelError) -> RecoveryAction {
        if let Some(delay) = self.retry_delay(error) {
            return RecoveryAction::Wait(delay);
        }
        match error.class {
            ErrorClass::Overflow if self.shrinks < MAX_SHRINKS => {
                self.shrinks += 1;
                error.window.inspect(|stated| self.current.learn_window(*stated));
                RecoveryAction::Shrink
            }
            // These are faults of the request, and a fallback must not bypass a filter.
            ErrorClass::Overflow | ErrorClass::ContentFilter | ErrorClass::BadRequest => {
                RecoveryAction::GiveUp
            }
            _ => self.fall_back(error),
        }
    }

    /// The delay before a retry, or None if the model is not to be retried.
    fn retry_delay(&mut self, error: &ModelError) -> Option<Duration> {
        let (max_retries, max_delay) = match error.class {
            class if !class.is_transient() => return None,
            _ if self.has_fallback() => (MAX_QUICK_RETRIES, MAX_DELAY_WITH_FALLBACK),
            ErrorClass::Unreachable => (MAX_QUICK_RETRIES, MAX_DELAY),
            _ => (MAX_RETRIES, MAX_DELAY),
        };
        let delay = error.retry_after.unwrap_or(MIN_DELAY * (1 << self.retries));
        if self.retries >= max_retries || delay > max_delay {
            return None;
        }
        self.retries += 1;
        // The jitter only adds, so that a retry is never sooner than the provider asked.
        Some(delay.mul_f64(rand::random_range(1.0..1.25)))
    }

    fn fall_back(&mut self, error: &ModelError) -> RecoveryAction {
        let cooldown = error.retry_after.unwrap_or_default().clamp(MIN_COOLDOWN, MAX_COOLDOWN);
        self.current.breaker.open(cooldown, ());
        let Some(next) = self.untried.next() else { return RecoveryAction::GiveUp };
        (self.current, self.retries, self.shrinks) = (next, 0, 0);
        RecoveryAction::Fallback
    }
}
