//! Claims messages of the outbox, and records how each attempt to send one went.

use std::time::Duration;

use teamhand_protocol::{Content, Delivery, Posted, RoomId, Route};
use tokio::time::Instant;

use super::{Bell, Outgoing, Store, millis, sql::sql};
use crate::session::random_code;

/// A process remembers how far its attempt got and how long it was told to wait, so the next
/// attempt is left to it for this long.
const HEAD_START: Duration = Duration::from_secs(2);
/// How long a process that passed a message up leaves it to the others.
const LEFT_TO_OTHERS: Duration = Duration::from_secs(3);

/// A message that this process has claimed for one attempt.
#[derive(Debug)]
pub struct Parcel {
    id: i64,
    /// Counts this attempt, and fences it against later ones.
    pub attempts: i64,
    pub claimed_at: Instant,
    /// This process passed it up before, and no other has sent it.
    pub came_back: bool,
    room: RoomId,
    pub is_document: bool,
    pub delivery: Delivery,
}

/// Messages from one room that were given up on for one cause.
pub struct Undelivered {
    pub room: RoomId,
    pub cause: String,
    pub count: i64,
}

impl Store {
    /// Claims the first message of each lane that is due. If the process dies, they fall due again.
    /// A file that keeps failing is overtaken, since uploads can be out of order when posts are not.
    pub async fn claim_mail(&self, route: &Route, most: usize) -> anyhow::Result<Vec<Parcel>> {
        let claim = sql("WITH due AS MATERIALIZED (
                SELECT id FROM outbox AS o WHERE route = $2 AND due_at <= NOW_MS
                AND (attempts = 0 OR due_at <= $4)
                AND (left_to IS NULL OR left_to = $5 OR due_at <= NOW_MS - $6)
                AND (passed_by NOT LIKE '%' || $5 || '%' OR due_at <= NOW_MS - $7)
                AND NOT EXISTS (SELECT 1 FROM outbox AS earlier
                    WHERE earlier.lane = o.lane AND earlier.id < o.id AND earlier.due_at IS NOT NULL
                    AND (earlier.kind <> 'file' OR earlier.attempts < 3))
                ORDER BY due_at LIMIT $3 FOR UPDATE SKIP LOCKED)
            UPDATE outbox SET due_at = NOW_MS + $1, attempts = attempts + 1, left_to = NULL
            WHERE id IN (SELECT id FROM due)
            RETURNING id, key, owner, room, destination, kind, content, attachment, attempts, passed_by,
                (SELECT posted FROM outbox AS sent
                    WHERE sent.slot = outbox.slot AND sent.lane = outbox.lane
                    AND sent.id < outbox.id AND sent.failure IS NULL
                    ORDER BY sent.id DESC LIMIT 1) AS replaces")
        .int(self.lease_ms())
        .text(route)
        .int(i64::try_from(most)?)
        .int(self.horizon())
        .text(&self.process.id)
        .int(millis(HEAD_START))
        .int(millis(LEFT_TO_OTHERS));
        let claimed_at = Instant::now();
        let rows = claim.rows(self.on()).await?;
        rows.iter()
            .map(|row| {
                let attempts = row.int("attempts")?;
                let mut content = row.json("content")?;
                if let Content::File(file) = &mut content {
                    file.bytes = row.bytes("attachment")?;
                }
                let delivery = Delivery {
                    owner: row.person("owner")?,
                    key: row.text("key")?.to_owned(),
                    to: row.json("destination")?,
                    content,
                    replaces: row
                        .maybe_text("replaces")?
                        .filter(|handle| !handle.is_empty())
                        .map(Posted::new),
                    in_doubt: attempts > 1,
                };
                let room = RoomId::new(row.text("room")?);
                Ok(Parcel {
                    id: row.int("id")?,
                    attempts,
                    claimed_at,
                    came_back: row.text("passed_by")?.contains(&self.process.id),
                    room,
                    is_document: row.text("kind")? == "document",
                    delivery,
                })
            })
            .collect()
    }

