//! Records how an attempt to send an outbox message ended, and wakes the messages that waited for
//! it: the next with its *ordering key* (the column `lane`), in its *slot* (versions of one
//! message) and in its *queue* (limit on concurrent sends).

use std::time::Duration;

use teamhand_protocol::{MessageHandle, PersonId};

use super::{OutboxMessage, files, finish};
use crate::{
    domain::random_code,
    store::{Sql, Tx, Wakeup, millis, sql::Write},
};

/// SQL for the ids that may wait for a message: its owner's next one in order, its next version,
/// and the next two in its queue. Two, since one may be deleted before it is claimed.
macro_rules! waiting_messages {
    () => {
        "SELECT id FROM (SELECT id FROM outbox WHERE lane = $2 AND owner = $3 AND is_overtaken = 0
            AND id <> $1 AND due_at IS NOT NULL ORDER BY id + 0 LIMIT 1) AS in_lane
        UNION ALL SELECT id FROM (SELECT id, due_at FROM outbox WHERE slot = $4 AND lane = $2
            AND id + 0 > $1 ORDER BY id + 0 LIMIT 1) AS in_slot WHERE due_at IS NOT NULL
        UNION ALL SELECT id FROM (SELECT id FROM outbox WHERE queue = $5 AND state = 'queued'
            AND due_at IS NOT NULL ORDER BY id + 0 LIMIT 2) AS in_queue"
    };
}

/// SQL that makes messages due. It updates ready ones too, so as to wait for a concurrent claim
/// that is about to mark them `behind`.
macro_rules! wake {
    ($ids:expr) => {
        concat!(
            "WITH woken AS MATERIALIZED (",
            $ids,
            ") UPDATE outbox SET state = 'ready', due_at = TIMER_MS FROM woken
            WHERE outbox.id BETWEEN woken.id AND woken.id
            AND state IN ('ready', 'behind', 'queued')"
        )
    };
}

macro_rules! mark_sent {
    () => {
        concat!(finish!(), ", posted = $6 WHERE id = $1 AND state <> 'done'")
    };
}

impl OutboxMessage {
    /// Binds `$1` to `$5`, for `waiting_messages!`.
    fn bind_position(&self, statement: Sql<Write>) -> Sql<Write> {
        let statement = statement.int(self.id).text(&self.ordering_key).text(&self.delivery.owner);
        let queue = self.queue.lock().clone();
        statement.maybe_text(self.slot.as_ref()).text(&queue)
    }

    /// Binds `$1` and `$2`, for `id = $1 AND claims = $2`.
    pub(super) fn bind_claim<A>(&self, statement: Sql<A>) -> Sql<A> {
        statement.int(self.id).int(self.claim)
    }

    pub async fn mark_sent(&self, posted: Option<&MessageHandle>) -> anyhow::Result<()> {
        let update = |text| self.bind_position(Sql::write(text)).maybe_text(posted);
        // Most messages have nothing behind them, and need only this statement.
        let alone =
            concat!(mark_sent!(), " AND is_large = 0 AND NOT EXISTS (", waiting_messages!(), ")");
        if update(alone).run(self.store.on()).await? == 0 {
            let mut tx = self.store.begin().await?;
            update(mark_sent!()).run(tx.on()).await?;
            files::delete_chunks(&mut tx, self).await?;
            self.wake_after(&mut tx).await?;
            tx.commit().await?;
        }
        self.store.wakeups.notify(&Wakeup::Done);
        Ok(())
    }

    /// Delays the message for a rate limit. Nothing was sent, so the attempt is not counted.
    pub async fn throttle(&self, wait: Duration) -> anyhow::Result<()> {
        let update = Sql::write(
            "UPDATE outbox SET state = 'throttled', attempts = attempts - 1,
                due_at = TIMER_MS + $3, left_to = $4, checkpoint = $5, unconfirmed = $6
            WHERE id = $1 AND claims = $2 AND state = 'sending'",
        );
        self.bind_retry(update, wait).run(self.store.on()).await.map(drop)
    }

    /// Schedules a retry after a failed attempt.
    pub async fn postpone(&self, wait: Duration) -> anyhow::Result<()> {
        let update = Sql::write(
            "UPDATE outbox SET state = 'retry',
                due_at = TIMER_MS + $3, left_to = $4, checkpoint = $5, unconfirmed = $6
            WHERE id = $1 AND claims = $2 AND state = 'sending'",
        );
        self.update_and_wake(self.bind_retry(update, wait)).await.map(drop)
    }

