//! Measures the inbox's queue, queues delayed inputs, and loads a session's next inputs.

use std::time::Duration;

use anyhow::Context;
use teamhand_protocol::PersonId;

use super::{InboxId, Sql, Store, Tx, inbox, millis};
use crate::domain::{Input, Session, SessionId};

/// A worker loads inputs until it has this many bytes, and the rest after its next step.
const MAX_BATCH_BYTES: i64 = 256 * 1024;
/// A longer queue is counted off the serving thread.
const MAX_QUICK_ROWS: i64 = 1_000;

/// The size of the inputs that no worker has taken yet. Scheduled runs and subagents' tasks have
/// limits of their own, and are not counted.
#[derive(Clone, Copy, Debug, Default)]
pub struct QueueSize {
    pub rows: i64,
    pub bytes: i64,
}

/// A session's inputs that are due.
#[derive(Default)]
pub struct Inputs {
    /// The oldest inputs, up to `MAX_BATCH_BYTES`.
    pub batch: Vec<(InboxId, Input)>,
    /// The edits and deletions beyond the batch, since they may concern the current run.
    pub later_revisions: Vec<(InboxId, Input)>,
    /// The ids of the newest input and of the last stop. Both may be beyond the batch.
    pub newest: InboxId,
    pub last_stop: InboxId,
}

/// Makes a recorded event an input that is due after a delay, and after those before it.
pub async fn enqueue_after(
    tx: &mut Tx<'_>,
    delay: Duration,
    session: &Session,
    event: InboxId,
    input: &Input,
) -> anyhow::Result<()> {
    if delay.is_zero() {
        return inbox::enqueue(tx, session, event, input).await;
    }
    let fill = Sql::write("UPDATE inbox SET input = $1, not_before = TIMER_MS + $2 WHERE id = $3");
    fill.json(input)?.int(millis(delay)).int(event.0).run(tx.on()).await?;
    // A session that has a worker, or is due already, finds it when its lease is released.
    let wake = Sql::write(
        "UPDATE sessions SET due_at = TIMER_MS + $1, turn_at = TIMER_MS + $1
        WHERE id = $2 AND due_at IS NULL",
    );
    wake.int(millis(delay)).int(session.id.0).run(tx.on()).await.map(drop)
}

/// The person's part of the queue.
pub async fn own_queue_size(tx: &mut Tx<'_>, person: &PersonId) -> anyhow::Result<QueueSize> {
    let count = Sql::read(
        "SELECT COUNT(*) AS waiting, COALESCE(SUM(octet_length(input)), 0) AS bytes
        FROM inbox WHERE owner = $1 AND input IS NOT NULL AND substr(key, 1, 6) <> 'relay/'
        AND substr(key, 1, 8) NOT IN ('schedule', 'webhook/', 'subagent')",
    );
    let row = count.text(person).row(tx.on()).await?.context("the queue was not counted")?;
    Ok(QueueSize { rows: row.int("waiting")?, bytes: row.int("bytes")? })
}

/// Counts the whole queue, which is too slow for every message. `expected` estimates the result.
pub async fn queue_size(store: &Store, expected: QueueSize) -> anyhow::Result<QueueSize> {
    let count = Sql::read(
        "SELECT COUNT(*) AS waiting, COALESCE(SUM(octet_length(input)), 0) AS bytes
        FROM inbox WHERE input IS NOT NULL AND substr(key, 1, 6) <> 'relay/'
        AND substr(key, 1, 8) NOT IN ('schedule', 'webhook/', 'subagent')",
    );
    let count = if expected.rows > MAX_QUICK_ROWS { count.lengthy() } else { count };
    let row = count.row(store.on()).await?.context("the queue was not counted")?;
    Ok(QueueSize { rows: row.int("waiting")?, bytes: row.int("bytes")? })
}

/// Loads the session's due inputs. A delayed one is due as soon as a later one is, so that no stop
/// or click waits behind it.
pub async fn inputs(store: &Store, session: SessionId) -> anyhow::Result<Inputs> {
    let select = Sql::read(
        r#"SELECT id, interrupts, COALESCE(earlier_bytes, 0) AS bytes_before,
            (SELECT input FROM inbox WHERE id = due.id
                AND (COALESCE(due.earlier_bytes, 0) < $2 OR substr(input, 1, 17) = '{"type":"revised"')) AS input
        FROM (SELECT id, interrupts, SUM(octet_length(input))
                OVER (ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS earlier_bytes
            FROM inbox WHERE session_id = $1 AND input IS NOT NULL AND id <= (
                SELECT MAX(id) FROM inbox WHERE session_id = $1 AND input IS NOT NULL AND not_before <= TIMER_MS)
        ) AS due ORDER BY id"#,
    );
    let mut inputs = Inputs::default();
    for row in select.int(session.0).int(MAX_BATCH_BYTES).rows(store.on()).await? {
        inputs.newest = InboxId(row.int("id")?);
        if row.flag("interrupts")? {
            inputs.last_stop = inputs.newest;
        }
        if row.maybe_text("input")?.is_some() {
            let mut input: Input = row.json("input")?;
            input.mark_if_applied(inputs.batch.iter().map(|(_, earlier)| earlier));
            match row.int("bytes_before")? < MAX_BATCH_BYTES {
                true => inputs.batch.push((inputs.newest, input)),
                false => inputs.later_revisions.push((inputs.newest, input)),
            }
        }
    }
    Ok(inputs)
}
