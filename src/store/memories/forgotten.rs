//! Records where forgotten entries came from, for searches of the history to leave out.

use anyhow::Context;
use jiff::{SignedDuration, Timestamp};

use super::writes::scope_of;
use crate::{
    gateway::Audience,
    memory::{
        Change, Entry, Kind,
        forgotten::{Forgotten, Messages, Source},
    },
    search::Wording,
    session::RunId,
    store::{MOST_MESSAGES, Store, Tx, outages::clock, sql::sql},
};

/// Taken for the length of a talk whose start is not known.
const USUAL_TALK: SignedDuration = SignedDuration::from_hours(1);

impl Tx<'_> {
    pub(super) async fn keep_forgotten(&mut self, change: &Change) -> anyhow::Result<()> {
        for entry in change.forgotten() {
            let forgotten = Forgotten {
                wording: Wording::new(&entry.text, &entry.by.name),
                source: self.source_of(entry, change.start_of_talk(entry)).await?,
                room: entry.is_of_room().then(|| entry.room.clone()),
                at: Timestamp::from_millisecond(clock(self.on()).await?)?,
            };
            sql("INSERT INTO forgotten (id, owner, room, scope, record, created_at)
                VALUES ($1, $2, $3, $4, $5, NOW_MS) ON CONFLICT (id) DO NOTHING")
            .text(&entry.id)
            .text(&entry.by.id)
            .text(&entry.room)
            .text(scope_of(entry))
            .json(&forgotten)?
            .run(self.on())
            .await?;
        }
        // An undo brings an entry back under its old id.
        for entry in change.added() {
            sql("DELETE FROM forgotten WHERE id = $1").text(&entry.id).run(self.on()).await?;
        }
        Ok(())
    }

    async fn source_of(
        &mut self,
        entry: &Entry,
        since: Option<Timestamp>,
    ) -> anyhow::Result<Source> {
        let session = entry.session;
        let since = since.map_or_else(|| entry.at.checked_sub(USUAL_TALK), Ok)?;
        // The journal's times are whole milliseconds.
        let since = Timestamp::from_millisecond(since.as_millisecond())?;
        match entry.kind {
            Kind::Summary => {
                return Ok(Source::AllOf(Messages { session, time: since..=entry.at }));
            }
            // Its corrections are forgotten with it, each with its own source.
            Kind::Rule(_) => return Ok(Source::Runs(Vec::new())),
            Kind::Fact(_) | Kind::Correction(_) => {}
        }
        let written = sql("SELECT run_id, (SELECT run_id FROM journal AS said WHERE session_id = $1
                AND kind = 'said' AND said.seq < written.seq ORDER BY seq DESC LIMIT 1) AS asked_in
            FROM journal AS written WHERE session_id = $1 AND kind = 'remembered' AND strpos(event, $2) > 0");
        if let Some(row) = written.int(session.0).text(&entry.id).lengthy().row(self.on()).await? {
            let runs = [row.maybe_text("run_id")?, row.maybe_text("asked_in")?];
            return Ok(Source::Runs(runs.into_iter().flatten().map(RunId::new).collect()));
        }
        // An extracted entry has the time at which the last message came, just before that was stored.
        let stored = sql("SELECT COALESCE(MIN(created_at), $2) AS stored_at FROM journal
            WHERE session_id = $1 AND kind = 'said' AND created_at >= $2");
        let stored = stored.int(session.0).int(entry.at.as_millisecond()).lengthy();
        let until = stored.row(self.on()).await?.context("no row was counted")?.int("stored_at")?;
        Ok(Source::SomeOf(Messages { session, time: since..=Timestamp::from_millisecond(until)? }))
    }
}

impl Store {
    /// The audience's forgotten entries, and the forgotten notes of the rooms that it can search.
    pub async fn forgotten(&self, audience: &Audience) -> anyhow::Result<Vec<Forgotten>> {
        let select = sql("SELECT record FROM forgotten WHERE scope IN (
            SELECT 'person/' || value FROM ID_LIST
            UNION SELECT 'room/' || room FROM sessions WHERE IN_AUDIENCE)");
        let rows = select.audience(audience)?.lengthy().rows(self.on()).await?;
        rows.iter().map(|row| row.json("record")).collect()
    }

    /// The texts of those of the messages that the audience may read.
    pub async fn texts_of(
        &self,
        audience: &Audience,
        messages: &Messages,
    ) -> anyhow::Result<Vec<String>> {
        let select = sql("SELECT text FROM history WHERE IN_AUDIENCE AND is_answer = 0
            AND created_at >= $4 AND created_at <= $5 AND reference LIKE $6 LIMIT $7")
        .audience(audience)?
        .int(messages.time.start().as_millisecond())
        .int(messages.time.end().as_millisecond())
        .text(format!("{}/%", messages.session.0))
        .int(i64::try_from(MOST_MESSAGES)?);
        let rows = select.lengthy().rows(self.on()).await?;
        rows.iter().map(|row| row.text("text").map(Into::into)).collect()
    }
}
