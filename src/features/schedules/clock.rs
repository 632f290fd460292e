//! Queues a run for each due schedule, or skips it while the last is unfinished, and pauses those
//! that keep failing. It posts a notice of each skip or pause. Any replica may do this: each step
//! is a change to one row, which only one of them can make.

use jiff::Timestamp;
use rust_i18n::t;
use teamhand_protocol::{Content, Destination, Route};

use super::{Schedule, manage::pause_and_notify, storage};
use crate::{
    domain::SessionId,
    engine::scheduled_runs,
    store::{Outgoing, Store, inbox, outbox},
};

const MAX_FAILURES: i64 = 3;

/// Records finished runs and fires the due schedules on `routes`, the chat connections that this
/// process serves. A schedule made in a terminal therefore waits until that is open.
pub async fn tick(store: &Store, routes: &[Route]) -> anyhow::Result<()> {
    for (session, succeeded) in scheduled_runs::finished(store).await? {
        record_outcome(store, session, succeeded).await?;
    }
    for (schedule, now) in storage::schedules_due(store, routes).await? {
        fire(store, schedule, now).await?;
    }
    Ok(())
}

async fn fire(store: &Store, schedule: Schedule, now: Timestamp) -> anyhow::Result<()> {
    // Counting from now makes one firing of all that were missed.
    let next = schedule.next_after(now);
    let Schedule { id, owner, place, due: Some(due), .. } = &schedule else { return Ok(()) };
    let mut tx = store.begin().await?;
    inbox::session(&mut tx, owner, place).await?;
    if !storage::advance_schedule(&mut tx, &schedule, next).await? {
        return Ok(());
    }

    if let Some(earlier) = scheduled_runs::unfinished(&mut tx, &schedule.trigger()).await?.first() {
        let notice = Content::Notice(t!("schedules.skipped", task = schedule.quoted_task()).into());
        let notice = Outgoing::new(Destination::Place(place.clone()), notice);
        outbox::post(&mut tx, owner, place, &notice.once(format!("skipped/{}", earlier.0))).await?;
    } else {
        let key = format!("schedule/{id}/{}", due.as_millisecond());
        scheduled_runs::enqueue(&mut tx, &key, owner, place, schedule.run(*due)).await?;
    }
    tx.commit().await
}

/// Records how a scheduled run ended, and pauses a schedule that keeps failing. `succeeded` is None
/// for a run that a person stopped.
async fn record_outcome(
    store: &Store,
    session: SessionId,
    succeeded: Option<bool>,
) -> anyhow::Result<()> {
    let mut tx = store.begin().await?;
    if let Some((id, succeeded)) = scheduled_runs::delete(&mut tx, session).await?.zip(succeeded)
        && let Some((schedule, MAX_FAILURES..)) =
            storage::count_outcome(&mut tx, &id, succeeded).await?
    {
        let task = schedule.quoted_task();
        let notice = t!(
            "schedules.paused",
            noun = schedule.trigger().noun(),
            id = id,
            task = task,
            count = MAX_FAILURES
        );
        pause_and_notify(&mut tx, &schedule, notice.into()).await?;
    }
    tx.commit().await
}