    /// Renews the claim. Returns false if another process has taken the message over.
    pub async fn keep_claim(&self, parcel: &Parcel) -> anyhow::Result<bool> {
        let update = sql("UPDATE outbox SET due_at = NOW_MS + $1
            WHERE id = $2 AND attempts = $3 AND due_at IS NOT NULL");
        Ok(update.int(self.lease_ms()).int(parcel.id).int(parcel.attempts).run(self.on()).await?
            == 1)
    }

    pub async fn postpone(&self, parcel: &Parcel, wait: Duration) -> anyhow::Result<()> {
        sql("UPDATE outbox SET due_at = NOW_MS + $1, left_to = $4
            WHERE id = $2 AND attempts = $3 AND due_at IS NOT NULL")
        .int(millis(wait))
        .int(parcel.id)
        .int(parcel.attempts)
        .text(&self.process.id)
        .run(self.on())
        .await?;
        Ok(())
    }

    /// Undoes the claim, and leaves the message to other processes for a few seconds.
    pub async fn pass_up(&self, parcel: &Parcel) -> anyhow::Result<()> {
        sql("UPDATE outbox SET due_at = NOW_MS, attempts = attempts - 1, passed_by = passed_by || ' ' || $3
            WHERE id = $1 AND attempts = $2 AND due_at IS NOT NULL")
        .int(parcel.id)
        .int(parcel.attempts)
        .text(&self.process.id)
        .run(self.on())
        .await?;
        Ok(())
    }

    /// Puts other content in the message's place in its lane, to be sent afresh.
    pub async fn substitute(&self, parcel: &Parcel, content: &Content) -> anyhow::Result<()> {
        let update =
            sql("UPDATE outbox SET content = $1, key = $2, kind = 'other', attachment = NULL,
            attempts = 0, due_at = NOW_MS WHERE id = $3 AND attempts = $4 AND due_at IS NOT NULL");
        update
            .json(content)?
            .text(random_code(20))
            .int(parcel.id)
            .int(parcel.attempts)
            .run(self.on())
            .await?;
        Ok(())
    }

    pub async fn mark_sent(&self, parcel: &Parcel, posted: Option<&Posted>) -> anyhow::Result<()> {
        sql("UPDATE outbox SET due_at = NULL, posted = $1, attachment = NULL,
                content = CASE WHEN kind IN ('draft', 'secret') THEN '\"nothing\"' ELSE content END
            WHERE id = $2 AND due_at IS NOT NULL")
        .maybe_text(posted)
        .int(parcel.id)
        .run(self.on())
        .await?;
        self.bells.ring(&Bell::Done);
        Ok(())
    }

    /// How many messages were given up on, for each route that has any.
    pub async fn send_failures(&self) -> anyhow::Result<Vec<(Route, i64)>> {
        let count = sql(
            "SELECT route, COUNT(*) AS failures FROM outbox WHERE failure IS NOT NULL GROUP BY route ORDER BY route",
        );
        count
            .rows(self.on())
            .await?
            .iter()
            .map(|row| Ok((Route::new(row.text("route")?), row.int("failures")?)))
            .collect()
    }

    /// What was given up on of late, for the ten rooms and causes that have the most.
    pub async fn undelivered(&self, within: Duration) -> anyhow::Result<Vec<Undelivered>> {
        let count = sql("SELECT room, failure, COUNT(*) AS failures FROM outbox
            WHERE failure IS NOT NULL AND created_at > NOW_MS - $1
            GROUP BY room, failure ORDER BY failures DESC, room LIMIT 10");
        let rows = count.int(millis(within)).rows(self.on()).await?;
        rows.iter()
            .map(|row| {
                let (room, cause) = (RoomId::new(row.text("room")?), row.text("failure")?.into());
                Ok(Undelivered { room, cause, count: row.int("failures")? })
            })
            .collect()
    }

    /// Gives up on a message, and queues word of that if there is somewhere to send it.
    pub async fn mark_failed(
        &self,
        parcel: &Parcel,
        cause: &str,
        word: Option<Outgoing>,
    ) -> anyhow::Result<()> {
        let mut tx = self.begin().await?;
        let update = sql("UPDATE outbox SET due_at = NULL, failure = $1
            WHERE id = $2 AND attempts = $3 AND due_at IS NOT NULL");
        let failed = update.text(cause).int(parcel.id).int(parcel.attempts).run(tx.on()).await?;
        if let (1, Some(word)) = (failed, word) {
            tx.queue(&parcel.delivery.owner, &parcel.room, &word).await?;
        }
        tx.commit().await?;
        self.bells.ring(&Bell::Done);
        Ok(())
    }
}
