//! Stores and queues scheduled runs (those that nobody asked the bot for), records how they
//! end, and copies their answers to the owner's inbox. Each gets its own session, so it has a short
//! prompt and never blocks its owner's conversation.

mod retry_spacing;

use teamhand_protocol::{PersonId, Place};

pub use self::retry_spacing::RetrySpacing;
use crate::{
    domain::{
        Input, MAX_RELAYS, ScheduleId, ScheduledRun, ScheduledRunEnd, Session, SessionId, Trigger,
        TypedNames, random_code,
    },
    store::{Sql, SqlRow, Store, Tx, inbox},
};

/// Gives the run a session, and wakes a worker. False if there was one under this key.
pub async fn enqueue(
    tx: &mut Tx<'_>,
    key: &str,
    owner: &PersonId,
    place: &Place,
    run: ScheduledRun,
) -> anyhow::Result<bool> {
    let session = inbox::session_by_key(tx, key, owner, place, &[]).await?;
    let Some(event) = inbox::record_event(tx, &session, key).await? else { return Ok(false) };
    let update = Sql::write("UPDATE sessions SET is_unattended = 1 WHERE id = $1");
    update.int(session.id.0).run(tx.on()).await?;
    Sql::write(
        "INSERT INTO scheduled_runs (session_id, owner, room, lane, source, typed_names, created_at)
        VALUES ($1, $2, $3, $4, $5, $6, NOW_MS)",
    )
    .int(session.id.0)
    .text(owner)
    .text(place.room())
    .text(place.key())
    .text(source(&run.trigger))
    .json(&run.typed_names)?
    .run(tx.on())
    .await?;
    inbox::enqueue(tx, &session, event, &Input::Triggered(run.into())).await.map(|()| true)
}

pub async fn was_enqueued(tx: &mut Tx<'_>, key: &str) -> anyhow::Result<bool> {
    Ok(Sql::read("SELECT 1 FROM inbox WHERE key = $1").text(key).row(tx.on()).await?.is_some())
}

/// The run's [`ScheduledRun::typed_names`]. It has none once it has ended.
pub async fn typed_names(store: &Store, session: SessionId) -> anyhow::Result<TypedNames> {
    let select = Sql::read("SELECT typed_names FROM scheduled_runs WHERE session_id = $1");
    let row = select.int(session.0).row(store.on()).await?;
    row.map_or(Ok(TypedNames::default()), |row| row.json("typed_names"))
}

/// The sessions of the trigger's runs that have not ended.
pub async fn unfinished(tx: &mut Tx<'_>, trigger: &Trigger) -> anyhow::Result<Vec<SessionId>> {
    let select =
        Sql::read("SELECT session_id FROM scheduled_runs WHERE source = $1 AND outcome IS NULL");
    let rows = select.text(source(trigger)).rows(tx.on()).await?;
    rows.iter().map(|row| Ok(SessionId(row.int("session_id")?))).collect()
}

/// Records how a run ended. Call it first in its transaction, since it locks the owner's session.
pub async fn record_end(
    tx: &mut Tx<'_>,
    session: &Session,
    end: &ScheduledRunEnd,
) -> anyhow::Result<()> {
    let outcome = match end {
        ScheduledRunEnd::Answered(_) | ScheduledRunEnd::Silent => "answered",
        ScheduledRunEnd::Stopped => "stopped",
        ScheduledRunEnd::Failed => "failed",
    };
    // Nothing is relayed to a place that only the configuration names, as nobody talks there.
    if let (ScheduledRunEnd::Answered(relay), false) = (end, session.place.is_unresolved()) {
        relay_to_owner(tx, session, &Input::Relayed(relay.clone())).await?;
    }
    let update = Sql::write("UPDATE scheduled_runs SET outcome = $1 WHERE session_id = $2");
    update.text(outcome).int(session.id.0).run(tx.on()).await?;
    Ok(())
}

/// Queues a run's answer for its owner's session. No worker is woken, so it is read with the
/// owner's next message. Only the latest are kept.
async fn relay_to_owner(tx: &mut Tx<'_>, session: &Session, relayed: &Input) -> anyhow::Result<()> {
    let own = inbox::session(tx, &session.owner, &session.place).await?;
    let key = format!("relay/{}", random_code(16));
    if let Some(event) = inbox::record_event(tx, &own, &key).await? {
        inbox::set_input(tx, event, relayed).await?;
    }
    Sql::write(
        "DELETE FROM inbox WHERE id IN (SELECT id FROM inbox
        WHERE session_id = $1 AND input IS NOT NULL AND key LIKE 'relay/%'
        ORDER BY id DESC LIMIT 100 OFFSET $2)",
    )
    .int(own.id.0)
    .int(i64::try_from(MAX_RELAYS)?)
    .run(tx.on())
    .await?;
    Ok(())
}

/// Deletes a run's row. Returns its schedule, unless it had none or another replica was first.
pub async fn delete(tx: &mut Tx<'_>, session: SessionId) -> anyhow::Result<Option<ScheduleId>> {
    let delete = Sql::write("DELETE FROM scheduled_runs WHERE session_id = $1 RETURNING source");
    let Some(row) = delete.int(session.0).row(tx.on()).await? else { return Ok(None) };
    Ok(row.text("source")?.strip_prefix("schedule/").map(ScheduleId::new))
}

/// The runs that have ended and have nothing left to send, and whether an answer got through, if
/// only by DM. None for one that was stopped. A `lane` is one place's queue of outgoing messages,
/// and a message `is_overtaken` if later ones no longer wait for it.
pub async fn finished(store: &Store) -> anyhow::Result<Vec<(SessionId, Option<bool>)>> {
    let select = Sql::read("SELECT session_id, CASE WHEN EXISTS (SELECT 1 FROM outbox AS o
                WHERE o.lane = f.lane AND o.created_at >= f.created_at AND o.owner = f.owner
                AND o.kind = 'answer' AND o.failure IS NOT NULL AND o.posted IS NULL AND o.is_overtaken = 0)
            THEN 'failed' ELSE outcome END AS outcome
        FROM scheduled_runs AS f WHERE outcome IS NOT NULL AND NOT EXISTS (SELECT 1 FROM outbox AS o
            WHERE o.lane = f.lane AND o.due_at IS NOT NULL AND o.owner = f.owner
            AND o.is_overtaken = 0 AND o.kind = 'answer')
        LIMIT 200");
    let read = |row: &SqlRow| {
        let outcome = Some(row.text("outcome")?).filter(|outcome| *outcome != "stopped");
        Ok((SessionId(row.int("session_id")?), outcome.map(|outcome| outcome == "answered")))
    };
    select.lengthy().rows(store.on()).await?.iter().map(read).collect()
}

fn source(trigger: &Trigger) -> String {
    match trigger {
        Trigger::Once(id) | Trigger::Recurring(id) | Trigger::Watch(id) => format!("schedule/{id}"),
        Trigger::Question(_) => "listen".into(),
        Trigger::Webhook(name) => format!("webhook/{name}"),
    }
}
