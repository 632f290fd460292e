//! The SQL for the messages that wait to start a run, and for those that have. A message's key makes
//! sure that it counts once, however often and on whichever replica it is delivered.

use std::time::Duration;

use jiff::Timestamp;
use teamhand_protocol::{MessageAddress, MessageId, PersonId, RoomId, Route};

use super::storms::Wording;
use crate::{
    domain::ScheduleId,
    store::{On, Sql, SqlRow, Store, Tx, millis},
};

/// In place of a watch's id, for the questions of a room that listens.
const LISTEN: &str = "listen";
const MAX_BATCH: i64 = 100;
/// How long a claim holds without being renewed.
pub const CLAIM_TIME: Duration = Duration::from_secs(10);

/// Whose messages these are: those of one watch, or with None the questions of a room that listens.
#[derive(Clone, Debug)]
pub struct Watcher {
    pub room: RoomId,
    pub watch: Option<ScheduleId>,
}

impl Watcher {
    pub fn key(&self) -> &str {
        self.watch.as_ref().map_or(LISTEN, ScheduleId::as_str)
    }

    /// The key of the run that a message starts, and of its session.
    pub fn run_key(&self, message: &MessageId) -> String {
        match &self.watch {
            Some(id) => format!("schedule/{id}/{message}"),
            None => format!("{LISTEN}/{}/{message}", self.room),
        }
    }
}

#[derive(Clone, Debug)]
pub struct WatchedMessage {
    pub address: MessageAddress,
    /// Its author, or who reacted to it.
    pub by: PersonId,
    pub text: String,
    pub wording: Wording,
    pub at: Timestamp,
    pub attempts: i64,
}

/// A run that a message has started.
pub struct Started {
    pub message: MessageId,
    pub wording: Wording,
    pub at: i64,
    pub chain: i64,
}

pub async fn add(
    store: &Store,
    watcher: &Watcher,
    message: &WatchedMessage,
    delay: Duration,
) -> anyhow::Result<()> {
    let WatchedMessage { address: MessageAddress { place, id }, by, text, wording, at, .. } =
        message;
    let insert = Sql::write("INSERT INTO watched_messages (room, watch, id, route, place, owner, text, words, happened_at, due_at)
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, TIMER_MS + $10) ON CONFLICT DO NOTHING").text(&watcher.room).text(watcher.key());
    let insert =
        insert.text(id).text(place.route()).json(place)?.text(by).text(text).json(wording)?;
    insert.int(at.as_millisecond()).int(millis(delay)).run(store.on()).await.map(drop)
}

/// Forgets a message that started nothing, so that it can be added again.
pub async fn forget_unused(store: &Store, watcher: &Watcher, id: &MessageId) -> anyhow::Result<()> {
    let delete = Sql::write(
        "DELETE FROM watched_messages
        WHERE room = $1 AND watch = $2 AND id = $3 AND due_at IS NULL AND started_at IS NULL",
    );
    delete.text(&watcher.room).text(watcher.key()).text(id).run(store.on()).await.map(drop)
}

/// Gives a waiting message its new text, or with None makes sure that it starts nothing.
pub async fn revise(
    store: &Store,
    room: &RoomId,
    id: &MessageId,
    text: Option<&str>,
) -> anyhow::Result<()> {
    let update = Sql::write(
        "UPDATE watched_messages SET text = $3, due_at = CASE WHEN $4 = 1 THEN due_at END
        WHERE room = $1 AND id = $2 AND due_at IS NOT NULL",
    );
    update
        .text(room)
        .text(id)
        .text(text.unwrap_or_default())
        .flag(text.is_some())
        .run(store.on())
        .await
        .map(drop)
}

