//! Decides whether a run waits for a model that is down, records the outage in the journal, and
//! tells the person in the chat. The run releases its worker between retries.

use std::time::Duration;

use rust_i18n::t;
use teamhand_llm::{ModelError, RecoveryAction};
use teamhand_protocol::Content;

use super::ending;
use crate::{
    domain::{Event, Outage},
    engine::session::ActiveSession,
};

/// A first retry that is due sooner than this keeps its worker.
const MIN_DELAY: Duration = Duration::from_secs(2);
const MAX_DELAY: Duration = Duration::from_secs(60);

/// After the last model has failed: the delay, if the session is to be released and retried later.
/// Otherwise `remedy` applies, which becomes `GiveUp` once the outage has lasted too long.
pub fn retry_delay(
    session: &ActiveSession<'_>,
    error: &ModelError,
    remedy: &mut RecoveryAction,
) -> Option<Duration> {
    let limit = Duration::from_secs(session.limits.seconds_waiting_for_model.into());
    let outage = current_outage(session);
    let is_quick = matches!(*remedy, RecoveryAction::Wait(delay) if delay < MIN_DELAY);
    // Somebody at a terminal can see the failure and ask again.
    let may_wait = !limit.is_zero() && !session.is_in_terminal() && error.class.is_transient();
    if !may_wait || is_quick && outage.is_none() {
        return None;
    }
    let (elapsed, asked) =
        (outage.map(|it| elapsed(session, it)).unwrap_or_default(), error.retry_after);
    if elapsed.saturating_add(asked.unwrap_or_default()) >= limit {
        *remedy = RecoveryAction::GiveUp;
        return None;
    }
    let delay = match asked {
        Some(asked) => asked.max(MAX_DELAY.min(elapsed / 10)),
        None => (elapsed / 4).clamp(MIN_DELAY, MAX_DELAY),
    };
    Some(delay.mul_f64(rand::random_range(1.0..1.25)))
}

/// Records the outage, and tells the person once it has lasted long enough to be noticed.
pub fn record(session: &mut ActiveSession<'_>, delay: Duration, error: &ModelError) {
    let known = current_outage(session);
    let mut outage =
        known.unwrap_or(Outage { since: session.journal.store().timer_now(), is_announced: false });
    let noticed_after = Duration::from_secs(session.limits.seconds_before_status.into());
    let is_watched = session.journal.is_watched();
    if is_watched && !outage.is_announced && elapsed(session, outage) + delay >= noticed_after {
        outage.is_announced = true;
        let minutes = session.limits.seconds_waiting_for_model.div_ceil(60);
        let notice = t!("model.waiting", minutes = minutes);
        let notice = ending::with_detail(session.hooks, &notice, error);
        session.journal.say(Content::Notice(notice));
    }
    if known != Some(outage) {
        session.journal.record(Event::ModelAwaited(outage));
    }
}

fn current_outage(session: &ActiveSession<'_>) -> Option<Outage> {
    session.state().run.as_ref()?.outage
}

fn elapsed(session: &ActiveSession<'_>, outage: Outage) -> Duration {
    session.journal.store().timer_now().duration_since(outage.since).try_into().unwrap_or_default()
}
