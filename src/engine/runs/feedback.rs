//! Stores people's ratings of their runs, and stores and audits their sharing of one with admins.

use teamhand_protocol::{MessageId, PersonId, Place, RoomKind};

use super::list::score;
use crate::{
    domain::{Rating, RunId},
    store::{AuditAction, Sql, Store, Tx, audience, audit, inbox::session_key},
};

/// The person's last run that shows in the place, or else in its room, with its request. A
/// schedule has a session of its own, and yet answers at the top of a DM.
pub async fn latest_run(
    tx: &mut Tx<'_>,
    person: &PersonId,
    place: &Place,
) -> anyhow::Result<Option<(RunId, String)>> {
    let select = Sql::read("WITH here AS (SELECT id FROM sessions WHERE key = $3)
        SELECT id, request FROM runs WHERE owner = $1 AND room = $2 AND parent IS NULL
          AND (session_id IN (SELECT id FROM here)
            OR id IN (SELECT run_id FROM outbox WHERE owner = $1 AND run_id IS NOT NULL ORDER BY id DESC LIMIT 500))
        ORDER BY CASE WHEN $4 = 1 OR session_id IN (SELECT id FROM here) THEN 0 ELSE 1 END,
          CASE WHEN ended_at > started_at THEN ended_at ELSE started_at END DESC LIMIT 1");
    let is_top_of_dm = place.kind == RoomKind::Direct && place.thread.is_none();
    let select = select.text(person).text(place.room()).text(session_key(person, place));
    let row = select.flag(is_top_of_dm).row(tx.on()).await?;
    row.map(|row| Ok((RunId::new(row.text("id")?), row.text("request")?.into()))).transpose()
}

/// Sets or clears a run's rating. False unless the run is the person's.
pub async fn rate_run(
    tx: &mut Tx<'_>,
    by: &PersonId,
    run: &RunId,
    rating: Option<Rating>,
) -> anyhow::Result<bool> {
    let accounts = audience::accounts(tx.on(), by).await?;
    let update = Sql::write(
        "UPDATE runs SET rating = $3 WHERE id = $2 AND owner IN (SELECT value FROM ID_LIST)",
    );
    Ok(update.json(&accounts)?.text(run).int(score(rating)).run(tx.on()).await? > 0)
}

/// Shares or unshares a run, with its subagents and the other runs of its request. False unless the
/// run is the person's.
pub async fn share_run(
    tx: &mut Tx<'_>,
    by: &PersonId,
    run: &RunId,
    is_shared: bool,
) -> anyhow::Result<bool> {
    let accounts = audience::accounts(tx.on(), by).await?;
    let update = Sql::write(
        "UPDATE runs SET is_shared = $3 WHERE origin = (SELECT origin FROM runs WHERE id = $2)
        AND owner IN (SELECT value FROM ID_LIST)",
    );
    if update.json(&accounts)?.text(run).flag(is_shared).run(tx.on()).await? == 0 {
        return Ok(false);
    }
    let act = if is_shared { "run_shared" } else { "run_unshared" };
    let action = AuditAction { act, by: Some(by), on: "runs", whose: Some(by), run: Some(run) };
    audit::audit_action(tx, action).await.map(|()| true)
}

pub async fn is_run_shared(store: &Store, run: &RunId) -> anyhow::Result<bool> {
    let select = Sql::read("SELECT 1 FROM runs WHERE id = $1 AND is_shared = 1");
    Ok(select.text(run).row(store.on()).await?.is_some())
}

/// Rates the run that gave the person this message, among their last 500 answers. Removing a
/// reaction clears only the rating that it set.
pub async fn rate_answer(
    store: &Store,
    by: &PersonId,
    message: &MessageId,
    rating: Rating,
    is_added: bool,
) -> anyhow::Result<()> {
    let update = Sql::write("UPDATE runs SET rating = $3 * $4 WHERE ($4 = 1 OR rating = $3) AND id = (
           SELECT run_id FROM (SELECT run_id, posted FROM outbox WHERE owner = $1 AND run_id IS NOT NULL
             ORDER BY id DESC LIMIT 500) AS latest WHERE posted LIKE '%' || $2 || '%' LIMIT 1)");
    let update = update.text(by).text(message).int(score(Some(rating))).flag(is_added);
    update.run(store.on()).await.map(drop)
}