    /// Binds `$1` to `$6`: the claim, the delay, this process, and how far the sending got.
    fn bind_retry(&self, update: Sql<Write>, wait: Duration) -> Sql<Write> {
        let checkpoint = &self.delivery.checkpoint;
        let update = self.bind_claim(update).int(millis(wait)).text(&self.store.process.id);
        update.maybe_text(checkpoint.to_json()).int(i64::from(checkpoint.unconfirmed()))
    }

    /// Marks it as *overtaken*, so that later messages no longer wait for it. An answer that has
    /// only its draft left to remove joins the edits, and frees its place among the room's posts.
    pub async fn overtake(&self) -> anyhow::Result<()> {
        let old = self.queue.lock().clone();
        let queue = old.strip_prefix("post ").map(|room| format!("edit {room}")).unwrap_or(old);
        let update = Sql::write(
            "UPDATE outbox SET is_overtaken = 1, queue = $3
            WHERE id = $1 AND claims = $2 AND is_overtaken = 0 AND state = 'sending'",
        );
        if self.update_and_wake(self.bind_claim(update).text(&queue)).await? {
            *self.queue.lock() = queue;
        }
        Ok(())
    }

    /// Undoes the claim, and hands a redirected message to the platform that it now goes to.
    pub async fn reroute(&self) -> anyhow::Result<()> {
        let update = Sql::write(
            "UPDATE outbox SET route = $3, state = 'ready', due_at = TIMER_MS,
                attempts = attempts - 1
            WHERE id = $1 AND claims = $2 AND state = 'sending'",
        );
        let route = self.delivery.to.route();
        self.update_and_wake(self.bind_claim(update).text(&route)).await?;
        self.store.wakeups.notify(&Wakeup::Outbox(route));
        Ok(())
    }

    /// Deletes the message if a later version of it is waiting, and says whether it did.
    pub async fn drop_if_superseded(&self) -> anyhow::Result<bool> {
        let delete = Sql::write(
            "DELETE FROM outbox WHERE id = $1 AND claims = $2 AND state = 'sending'
            AND EXISTS (SELECT 1 FROM outbox AS later WHERE later.slot = outbox.slot
                AND later.lane = outbox.lane AND later.id + 0 > outbox.id + 0)",
        );
        self.update_and_wake(self.bind_claim(delete)).await
    }

    /// Undoes the claim, and leaves the message to other processes for a few seconds.
    pub async fn leave_to_others(&self) -> anyhow::Result<()> {
        let update = Sql::write(
            "UPDATE outbox SET state = 'retry', due_at = TIMER_MS, attempts = attempts - 1,
                skipped_by = skipped_by || ' ' || $3
            WHERE id = $1 AND claims = $2 AND state = 'sending'",
        );
        self.update_and_wake(self.bind_claim(update).text(&self.store.process.id)).await.map(drop)
    }

    /// Requeues a document, to be sent as text.
    pub async fn retry_as_text(&self) -> anyhow::Result<()> {
        let update = Sql::write(
            "UPDATE outbox SET kind = 'document_text', key = $3, state = 'ready',
                due_at = TIMER_MS, attempts = 0, checkpoint = NULL, unconfirmed = 0,
                expired_claims = 0
            WHERE id = $1 AND claims = $2 AND state = 'sending'",
        );
        self.bind_claim(update).text(random_code(20)).run(self.store.on()).await.map(drop)
    }

    /// Runs the statement and wakes the waiting messages. Returns false if it changed nothing.
    async fn update_and_wake(&self, update: Sql<Write>) -> anyhow::Result<bool> {
        let mut tx = self.store.begin().await?;
        let is_changed = update.run(tx.on()).await? == 1;
        if is_changed {
            self.wake_after(&mut tx).await?;
        }
        tx.commit().await.map(|()| is_changed)
    }

    pub(super) async fn wake_after(&self, tx: &mut Tx<'_>) -> anyhow::Result<()> {
        if self.bind_position(Sql::write(wake!(waiting_messages!()))).run(tx.on()).await? > 0 {
            let (meant, actual) = (self.destination.route(), self.delivery.to.route());
            if actual != meant {
                tx.wakeups.push(Wakeup::Outbox(actual));
            }
            tx.wakeups.push(Wakeup::Outbox(meant));
        }
        Ok(())
    }
}

/// Wakes the owner's first message with this ordering key.
pub async fn wake_first(
    tx: &mut Tx<'_>,
    ordering_key: &str,
    owner: &PersonId,
) -> anyhow::Result<()> {
    let update = Sql::write(wake!(
        "SELECT id FROM outbox WHERE lane = $1 AND owner = $2 AND is_overtaken = 0
        AND due_at IS NOT NULL ORDER BY id + 0 LIMIT 1"
    ));
    update.text(ordering_key).text(owner).run(tx.on()).await.map(drop)
}
