//! SQL for the records of forgotten memory entries: a digest of each one's wording, and the
//! messages that it came from. History searches read them to leave those messages out.

use anyhow::Context;
use jiff::{SignedDuration, Timestamp};

use super::writes::scope_of;
use crate::{
    domain::RunId,
    features::memory::{
        EntryKind, MemoryEntry,
        change::MemoryChange,
        extraction::MAX_MESSAGES,
        forgotten::{EntrySource, Forgotten, SourceMessages},
    },
    store::{Audience, Sql, StatementDigest, Store, Tx, outages::clock},
};

/// How far back an entry's source messages are assumed to go, if their start is not known.
const DEFAULT_SOURCE_SPAN: SignedDuration = SignedDuration::from_hours(1);

pub async fn record_forgotten(tx: &mut Tx<'_>, change: &MemoryChange) -> anyhow::Result<()> {
    for entry in change.forgotten() {
        let forgotten = Forgotten {
            wording: StatementDigest::new(&entry.text, &entry.by.name),
            source: source_of(tx, entry, change.source_start(entry)).await?,
            room: entry.is_of_room().then(|| entry.room.clone()),
            at: Timestamp::from_millisecond(clock(tx.on()).await?)?,
        };
        let insert = Sql::write(
            "INSERT INTO forgotten (id, owner, room, scope, record, created_at)
            VALUES ($1, $2, $3, $4, $5, NOW_MS) ON CONFLICT (id) DO NOTHING",
        );
        let insert = insert.text(&entry.id).text(&entry.by.id).text(&entry.room);
        insert.text(scope_of(entry)).json(&forgotten)?.run(tx.on()).await?;
    }
    // An undo brings an entry back under its old id, so the record of it is deleted.
    for entry in change.added() {
        Sql::write("DELETE FROM forgotten WHERE id = $1").text(&entry.id).run(tx.on()).await?;
    }
    Ok(())
}

async fn source_of(
    tx: &mut Tx<'_>,
    entry: &MemoryEntry,
    since: Option<Timestamp>,
) -> anyhow::Result<EntrySource> {
    let session = entry.session;
    let since = since.map_or_else(|| entry.at.checked_sub(DEFAULT_SOURCE_SPAN), Ok)?;
    // The journal's times are whole milliseconds.
    let since = Timestamp::from_millisecond(since.as_millisecond())?;
    match entry.kind {
        EntryKind::Summary => {
            return Ok(EntrySource::AllOf(SourceMessages { session, time: since..=entry.at }));
        }
        // Its corrections are forgotten with it, each with its own source.
        EntryKind::Rule(_) => return Ok(EntrySource::Runs(Vec::new())),
        EntryKind::Fact(_) | EntryKind::Correction(_) => {}
    }
    let written = Sql::read("SELECT run_id, (SELECT run_id FROM journal AS said WHERE session_id = $1
            AND kind = 'said' AND said.seq < written.seq ORDER BY seq DESC LIMIT 1) AS asked_in
        FROM journal AS written WHERE session_id = $1 AND kind = 'remembered' AND strpos(event, $2) > 0");
    if let Some(row) = written.int(session.0).text(&entry.id).lengthy().row(tx.on()).await? {
        let runs = [row.maybe_text("run_id")?, row.maybe_text("asked_in")?];
        return Ok(EntrySource::Runs(runs.into_iter().flatten().map(RunId::new).collect()));
    }
    // An extracted entry has the time at which the last message came, just before that was stored.
    let stored = Sql::read(
        "SELECT COALESCE(MIN(created_at), $2) AS stored_at FROM journal
        WHERE session_id = $1 AND kind = 'said' AND created_at >= $2",
    );
    let stored = stored.int(session.0).int(entry.at.as_millisecond()).lengthy();
    let until = stored.row(tx.on()).await?.context("no row was counted")?.int("stored_at")?;
    let time = since..=Timestamp::from_millisecond(until)?;
    Ok(EntrySource::SomeOf(SourceMessages { session, time }))
}

/// Returns the person's forgotten entries, and the forgotten notes of rooms that they can search.
pub async fn forgotten(store: &Store, audience: &Audience) -> anyhow::Result<Vec<Forgotten>> {
    let select = Sql::read(
        "SELECT record FROM forgotten WHERE scope IN (
        SELECT 'person/' || value FROM ID_LIST
        UNION SELECT 'room/' || room FROM sessions WHERE IN_AUDIENCE)",
    );
    let rows = select.audience(audience)?.lengthy().rows(store.on()).await?;
    rows.iter().map(|row| row.json("record")).collect()
}

/// Returns the texts of those messages that the audience, one person in one room, may read.
pub async fn source_texts(
    store: &Store,
    audience: &Audience,
    messages: &SourceMessages,
) -> anyhow::Result<Vec<String>> {
    let select = Sql::read(
        "SELECT text FROM history WHERE IN_AUDIENCE AND is_answer = 0
        AND created_at >= $4 AND created_at <= $5 AND reference LIKE $6 LIMIT $7",
    );
    let (since, until) = (messages.time.start(), messages.time.end());
    let select = select.audience(audience)?.int(since.as_millisecond()).int(until.as_millisecond());
    let select = select.text(format!("{}/%", messages.session.0)).int(i64::try_from(MAX_MESSAGES)?);
    let rows = select.lengthy().rows(store.on()).await?;
    rows.iter().map(|row| row.text("text").map(Into::into)).collect()
}
