//! Stores excerpts of the messages that the bot refused, so that one notice can list several.

use std::time::Duration;

use anyhow::Context;
use serde::{Deserialize, Serialize};
use teamhand_protocol::{PersonId, Place};

use super::{Sql, Store, Tx, millis};

/// The minimum time between two notices to one person in one room, for one reason.
const NOTICE_INTERVAL: Duration = Duration::from_secs(15);
const MAX_EXCERPTS: usize = 30;

/// An unbroken series of refused messages.
#[derive(Default, Serialize, Deserialize)]
pub struct Refused {
    pub count: usize,
    /// Excerpts of the first messages, and of the last.
    pub excerpts: Vec<String>,
}

/// Keeps the message for the next notice. Returns false instead if none was sent recently, so that
/// the caller sends one now.
pub async fn defer_refusal(
    tx: &mut Tx<'_>,
    (owner, place): (&PersonId, &Place),
    reason: &str,
    excerpt: &str,
) -> anyhow::Result<bool> {
    let upsert = Sql::write(
        "INSERT INTO refusals (owner, room, reason, place, messages, due_at)
        VALUES ($1, $2, $3, $4, 'null', TIMER_MS + $5)
        ON CONFLICT (owner, room, reason) DO UPDATE SET place = $4 RETURNING messages",
    );
    let upsert = upsert.text(owner).text(place.room()).text(reason).json(place)?;
    let row = upsert.int(millis(NOTICE_INTERVAL)).row(tx.on()).await?;
    let mut earlier: Option<Refused> =
        row.context("the refusal was not stored")?.json("messages")?;
    let is_deferred = earlier.is_some();
    if let Some(Refused { count, excerpts }) = &mut earlier {
        *count += 1;
        excerpts.truncate(MAX_EXCERPTS - 1);
        excerpts.push(excerpt.into());
    }
    let update = Sql::write(
        "UPDATE refusals SET messages = $4 WHERE owner = $1 AND room = $2 AND reason = $3",
    );
    let update = update.text(owner).text(place.room()).text(reason);
    update.json(&earlier.unwrap_or_default())?.run(tx.on()).await?;
    Ok(is_deferred)
}

/// Takes the refusals whose notice is due, each with its reason. The caller posts the notices in
/// this transaction.
pub async fn take_due_refusals(
    tx: &mut Tx<'_>,
) -> anyhow::Result<Vec<(PersonId, Place, String, Refused)>> {
    let select = Sql::read(
        "SELECT owner, room, reason, place, messages FROM refusals
        WHERE due_at <= TIMER_MS LIMIT 100 FOR UPDATE SKIP LOCKED",
    );
    let mut due = Vec::new();
    for row in select.rows(tx.on()).await? {
        let (owner, refused): (_, Refused) = (row.person("owner")?, row.json("messages")?);
        let change = match refused.count {
            0 => Sql::write("DELETE FROM refusals WHERE owner = $1 AND room = $2 AND reason = $3"),
            _ => Sql::write(
                "UPDATE refusals SET messages = $4, due_at = TIMER_MS + $5
                WHERE owner = $1 AND room = $2 AND reason = $3",
            ),
        };
        let mut change = change.text(&owner).text(row.text("room")?).text(row.text("reason")?);
        if refused.count > 0 {
            change = change.json(&Refused::default())?.int(millis(NOTICE_INTERVAL));
            due.push((owner, row.json("place")?, row.text("reason")?.into(), refused));
        }
        change.run(tx.on()).await?;
    }
    Ok(due)
}

pub async fn has_due_refusals(store: &Store) -> anyhow::Result<bool> {
    let select = Sql::read("SELECT 1 FROM refusals WHERE due_at <= TIMER_MS LIMIT 1");
    Ok(select.row(store.on()).await?.is_some())
}
