//! SQL that reads, adds, advances, pauses and deletes schedules. An `Audience` is one person in one
//! room: it reads their schedules from that room or, in a DM, from every room.
//!
//! Rows are locked in this order: the owner's session, the scheduled run's session, the schedule.

use async_trait::async_trait;
use jiff::{Timestamp, tz::TimeZone};
use teamhand_protocol::{PersonId, RoomId, Route};

use super::Schedule;
use crate::{
    domain::{ScheduleId, Session},
    engine::tools::FeatureWrite,
    store::{Audience, On, Sql, SqlRow, Store, Tx, audience},
};

fn schedule_from(row: &SqlRow) -> anyhow::Result<Schedule> {
    Ok(Schedule {
        id: ScheduleId::new(row.text("id")?),
        owner: row.person("owner")?,
        place: row.json("place")?,
        task: row.json("task")?,
        cron: row.maybe_text("cron")?.map(Into::into),
        zone: TimeZone::get(row.text("zone")?)?,
        typed_urls: row.json("typed_urls")?,
        typed_names: row.json("typed_names")?,
        call: row.json("approved_call")?,
        due: row.maybe_int("due_at")?.map(Timestamp::from_millisecond).transpose()?,
        watch: row.maybe_text("watch")?.map(|_| row.json("watch")).transpose()?,
        watching_since: row
            .maybe_int("watching_since")?
            .map(Timestamp::from_millisecond)
            .transpose()?,
    })
}

pub async fn schedule(on: On<'_>, id: &ScheduleId) -> anyhow::Result<Option<Schedule>> {
    Sql::read("SELECT * FROM schedules WHERE id = $1")
        .text(id)
        .row(on)
        .await?
        .as_ref()
        .map(schedule_from)
        .transpose()
}

pub async fn lock_schedule(tx: &mut Tx<'_>, id: &ScheduleId) -> anyhow::Result<Option<Schedule>> {
    let select = Sql::read("SELECT * FROM schedules WHERE id = $1 FOR UPDATE");
    select.text(id).row(tx.on()).await?.as_ref().map(schedule_from).transpose()
}

/// Everybody's schedules and watches in one room.
pub async fn schedules_in(on: On<'_>, room: &RoomId) -> anyhow::Result<Vec<Schedule>> {
    let select = Sql::read("SELECT * FROM schedules WHERE room = $1 ORDER BY created_at, id");
    select.text(room).rows(on).await?.iter().map(schedule_from).collect()
}

/// The room's watches that are not paused.
pub async fn watches_in(store: &Store, room: &RoomId) -> anyhow::Result<Vec<Schedule>> {
    let select =
        Sql::read("SELECT * FROM schedules WHERE room = $1 AND watching_since IS NOT NULL");
    select.text(room).rows(store.on()).await?.iter().map(schedule_from).collect()
}

pub async fn schedules(store: &Store, audience: &Audience) -> anyhow::Result<Vec<Schedule>> {
    let select = Sql::read("SELECT * FROM schedules WHERE IN_AUDIENCE ORDER BY created_at, id");
    select.audience(audience)?.rows(store.on()).await?.iter().map(schedule_from).collect()
}

/// Everybody's, for the operator.
pub async fn all_schedules(store: &Store) -> anyhow::Result<Vec<Schedule>> {
    let select = Sql::read("SELECT * FROM schedules ORDER BY created_at, id").lengthy();
    select.rows(store.on()).await?.iter().map(schedule_from).collect()
}

/// How many the person has, in all rooms.
pub async fn count_schedules(store: &Store, audience: &Audience) -> anyhow::Result<usize> {
    let select = Sql::read("SELECT 1 FROM schedules WHERE owner IN (SELECT value FROM ID_LIST)");
    Ok(select.json(&audience.accounts())?.rows(store.on()).await?.len())
}

/// Returns the due schedules, each with the database's time. One whose last answer is still being
/// delivered waits for that.
pub async fn schedules_due(
    store: &Store,
    routes: &[Route],
) -> anyhow::Result<Vec<(Schedule, Timestamp)>> {
    let select = Sql::read(
        "SELECT *, NOW_MS AS now FROM schedules
        WHERE due_at <= NOW_MS AND route IN (SELECT value FROM ID_LIST)
        AND NOT EXISTS (SELECT 1 FROM scheduled_runs
            WHERE source = 'schedule/' || schedules.id AND outcome IS NOT NULL)
        ORDER BY due_at LIMIT 200",
    );
    let rows = select.json(&routes)?.rows(store.on()).await?;
    rows.iter()
        .map(|row| Ok((schedule_from(row)?, Timestamp::from_millisecond(row.int("now")?)?)))
        .collect()
}

