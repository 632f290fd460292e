//! Sessions and what waits for them.

use anyhow::Context;
use teamhand_protocol::{PersonId, Place, RoomId};

use super::{
    Store, Tx,
    sql::{Row, sql},
};
use crate::session::{Input, RunId, Session, SessionId};

/// Grows with each input of a session.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct InboxId(pub(super) i64);

pub(super) fn session_key(owner: &PersonId, place: &Place) -> String {
    format!("{}/{:?}", place.key(), owner.user.as_str())
}

pub(super) fn session_from(row: &Row) -> anyhow::Result<Session> {
    let owner = row.text("owner")?.parse().map_err(anyhow::Error::msg)?;
    Ok(Session { id: SessionId(row.int("id")?), owner, place: row.json("place")? })
}

impl Tx<'_> {
    /// Finds or makes the person's session in the place, and locks it.
    pub async fn session(&mut self, owner: &PersonId, place: &Place) -> anyhow::Result<Session> {
        let upsert = sql("INSERT INTO sessions (key, owner, room, route, place, created_at)
            VALUES ($1, $2, $3, $4, $5, NOW_MS)
            ON CONFLICT (key) DO UPDATE SET place = excluded.place
            RETURNING id, owner, place")
        .text(session_key(owner, place))
        .text(owner)
        .text(place.room())
        .text(place.route())
        .json(place)?;
        session_from(&upsert.row(self.on()).await?.context("the session was not stored")?)
    }

    /// Locks the person's sessions in the room that are working, or waiting for a click.
    pub async fn sessions_at_work(
        &mut self,
        owner: &PersonId,
        room: &RoomId,
    ) -> anyhow::Result<Vec<Session>> {
        let select = sql("SELECT id, owner, place FROM sessions WHERE owner = $1 AND room = $2
            AND (due_at IS NOT NULL OR EXISTS (SELECT 1 FROM approvals
                WHERE session_id = sessions.id AND closed_at IS NULL))
            ORDER BY id FOR UPDATE");
        select.text(owner).text(room).rows(self.on()).await?.iter().map(session_from).collect()
    }

    /// Locks the session, if this is its active run.
    pub async fn session_running(
        &mut self,
        id: SessionId,
        run: &RunId,
    ) -> anyhow::Result<Option<Session>> {
        let select =
            sql("SELECT id, owner, place FROM sessions WHERE id = $1 AND run_id = $2 FOR UPDATE");
        select.int(id.0).text(run).row(self.on()).await?.as_ref().map(session_from).transpose()
    }

    /// Notes that the platform delivered an event. Returns None if it had done so before.
    pub async fn note_event(
        &mut self,
        session: &Session,
        key: &str,
    ) -> anyhow::Result<Option<InboxId>> {
        let insert = sql("INSERT INTO inbox (key, owner, room, session_id, interrupts, created_at)
            VALUES ($1, $2, $3, $4, 0, NOW_MS) ON CONFLICT (key) DO NOTHING RETURNING id")
        .text(key)
        .text(&session.owner)
        .text(session.place.room())
        .int(session.id.0);
        Ok(insert.row(self.on()).await?.map(|row| row.int("id").map(InboxId)).transpose()?)
    }

    /// Makes a noted event an input of its session, and calls for a worker.
    pub async fn enqueue(
        &mut self,
        session: &Session,
        event: InboxId,
        input: &Input,
    ) -> anyhow::Result<()> {
        sql("UPDATE inbox SET input = $1, interrupts = $2 WHERE id = $3")
            .json(input)?
            .int(i64::from(input.interrupts()))
            .int(event.0)
            .run(self.on())
            .await?;
        // A session that has a worker keeps its lease; that worker looks again before it lets go.
        sql("UPDATE sessions SET due_at = NOW_MS WHERE id = $1 AND due_at IS NULL")
            .int(session.id.0)
            .run(self.on())
            .await?;
        self.made_work = true;
        Ok(())
    }

    /// Gives the session an input, unless it already had one under this key.
    pub async fn enqueue_once(
        &mut self,
        session: &Session,
        key: &str,
        input: &Input,
    ) -> anyhow::Result<()> {
        match self.note_event(session, key).await? {
            Some(event) => self.enqueue(session, event, input).await,
            None => Ok(()),
        }
    }
}

impl Store {
    /// The oldest inputs that the journal has not taken in yet.
    pub async fn inputs(&self, session: SessionId) -> anyhow::Result<Vec<(InboxId, Input)>> {
        let select = sql("SELECT id, input FROM inbox
            WHERE session_id = $1 AND input IS NOT NULL ORDER BY id LIMIT 200");
        let rows = select.int(session.0).rows(self.on()).await?;
        rows.iter().map(|row| Ok((InboxId(row.int("id")?), row.json("input")?))).collect()
    }

    /// The inputs, of any session, that should not wait for the current step to end.
    pub async fn interruptions(&self) -> anyhow::Result<Vec<(SessionId, InboxId)>> {
        let select = sql("SELECT id, session_id FROM inbox
            WHERE input IS NOT NULL AND interrupts = 1 ORDER BY id DESC LIMIT 1000");
        let rows = select.rows(self.on()).await?;
        rows.iter()
            .map(|row| Ok((SessionId(row.int("session_id")?), InboxId(row.int("id")?))))
            .collect()
    }
}
