//! Fires the schedules that are due, and pauses those that keep failing. Any replica may do either:
//! each step is a change to one row, which only one of them can make.

use jiff::Timestamp;
use rust_i18n::t;
use teamhand_protocol::{Content, Destination, Route};

use super::{Firing, Schedule, Trigger, shown};
use crate::{
    session::SessionId,
    store::{Outgoing, Store},
    text::{inline_code, one_line},
};

const MOST_FAILURES: i64 = 3;

/// A schedule waits for a process that has its route, so a terminal's waits until that is open.
pub async fn tick(store: &Store, routes: &[Route]) -> anyhow::Result<()> {
    for (session, succeeded) in store.finished_firings().await? {
        take_stock(store, session, succeeded).await?;
    }
    for (schedule, now) in store.schedules_due(routes).await? {
        fire(store, schedule, now).await?;
    }
    Ok(())
}

async fn fire(store: &Store, schedule: Schedule, now: Timestamp) -> anyhow::Result<()> {
    // Counting from now makes one firing of all that were missed.
    let next = schedule.next_after(now);
    let Schedule { id, owner, place, due: Some(due), .. } = &schedule else { return Ok(()) };
    let mut tx = store.begin().await?;
    tx.session(owner, place).await?;
    if !tx.advance_schedule(&schedule, next).await? {
        return Ok(());
    }
    let trigger = match schedule.cron {
        Some(_) => Trigger::Recurring(id.clone()),
        None => Trigger::Once(id.clone()),
    };
    if let Some(earlier) = tx.open_firings(&trigger).await?.first() {
        let notice = Content::Notice(t!("schedules.skipped", id = id).into());
        let notice = Outgoing::new(Destination::Place(place.clone()), notice);
        tx.post(owner, place, &notice.once(format!("skipped/{}", earlier.0))).await?;
    } else {
        let firing = Firing {
            trigger,
            task: schedule.task.clone(),
            due: *due,
            due_locally: shown(*due, &schedule.zone),
            typed_urls: schedule.typed_urls.clone(),
            payload: None,
        };
        tx.fire(&format!("schedule/{id}/{}", due.as_millisecond()), owner, place, firing).await?;
    }
    tx.commit().await
}

/// `succeeded` is None for a run that a person stopped.
async fn take_stock(
    store: &Store,
    session: SessionId,
    succeeded: Option<bool>,
) -> anyhow::Result<()> {
    let mut tx = store.begin().await?;
    if let Some((id, succeeded)) = tx.close_firing(session).await?.zip(succeeded)
        && let Some((schedule, MOST_FAILURES..)) = tx.count_outcome(&id, succeeded).await?
    {
        tx.reset_schedule(&id, None).await?;
        let task = inline_code(&one_line(&schedule.task, 100));
        let notice = t!("schedules.paused", id = id, task = task, count = MOST_FAILURES);
        // Its room may be the very thing that fails.
        let to = Destination::private(&schedule.owner, &schedule.place);
        let notice = Outgoing::new(to, Content::Failure(notice.into()));
        tx.post(&schedule.owner, &schedule.place, &notice).await?;
    }
    tx.commit().await
}