/// Returns the person's schedules from every room, so use it only for a private reply.
pub async fn schedules_of(tx: &mut Tx<'_>, person: &PersonId) -> anyhow::Result<Vec<Schedule>> {
    let accounts = audience::accounts(tx.on(), person).await?;
    let select = Sql::read(
        "SELECT * FROM schedules WHERE owner IN (SELECT value FROM ID_LIST)
        ORDER BY created_at, id",
    );
    select.json(&accounts)?.rows(tx.on()).await?.iter().map(schedule_from).collect()
}

/// What the tool does to the stored schedules.
#[derive(Debug)]
pub enum ScheduleEdit {
    Add(Box<Schedule>),
    Remove(ScheduleId),
}

#[async_trait]
impl FeatureWrite for ScheduleEdit {
    async fn store(&self, tx: &mut Tx<'_>, _: &Session) -> anyhow::Result<()> {
        let schedule = match self {
            Self::Add(schedule) => schedule,
            Self::Remove(id) => return remove_schedule(tx, id).await,
        };
        Sql::write(
            "INSERT INTO schedules (id, owner, room, route, place, task, cron, zone, typed_urls,
            typed_names, approved_call, due_at, watch, watching_since, created_at)
            VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, NOW_MS)",
        )
        .text(&schedule.id)
        .text(&schedule.owner)
        .text(schedule.place.room())
        .text(schedule.place.route())
        .json(&schedule.place)?
        .json(&schedule.task)?
        .maybe_text(schedule.cron.as_ref())
        .text(schedule.zone.iana_name().unwrap_or("UTC"))
        .json(&schedule.typed_urls)?
        .json(&schedule.typed_names)?
        .json(&schedule.call)?
        .int(schedule.due.map(Timestamp::as_millisecond))
        .maybe_text(schedule.watch.as_ref().map(serde_json::to_string).transpose()?)
        .int(schedule.watching_since.map(Timestamp::as_millisecond))
        .run(tx.on())
        .await?;
        Ok(())
    }
}

pub async fn remove_schedule(tx: &mut Tx<'_>, id: &ScheduleId) -> anyhow::Result<()> {
    Sql::write("DELETE FROM schedules WHERE id = $1").text(id).run(tx.on()).await.map(drop)
}

/// Moves a schedule to its next time, or deletes a one-off. False if its due time changed since it
/// was read: another replica has fired it, or it was cancelled.
pub async fn advance_schedule(
    tx: &mut Tx<'_>,
    schedule: &Schedule,
    next: Option<Timestamp>,
) -> anyhow::Result<bool> {
    let statement = match schedule.cron {
        Some(_) => Sql::write("UPDATE schedules SET due_at = $1 WHERE id = $2 AND due_at = $3")
            .int(next.map(Timestamp::as_millisecond)),
        None => Sql::write("DELETE FROM schedules WHERE id = $1 AND due_at = $2"),
    };
    let due = schedule.due.map(Timestamp::as_millisecond);
    Ok(statement.text(&schedule.id).int(due).run(tx.on()).await? == 1)
}

/// Pauses the schedule or resumes it, and clears its failure count. Returns when it is next due.
pub async fn switch(
    tx: &mut Tx<'_>,
    schedule: &Schedule,
    is_on: bool,
) -> anyhow::Result<Option<Timestamp>> {
    let now = is_on.then(Timestamp::now);
    let (due, since) =
        (now.and_then(|now| schedule.next_after(now)), now.filter(|_| schedule.watch.is_some()));
    let update = Sql::write(
        "UPDATE schedules SET due_at = $2, watching_since = $3, failures = 0 WHERE id = $1",
    );
    let update = update
        .text(&schedule.id)
        .int(due.map(Timestamp::as_millisecond))
        .int(since.map(Timestamp::as_millisecond));
    update.run(tx.on()).await.map(|_| due)
}

/// Sets who the schedule runs for. The call that was approved for its runs lapses, since it would
/// go out in that person's name.
pub async fn set_owner(tx: &mut Tx<'_>, id: &ScheduleId, owner: &PersonId) -> anyhow::Result<()> {
    let update =
        Sql::write("UPDATE schedules SET owner = $2, approved_call = 'null' WHERE id = $1");
    update.text(id).text(owner).run(tx.on()).await.map(drop)
}

/// Counts a run's outcome. Returns the schedule and its consecutive failures, if it still exists.
pub async fn count_outcome(
    tx: &mut Tx<'_>,
    id: &ScheduleId,
    succeeded: bool,
) -> anyhow::Result<Option<(Schedule, i64)>> {
    let update =
        Sql::write("UPDATE schedules SET failures = (failures + 1) * $1 WHERE id = $2 RETURNING *");
    let row = update.flag(!succeeded).text(id).row(tx.on()).await?;
    row.map(|row| Ok((schedule_from(&row)?, row.int("failures")?))).transpose()
}
