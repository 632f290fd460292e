//! Schedules, and the runs that they and webhooks have started.
//!
//! Rows are locked in this order: the owner's own session, a firing's session, the schedule.

use jiff::{Timestamp, tz::TimeZone};
use teamhand_protocol::{Destination, PersonId, Place, Route};

use super::{
    Store, Tx, links,
    sql::{Row, sql},
};
use crate::{
    gateway::Audience,
    schedules::{Firing, FiringEnd, Schedule, ScheduleEdit, ScheduleId, Trigger},
    session::{Input, RELAYS_KEPT, Session, SessionId, random_code},
};

fn schedule_from(row: &Row) -> anyhow::Result<Schedule> {
    Ok(Schedule {
        id: ScheduleId::new(row.text("id")?),
        owner: row.person("owner")?,
        place: row.json("place")?,
        task: row.json("task")?,
        cron: row.maybe_text("cron")?.map(Into::into),
        zone: TimeZone::get(row.text("zone")?)?,
        typed_urls: row.json("typed_urls")?,
        due: row.maybe_int("due_at")?.map(Timestamp::from_millisecond).transpose()?,
    })
}

fn source(trigger: &Trigger) -> String {
    match trigger {
        Trigger::Once(id) | Trigger::Recurring(id) => format!("schedule/{id}"),
        Trigger::Webhook(name) => format!("webhook/{name}"),
    }
}

impl Store {
    pub async fn schedules(&self, audience: &Audience) -> anyhow::Result<Vec<Schedule>> {
        let select = sql("SELECT * FROM schedules WHERE IN_AUDIENCE ORDER BY created_at, id");
        select.audience(audience)?.rows(self.on()).await?.iter().map(schedule_from).collect()
    }

    /// How many the person has, in all rooms.
    pub async fn count_schedules(&self, audience: &Audience) -> anyhow::Result<usize> {
        let select = sql("SELECT 1 FROM schedules WHERE owner IN (SELECT value FROM ID_LIST)");
        Ok(select.json(&audience.accounts())?.rows(self.on()).await?.len())
    }

    /// Each with the database's time. One whose last answer is still on its way waits for that.
    pub async fn schedules_due(
        &self,
        routes: &[Route],
    ) -> anyhow::Result<Vec<(Schedule, Timestamp)>> {
        let select = sql("SELECT *, NOW_MS AS now FROM schedules
            WHERE due_at <= NOW_MS AND route IN (SELECT value FROM ID_LIST)
            AND NOT EXISTS (SELECT 1 FROM firings
                WHERE source = 'schedule/' || schedules.id AND outcome IS NOT NULL)
            ORDER BY due_at LIMIT 200");
        let rows = select.json(&routes)?.rows(self.on()).await?;
        rows.iter()
            .map(|row| Ok((schedule_from(row)?, Timestamp::from_millisecond(row.int("now")?)?)))
            .collect()
    }

    /// Those that have ended and have nothing left to send, and whether an answer got through,
    /// if only by DM. None for one that was stopped.
    pub async fn finished_firings(&self) -> anyhow::Result<Vec<(SessionId, Option<bool>)>> {
        let select = sql("SELECT session_id, CASE WHEN EXISTS (SELECT 1 FROM outbox AS o
                    WHERE o.lane = f.lane AND o.created_at >= f.created_at AND o.owner = f.owner
                    AND o.kind = 'answer' AND o.failure IS NOT NULL AND o.posted IS NULL AND o.is_overtaken = 0)
                THEN 'failed' ELSE outcome END AS outcome
            FROM firings AS f WHERE outcome IS NOT NULL AND NOT EXISTS (SELECT 1 FROM outbox AS o
                WHERE o.lane = f.lane AND o.due_at IS NOT NULL AND o.owner = f.owner
                AND o.is_overtaken = 0 AND o.kind = 'answer')
            LIMIT 200");
        let read = |row: &Row| {
            let outcome = Some(row.text("outcome")?).filter(|outcome| *outcome != "stopped");
            Ok((SessionId(row.int("session_id")?), outcome.map(|outcome| outcome == "answered")))
        };
        select.lengthy().rows(self.on()).await?.iter().map(read).collect()
    }
}

impl Tx<'_> {
    /// From every room, and so only for a reply that nobody else reads.
    pub async fn schedules_of(&mut self, person: &PersonId) -> anyhow::Result<Vec<Schedule>> {
        let accounts = links::accounts(self.on(), person).await?;
        let select = sql("SELECT * FROM schedules WHERE owner IN (SELECT value FROM ID_LIST)
            ORDER BY created_at, id");
        select.json(&accounts)?.rows(self.on()).await?.iter().map(schedule_from).collect()
    }

    pub(super) async fn edit_schedule(&mut self, edit: &ScheduleEdit) -> anyhow::Result<()> {
        let schedule = match edit {
            ScheduleEdit::Add(schedule) => schedule,
            ScheduleEdit::Remove(id) => return self.remove_schedule(id).await,
        };
        sql("INSERT INTO schedules (id, owner, room, route, place, task, cron, zone, typed_urls,
            due_at, created_at) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, NOW_MS)")
        .text(&schedule.id)
        .text(&schedule.owner)
        .text(schedule.place.room())
        .text(schedule.place.route())
        .json(&schedule.place)?
        .json(&schedule.task)?
        .maybe_text(schedule.cron.as_ref())
        .text(schedule.zone_name())
        .json(&schedule.typed_urls)?
        .int(schedule.due.map(Timestamp::as_millisecond))
        .run(self.on())
        .await?;
        Ok(())
    }

