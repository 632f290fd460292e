//! Cancels, pauses, resumes or hands over a schedule or a watch. If somebody other than its owner does
//! that, it is audited and the owner is told. The caller has checked their right.

use rust_i18n::t;
use teamhand_protocol::{Content, Destination, Person, PersonId};
use teamhand_text::one_line;

use super::{Schedule, listing::MAX_LISTED_TASK_CHARS, storage};
use crate::{
    store::{AuditAction, Outgoing, Tx, audience, audit::audit_action, outbox},
    text::{Locale, code_block, inline_code, local_time},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Cancel,
    Pause,
    Resume,
    TakeOver(PersonId),
}

impl Change {
    /// Its name in the audit log and the locale files.
    fn act(&self) -> &'static str {
        match self {
            Self::Cancel => "schedule_cancelled",
            Self::Pause => "schedule_paused",
            Self::Resume => "schedule_resumed",
            Self::TakeOver(_) => "schedule_taken_over",
        }
    }
}

/// Makes the change and says what came of it, or why it cannot be made. `by` is None for the operator.
pub async fn change(
    tx: &mut Tx<'_>,
    schedule: &Schedule,
    change: &Change,
    by: Option<&Person>,
) -> anyhow::Result<Result<String, String>> {
    let Schedule { id, owner, place, .. } = schedule;
    let (noun, task) = (schedule.trigger().noun(), schedule.quoted_task());
    let reply = match change {
        Change::Cancel => {
            storage::remove_schedule(tx, id).await?;
            t!(
                if schedule.watch.is_some() { "watches.cancelled" } else { "schedules.cancelled" },
                task = task
            )
        }
        Change::Pause if schedule.is_one_off() => return Ok(Err(t!("schedules.runs_once").into())),
        Change::Pause => {
            storage::switch(tx, schedule, false).await?;
            t!("schedules.now_paused", noun = noun, task = task, id = id)
        }
        Change::Resume => {
            let due = if schedule.is_paused() {
                storage::switch(tx, schedule, true).await?
            } else {
                schedule.due
            };
            match due {
                Some(due) => {
                    t!("schedules.resumed", task = task, time = local_time(due, &schedule.zone))
                }
                None => t!("watches.resumed", task = task),
            }
        }
        Change::TakeOver(new)
            if !schedule.is_of_room() || new.platform != place.platform || new == owner =>
        {
            return Ok(Err(t!("schedules.cannot_take").into()));
        }
        Change::TakeOver(new) => take_over(tx, schedule, new).await?.into(),
    };
    let accounts = audience::accounts(tx.on(), owner).await?;
    if by.is_some_and(|by| accounts.contains(&by.id)) {
        return Ok(Ok(reply.into()));
    }
    Locale::unscoped(report(tx, schedule, change, by)).await?;
    // Its owner may have paused it to stop just that message.
    if *change == Change::Resume && schedule.is_paused() && schedule.call.is_some() {
        storage::set_owner(tx, id, owner).await?;
        return Ok(Ok(format!("{reply}\n\n{}", t!("schedules.call_lapsed"))));
    }
    Ok(Ok(reply.into()))
}

/// It will run with its new owner's rights, so it is paused until they have read what a list
/// leaves out: the rest of a long task, and a watch's tools.
async fn take_over(tx: &mut Tx<'_>, schedule: &Schedule, new: &PersonId) -> anyhow::Result<String> {
    let (id, task) = (&schedule.id, schedule.shown_task());
    storage::set_owner(tx, id, new).await?;
    let mut reply = vec![
        t!("schedules.taken_over", noun = schedule.trigger().noun()),
        code_block(&task).into(),
    ];
    reply.extend(
        schedule.watch.as_ref().map(|watch| code_block(&super::limits_in_words(watch)).into()),
    );
    reply.extend(schedule.call.is_some().then(|| t!("schedules.call_lapsed")));
    if schedule.is_paused()
        || schedule.watch.is_some()
        || task.chars().count() > MAX_LISTED_TASK_CHARS && !schedule.is_one_off()
    {
        storage::switch(tx, schedule, false).await?;
        reply.push(t!("schedules.read_and_resume", id = id));
    }
    Ok(reply.join("\n\n"))
}

async fn report(
    tx: &mut Tx<'_>,
    schedule: &Schedule,
    change: &Change,
    by: Option<&Person>,
) -> anyhow::Result<()> {
    let (Schedule { owner, place, .. }, act) = (schedule, change.act());
    audit_action(
        tx,
        AuditAction { act, by: by.map(|it| &it.id), on: "schedule", whose: Some(owner), run: None },
    )
    .await?;
    let who =
        by.map_or(t!("schedules.the_operator"), |it| inline_code(&one_line(&it.name, 80)).into());
    let (task, noun) = (schedule.quoted_task(), schedule.trigger().noun().to_lowercase());
    let notice = t!(format!("schedules.by_other.{act}"), who = who, noun = noun, task = task);
    outbox::post(
        tx,
        owner,
        place,
        &Outgoing::new(Destination::private(owner, place), Content::Notice(notice.into())),
    )
    .await
}

/// Pauses it for a fault. The notice is private, since posting in its room may be what fails.
pub async fn pause_and_notify(
    tx: &mut Tx<'_>,
    schedule: &Schedule,
    notice: String,
) -> anyhow::Result<()> {
    let Schedule { owner, place, .. } = schedule;
    storage::switch(tx, schedule, false).await?;
    outbox::post(
        tx,
        owner,
        place,
        &Outgoing::new(Destination::private(owner, place), Content::Failure(notice)),
    )
    .await
}

/// Ends the schedules of somebody who has left. What recurs in a room is only paused, and the room is
/// told, so that one of its owners can take it over.
pub async fn revoke(tx: &mut Tx<'_>, person: &PersonId) -> anyhow::Result<u64> {
    let mut changed = 0;
    for schedule in storage::schedules_of(tx, person).await?.iter().filter(|it| it.owner == *person)
    {
        let Schedule { id, place, .. } = schedule;
        if schedule.is_one_off() || !schedule.is_of_room() {
            storage::remove_schedule(tx, id).await?;
        } else if schedule.is_paused() {
            continue;
        } else {
            storage::switch(tx, schedule, false).await?;
            storage::set_owner(tx, id, person).await?;
            let notice = t!(
                "schedules.owner_left",
                what = schedule.trigger().title(&schedule.task),
                id = id
            );
            let notice =
                Outgoing::new(Destination::Place(place.clone()), Content::Notice(notice.into()));
            outbox::post(tx, person, place, &notice).await?;
        }
        changed += 1;
    }
    Ok(changed)
}
