//! Waits for a model that is down. The run gives its worker back between tries.

use std::time::Duration;

use rust_i18n::t;
use teamhand_protocol::Content;

use super::Work;
use crate::{
    model::{ModelError, Remedy},
    session::{Event, Outage},
};

/// A first retry that is due sooner than this keeps its worker.
const MIN_DELAY: Duration = Duration::from_secs(2);
const MAX_DELAY: Duration = Duration::from_secs(60);

/// What to do when the last model of the roster has failed.
pub(super) enum AfterFailure {
    Follow(Remedy),
    /// Put the session down for this long.
    RetryLater(Duration),
}

impl Work<'_> {
    /// `remedy` is what recovery within the step would do.
    pub(super) fn after_last_model(&self, error: &ModelError, remedy: Remedy) -> AfterFailure {
        let limit = Duration::from_secs(self.limits.seconds_waiting_for_model.into());
        let outage = self.outage();
        let is_quick = matches!(remedy, Remedy::Wait(delay) if delay < MIN_DELAY);
        // Somebody at a terminal can see the failure and ask again.
        let may_wait = !limit.is_zero() && !self.is_in_terminal() && error.class.is_transient();
        if !may_wait || is_quick && outage.is_none() {
            return AfterFailure::Follow(remedy);
        }
        let (elapsed, asked) =
            (outage.map(|it| self.elapsed(it)).unwrap_or_default(), error.retry_after);
        if elapsed.saturating_add(asked.unwrap_or_default()) >= limit {
            return AfterFailure::Follow(Remedy::GiveUp);
        }
        let delay = match asked {
            Some(asked) => asked.max(MAX_DELAY.min(elapsed / 10)),
            None => (elapsed / 4).clamp(MIN_DELAY, MAX_DELAY),
        };
        AfterFailure::RetryLater(delay.mul_f64(rand::random_range(1.0..1.25)))
    }

    /// Records the outage, and tells the person once it has lasted long enough to be noticed.
    pub(super) fn retry_later(&mut self, delay: Duration, error: &ModelError) {
        let known = self.outage();
        let mut outage =
            known.unwrap_or(Outage { since: self.agent.store.timer_now(), is_announced: false });
        let noticed_after = Duration::from_secs(self.limits.seconds_before_status.into());
        let is_watched = self.role().is_none() && self.state().unattended.is_none();
        if is_watched && !outage.is_announced && self.elapsed(outage) + delay >= noticed_after {
            outage.is_announced = true;
            let minutes = self.limits.seconds_waiting_for_model.div_ceil(60);
            let notice = t!("model.waiting", minutes = minutes);
            self.journal.say(Content::Notice(self.with_detail(&notice, error)));
        }
        if known != Some(outage) {
            self.journal.record(Event::ModelAwaited(outage));
        }
        self.retry_in = Some(delay);
    }

    fn outage(&self) -> Option<Outage> {
        self.state().run.as_ref()?.outage
    }

    fn elapsed(&self, outage: Outage) -> Duration {
        self.agent.store.timer_now().duration_since(outage.since).try_into().unwrap_or_default()
    }
}