/// Records that somebody has quoted one message, or has mentioned the authors of others.
pub async fn record_reply(
    store: &Store,
    (room, by): (&RoomId, &PersonId),
    quoted: Option<&MessageId>,
    mentioned: &[PersonId],
) -> anyhow::Result<()> {
    let update = Sql::write("UPDATE watched_messages SET has_reply = 1 WHERE room = $2 AND owner <> $3
        AND (due_at IS NOT NULL OR started_at > NOW_MS - 3600000) AND (id = $4 OR owner IN (SELECT value FROM ID_LIST))");
    update.json(&mentioned)?.text(room).text(by).maybe_text(quoted).run(store.on()).await.map(drop)
}

pub async fn has_reply(store: &Store, message: &MessageAddress) -> anyhow::Result<bool> {
    let select =
        Sql::read("SELECT 1 FROM watched_messages WHERE room = $1 AND id = $2 AND has_reply = 1");
    Ok(select.text(message.place.room()).text(&message.id).row(store.on()).await?.is_some())
}

/// The watchers on these routes that have a message due.
pub async fn due(store: &Store, routes: &[Route]) -> anyhow::Result<Vec<Watcher>> {
    let select = Sql::read("SELECT DISTINCT room, watch FROM watched_messages
        WHERE due_at <= TIMER_MS AND claimed_until <= TIMER_MS AND route IN (SELECT value FROM ID_LIST) LIMIT 50");
    let watcher = |row: &SqlRow| {
        let watch = Some(row.text("watch")?).filter(|watch| *watch != LISTEN).map(ScheduleId::new);
        Ok(Watcher { room: RoomId::new(row.text("room")?), watch })
    };
    select.json(&routes)?.rows(store.on()).await?.iter().map(watcher).collect()
}

/// Claims the messages that are due within `ahead`, oldest first, so that no other replica pays for
/// screening them too.
pub async fn claim(
    store: &Store,
    watcher: &Watcher,
    ahead: Duration,
) -> anyhow::Result<Vec<WatchedMessage>> {
    let update = Sql::write("UPDATE watched_messages SET claimed_until = TIMER_MS + $4
        WHERE room = $1 AND watch = $2 AND claimed_until <= TIMER_MS AND due_at IS NOT NULL AND id IN (SELECT id FROM watched_messages
            WHERE room = $1 AND watch = $2 AND due_at <= TIMER_MS + $3 AND claimed_until <= TIMER_MS ORDER BY happened_at LIMIT $5)
        RETURNING *").text(&watcher.room).text(watcher.key());
    let message = |row: &SqlRow| {
        anyhow::Ok(WatchedMessage {
            address: MessageAddress {
                place: row.json("place")?,
                id: MessageId::new(row.text("id")?),
            },
            by: row.person("owner")?,
            text: row.text("text")?.into(),
            wording: row.json("words")?,
            at: Timestamp::from_millisecond(row.int("happened_at")?)?,
            attempts: row.int("attempts")?,
        })
    };
    let rows =
        update.int(millis(ahead)).int(millis(CLAIM_TIME)).int(MAX_BATCH).rows(store.on()).await?;
    let mut messages = rows.iter().map(message).collect::<anyhow::Result<Vec<_>>>()?;
    messages.sort_by_key(|it| (it.at, it.address.id.clone()));
    Ok(messages)
}

/// Keeps the messages claimed for this long from now, and counts a failure against them if it `has_failed`.
pub async fn hold(
    store: &Store,
    watcher: &Watcher,
    ids: &[MessageId],
    time: Duration,
    has_failed: bool,
) -> anyhow::Result<()> {
    let update = Sql::write(
        "UPDATE watched_messages SET claimed_until = TIMER_MS + $4, attempts = attempts + $5
        WHERE room = $2 AND watch = $3 AND id IN (SELECT value FROM ID_LIST)",
    );
    update
        .json(&ids)?
        .text(&watcher.room)
        .text(watcher.key())
        .int(millis(time))
        .flag(has_failed)
        .run(store.on())
        .await
        .map(drop)
}

/// Marks messages as dealt with, and drops their text.
pub async fn finish(on: On<'_>, watcher: &Watcher, ids: &[MessageId]) -> anyhow::Result<()> {
    let update = Sql::write(
        "UPDATE watched_messages SET due_at = NULL, text = ''
        WHERE room = $2 AND watch = $3 AND id IN (SELECT value FROM ID_LIST)",
    );
    update.json(&ids)?.text(&watcher.room).text(watcher.key()).run(on).await.map(drop)
}

/// Records that a message starts a run. False if it was deleted or dealt with meanwhile.
pub async fn mark_started(
    tx: &mut Tx<'_>,
    watcher: &Watcher,
    id: &MessageId,
    chain: i64,
) -> anyhow::Result<bool> {
    let update = Sql::write(
        "UPDATE watched_messages SET started_at = NOW_MS, chain = $4
        WHERE room = $1 AND watch = $2 AND id = $3 AND due_at IS NOT NULL",
    )
    .text(&watcher.room)
    .text(watcher.key());
    Ok(update.text(id).int(chain).run(tx.on()).await? == 1)
}

/// The runs that started since that time, newest first.
pub async fn started_since(
    on: On<'_>,
    watcher: &Watcher,
    since: i64,
) -> anyhow::Result<Vec<Started>> {
    let select = Sql::read(
        "SELECT id, words, started_at, chain FROM watched_messages
        WHERE room = $1 AND watch = $2 AND started_at > $3 ORDER BY started_at DESC, chain DESC",
    );
    let started = |row: &SqlRow| {
        Ok(Started {
            message: MessageId::new(row.text("id")?),
            wording: row.json("words")?,
            at: row.int("started_at")?,
            chain: row.int("chain")?,
        })
    };
    select
        .text(&watcher.room)
        .text(watcher.key())
        .int(since)
        .rows(on)
        .await?
        .iter()
        .map(started)
        .collect()
}

/// When the run with this key ended, if it has.
pub async fn end_of_run(store: &Store, key: &str) -> anyhow::Result<Option<i64>> {
    let select = Sql::read(
        "SELECT MAX(ended_at) AS ended_at FROM runs WHERE session_id = (SELECT id FROM sessions WHERE key = $1)",
    );
    select.text(key).row(store.on()).await?.map_or(Ok(None), |row| row.maybe_int("ended_at"))
}