    pub async fn remove_schedule(&mut self, id: &ScheduleId) -> anyhow::Result<()> {
        sql("DELETE FROM schedules WHERE id = $1").text(id).run(self.on()).await?;
        Ok(())
    }

    /// False if it is no longer due when it was read to be: another replica has fired it, or it
    /// was cancelled.
    pub async fn advance_schedule(
        &mut self,
        schedule: &Schedule,
        next: Option<Timestamp>,
    ) -> anyhow::Result<bool> {
        let statement = match schedule.cron {
            Some(_) => sql("UPDATE schedules SET due_at = $1 WHERE id = $2 AND due_at = $3")
                .int(next.map(Timestamp::as_millisecond)),
            None => sql("DELETE FROM schedules WHERE id = $1 AND due_at = $2"),
        };
        let due = schedule.due.map(Timestamp::as_millisecond);
        Ok(statement.text(&schedule.id).int(due).run(self.on()).await? == 1)
    }

    /// Pauses it or resumes it, with a clean record.
    pub async fn reset_schedule(
        &mut self,
        id: &ScheduleId,
        due: Option<Timestamp>,
    ) -> anyhow::Result<()> {
        let update = sql("UPDATE schedules SET due_at = $1, failures = 0 WHERE id = $2");
        update.int(due.map(Timestamp::as_millisecond)).text(id).run(self.on()).await?;
        Ok(())
    }

    /// Gives the schedule and its failures in a row, if it is still there.
    pub async fn count_outcome(
        &mut self,
        id: &ScheduleId,
        succeeded: bool,
    ) -> anyhow::Result<Option<(Schedule, i64)>> {
        let update =
            sql("UPDATE schedules SET failures = (failures + 1) * $1 WHERE id = $2 RETURNING *");
        let row = update.int(i64::from(!succeeded)).text(id).row(self.on()).await?;
        row.map(|row| Ok((schedule_from(&row)?, row.int("failures")?))).transpose()
    }

    /// Gives the firing a session, and calls for a worker. False if there was one under this key.
    pub async fn fire(
        &mut self,
        key: &str,
        owner: &PersonId,
        place: &Place,
        firing: Firing,
    ) -> anyhow::Result<bool> {
        let session = self.session_by_key(key, owner, place, &[]).await?;
        let Some(event) = self.note_event(&session, key).await? else { return Ok(false) };
        sql("UPDATE sessions SET is_unattended = 1 WHERE id = $1")
            .int(session.id.0)
            .run(self.on())
            .await?;
        sql("INSERT INTO firings (session_id, owner, room, lane, source, created_at)
            VALUES ($1, $2, $3, $4, $5, NOW_MS)")
        .int(session.id.0)
        .text(owner)
        .text(place.room())
        .text(place.key())
        .text(source(&firing.trigger))
        .run(self.on())
        .await?;
        self.enqueue(&session, event, &Input::Fired(firing.into())).await.map(|()| true)
    }

    pub async fn open_firings(&mut self, trigger: &Trigger) -> anyhow::Result<Vec<SessionId>> {
        let select = sql("SELECT session_id FROM firings WHERE source = $1 AND outcome IS NULL");
        let rows = select.text(source(trigger)).rows(self.on()).await?;
        rows.iter().map(|row| Ok(SessionId(row.int("session_id")?))).collect()
    }

    /// It comes first in its transaction, since it locks the owner's session.
    pub(super) async fn end_firing(
        &mut self,
        session: &Session,
        end: &FiringEnd,
    ) -> anyhow::Result<()> {
        let outcome = match end {
            FiringEnd::Answered(_) => "answered",
            FiringEnd::Stopped => "stopped",
            FiringEnd::Failed => "failed",
        };
        // Nobody talks in a place that only the configuration names.
        if let (FiringEnd::Answered(relay), false) = (end, session.place.is_only_named()) {
            self.leave_word(session, &Input::Relayed(relay.clone())).await?;
        }
        let update = sql("UPDATE firings SET outcome = $1 WHERE session_id = $2");
        update.text(outcome).int(session.id.0).run(self.on()).await?;
        Ok(())
    }

    /// No worker is called, so it is read with the owner's next message. Only the latest are kept.
    async fn leave_word(&mut self, firing: &Session, word: &Input) -> anyhow::Result<()> {
        let own = self.session(&firing.owner, &firing.place).await?;
        if let Some(event) = self.note_event(&own, &format!("relay/{}", random_code(16))).await? {
            self.fill_event(event, word).await?;
        }
        sql("DELETE FROM inbox WHERE id IN (SELECT id FROM inbox
            WHERE session_id = $1 AND input IS NOT NULL AND key LIKE 'relay/%'
            ORDER BY id DESC LIMIT 100 OFFSET $2)")
        .int(own.id.0)
        .int(i64::try_from(RELAYS_KEPT)?)
        .run(self.on())
        .await?;
        Ok(())
    }

    /// Gives its schedule, unless it had none or another replica has closed it.
    pub async fn close_firing(&mut self, session: SessionId) -> anyhow::Result<Option<ScheduleId>> {
        let delete = sql("DELETE FROM firings WHERE session_id = $1 RETURNING source");
        let Some(row) = delete.int(session.0).row(self.on()).await? else { return Ok(None) };
        Ok(row.text("source")?.strip_prefix("schedule/").map(ScheduleId::new))
    }

    /// Where the person's message of this name was sent.
    pub async fn destination_of(
        &mut self,
        owner: &PersonId,
        slot: &str,
    ) -> anyhow::Result<Option<Destination>> {
        let select = sql("SELECT destination FROM outbox WHERE slot = $1 AND owner = $2 LIMIT 1");
        let row = select.text(slot).text(owner).row(self.on()).await?;
        row.map(|row| row.json("destination")).transpose()
    }
}
