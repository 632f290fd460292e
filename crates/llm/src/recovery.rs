//! Decides what to do about each failed attempt at one step. Every remedy has a bound.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Candidate, ErrorClass, ModelError, Roster};

const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(120);
const RETRIES: u32 = 5;
/// For a server that is not there at all, and for any model that has a fallback behind it.
const FEW_RETRIES: u32 = 2;
const LONGEST_WAIT_WITH_FALLBACK: Duration = Duration::from_secs(10);
const SHRINKS: u32 = 4;
const COOL_DOWN: Duration = Duration::from_secs(60);
const LONGEST_COOL_DOWN: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Remedy {
    Wait(Duration),
    Shrink,
    Fallback,
    GiveUp,
}

pub struct Recovery<'r> {
    current: &'r Candidate,
    untried: std::vec::IntoIter<&'r Candidate>,
    retries: u32,
    shrinks: u32,
}

impl<'r> Recovery<'r> {
    pub fn new(roster: &'r Roster) -> Self {
        let mut untried = roster.in_order().into_iter();
        Self { current: untried.next().unwrap_or(&roster.main), untried, retries: 0, shrinks: 0 }
    }

    /// The model for the next attempt.
    pub fn model(&self) -> &'r Candidate {
        self.current
    }

    pub fn has_fallback(&self) -> bool {
        self.untried.len() > 0
    }

    pub fn after(&mut self, error: &ModelError) -> Remedy {
        match error.class {
            ErrorClass::RateLimit
            | ErrorClass::Overloaded
            | ErrorClass::Interrupted
            | ErrorClass::Unreachable => {
                self.wait(error).map_or_else(|| self.fall_back(error), Remedy::Wait)
            }
            ErrorClass::Auth | ErrorClass::Billing | ErrorClass::ModelMissing => {
                self.fall_back(error)
            }
            ErrorClass::Overflow if self.shrinks < SHRINKS => {
                self.shrinks += 1;
                error.window.inspect(|stated| self.current.learn_window(*stated));
                Remedy::Shrink
            }
            // These are faults of the request, and a fallback must not be a way round a filter.
            ErrorClass::Overflow | ErrorClass::ContentFilter | ErrorClass::BadRequest => {
                Remedy::GiveUp
            }
        }
    }

    fn wait(&mut self, error: &ModelError) -> Option<Duration> {
        let (retries, longest) = match (self.untried.len(), error.class) {
            (0, ErrorClass::Unreachable) => (FEW_RETRIES, LONGEST_WAIT),
            (0, _) => (RETRIES, LONGEST_WAIT),
            (1.., _) => (FEW_RETRIES, LONGEST_WAIT_WITH_FALLBACK),
        };
        if self.retries >= retries || error.retry_after.is_some_and(|asked| asked > longest) {
            return None;
        }
        let back_off = FIRST_WAIT * 2u32.pow(self.retries);
        self.retries += 1;
        // The jitter only ever adds, so that we never come back sooner than we were asked to.
        Some(error.retry_after.unwrap_or(back_off).mul_f64(rand::random_range(1.0..1.25)))
    }

    fn fall_back(&mut self, error: &ModelError) -> Remedy {
        self.current
            .cool_down(error.retry_after.unwrap_or_default().clamp(COOL_DOWN, LONGEST_COOL_DOWN));
        let Some(next) = self.untried.next() else { return Remedy::GiveUp };
        (self.current, self.retries, self.shrinks) = (next, 0, 0);
        Remedy::Fallback
    }
}
