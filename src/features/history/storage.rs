//! Copies messages and answers from the journal into the history table and its search index, reads
//! them, and deletes old ones. An `Audience` (who asks, and in which room) limits a search's reads.
//!
//! Each session has a watermark, the last journal event indexed. A batch is analysed with no lock
//! held, and stored only if the watermark has not moved, so processes may do this concurrently.

use std::time::Duration;

use jiff::Timestamp;
use teamhand_protocol::{RoomId, RoomKind};
use tokio::time::{Instant, sleep};

use crate::{
    domain::{Event, HistoryMessage, NewerFormat, RunId, Session},
    engine::rooms::revisions,
    store::{
        Audience, Corpus, IndexedText, Sql, SqlRow, Store, Tx, Wakeup, inbox::session_from, index,
    },
};

const BATCH_SESSIONS: usize = 50;
const BATCH_EVENTS: usize = 300;
/// Keeps the transaction short, since a turn may be waiting for it.
const BATCH_BYTES: i64 = 64 * 1024;
const MAX_BATCHES_BEFORE_SEARCH: usize = 32;
/// Caps the pause after a batch. Time spent waiting for a lock or an outage slowed no turn.
const MAX_PAUSE: Duration = Duration::from_millis(100);
const DELETE_BATCH: i64 = 200;

/// The events of a session after its watermark.
struct Tail {
    session: Session,
    after: i64,
    last: i64,
}

#[derive(Default)]
struct Batch {
    messages: Vec<HistoryMessage>,
    documents: Vec<IndexedText>,
    /// The runs and journal positions at which the model's provider refused the latest input.
    refusals: Vec<(RunId, i64)>,
}

/// Indexes a batch from each of a few sessions, and returns whether more is waiting. After each
/// batch it sleeps `pause_factor` times as long as the batch took, so that turns go first.
pub async fn index_history(store: &Store, pause_factor: u32) -> anyhow::Result<bool> {
    let select = Sql::read(
        "SELECT id, owner, place, lineage, indexed_seq, last_seq FROM sessions
        WHERE indexed_seq < last_seq AND lineage = '[]' LIMIT $1",
    );
    let rows = select.int(BATCH_SESSIONS as i64).rows(store.on()).await?;
    let mut is_behind = rows.len() == BATCH_SESSIONS;
    for row in &rows {
        let (tail, start) = (tail(row)?, Instant::now());
        is_behind |= index_batch(store, &tail).await? < tail.last;
        if pause_factor > 0 {
            sleep(MAX_PAUSE.min(start.elapsed() * pause_factor)).await;
        }
    }
    Ok(is_behind)
}

/// Indexes what the audience may read, up to a bound, and returns whether that was all of it. The
/// `asking` run's own messages are not waited for, so most searches have nothing to write.
pub async fn catch_up_on_history(
    store: &Store,
    audience: &Audience,
    asking: Option<&RunId>,
) -> anyhow::Result<bool> {
    for _ in 0..MAX_BATCHES_BEFORE_SEARCH {
        let select = Sql::read(
            "SELECT id, owner, place, lineage, indexed_seq, last_seq FROM sessions
            WHERE IN_AUDIENCE AND indexed_seq < last_seq AND lineage = '[]' AND (
                SELECT seq FROM journal WHERE session_id = sessions.id AND seq > indexed_seq
                AND run_id <> COALESCE($4, '') ORDER BY seq LIMIT 1) IS NOT NULL
            ORDER BY room = $2 DESC, id DESC LIMIT 1",
        );
        let select = select.audience(audience)?.maybe_text(asking);
        let Some(row) = select.row(store.on()).await? else { return Ok(true) };
        index_batch(store, &tail(&row)?).await?;
    }
    Ok(false)
}

/// Returns the message and those nearest to it in its run, in order.
pub async fn messages_around(
    store: &Store,
    audience: &Audience,
    reference: &str,
) -> anyhow::Result<Vec<HistoryMessage>> {
    let select = Sql::read(
        "SELECT * FROM (SELECT * FROM history
            WHERE IN_AUDIENCE AND run_id = (SELECT run_id FROM history WHERE reference = $4)
            ORDER BY abs(seq - (SELECT seq FROM history WHERE reference = $4)) LIMIT 12) AS near
        ORDER BY seq",
    );
    let rows = select.audience(audience)?.text(reference).rows(store.on()).await?;
    rows.iter().map(message_from).collect()
}

/// Indexes one batch, and returns the journal position that it reached.
async fn index_batch(store: &Store, tail: &Tail) -> anyhow::Result<i64> {
    let (rows, reached) = read_tail(store, tail).await?;
    let session = tail.session.clone();
    let batch = tokio::task::spawn_blocking(move || analyse(&session, &rows)).await??;

    let mut tx = store.begin().await?;
    tx.skip_disk_sync().await?;
    let advance = Sql::write(
        "UPDATE sessions SET indexed_seq = $3 WHERE id = $1 AND indexed_seq = $2
        RETURNING due_at, worker",
    );
    let advance = advance.int(tail.session.id.0).int(tail.after).int(reached);
    let Some(row) = advance.row(tx.on()).await? else { return Ok(reached) };
    // Wakes the workers, since one that polled meanwhile has skipped this locked row.
    if row.maybe_int("due_at")?.is_some() && row.maybe_text("worker")?.is_none() {
        tx.wakeups.push(Wakeup::Work(tail.session.place.route()));
    }
    store_batch(&mut tx, &tail.session, &batch).await?;
    tx.commit().await?;
    Ok(reached)
}

/// Reads the next batch of message and refusal events, with the journal position that it reaches.
async fn read_tail(store: &Store, tail: &Tail) -> anyhow::Result<(Vec<SqlRow>, i64)> {
    let select = Sql::read(
        "SELECT seq, CAST(octet_length(event) AS BIGINT) AS size FROM journal
        WHERE session_id = $1 AND seq > $2 AND seq <= $3
        AND kind IN ('said', 'model_replied', 'input_removed') ORDER BY seq LIMIT $4",
    );
    let select = select.int(tail.session.id.0).int(tail.after).int(tail.last);
    let sizes = select.int(BATCH_EVENTS as i64).rows(store.on()).await?;
    let (mut wanted, mut bytes, mut reached) = (Vec::new(), 0, tail.last);
    for row in &sizes {
        wanted.push(row.int("seq")?);
        bytes += row.int("size")?;
        if bytes >= BATCH_BYTES || wanted.len() == BATCH_EVENTS {
            reached = row.int("seq")?;
            break;
        }
    }
    let select = Sql::read("SELECT seq, run_id, kind, version, event, created_at FROM journal
        WHERE session_id = $2 AND seq > $3 AND seq <= $4 AND CAST(seq AS TEXT) AMONG_IDS ORDER BY seq");
    let wanted = Vec::from_iter(wanted.iter().map(i64::to_string));
    let select = select.json(&wanted)?.int(tail.session.id.0).int(tail.after).int(reached);
    Ok((select.rows(store.on()).await?, reached))
}

/// Deletes a batch of older messages from the history and its index, and returns how many.
pub async fn delete_history_before(store: &Store, before_ms: i64) -> anyhow::Result<usize> {
    let mut tx = store.begin().await?;
    let delete = Sql::write(
        "DELETE FROM history WHERE reference IN (SELECT reference FROM history
            WHERE created_at < $1 ORDER BY created_at LIMIT $2 FOR UPDATE SKIP LOCKED)
        RETURNING reference",
    );
    let rows = delete.int(before_ms).int(DELETE_BATCH).rows(tx.on()).await?;
    unindex_messages(&mut tx, &rows).await?;
    tx.commit().await.map(|()| rows.len())
}

/// Gives the request that came from a chat message its new text, or deletes it with its answers.
pub async fn revise(store: &Store, chat_message: &str, text: Option<&str>) -> anyhow::Result<()> {
    let select = Sql::read("SELECT reference, run_id, owner, room FROM history WHERE message = $1");
    let Some(row) = select.text(chat_message).row(store.on()).await? else { return Ok(()) };
    let (reference, mut tx) = (row.text("reference")?, store.begin().await?);
    if let Some(text) = text {
        let update =
            Sql::write("UPDATE history SET text = $2, revised_at = $3 WHERE reference = $1");
        let update = update.text(reference).text(text).int(Timestamp::now().as_millisecond());
        if update.run(tx.on()).await? > 0 {
            let (owner, room) = (row.person("owner")?, RoomId::new(row.text("room")?));
            index::index(&mut tx, Corpus::History, &owner, &room, reference, text).await?;
        }
    } else {
        let delete = Sql::write(
            "DELETE FROM history WHERE run_id = $1 AND (is_answer = 1 OR reference = $2) RETURNING reference",
        );
        let rows = delete.text(row.text("run_id")?).text(reference).rows(tx.on()).await?;
        unindex_messages(&mut tx, &rows).await?;
    }
    tx.commit().await
}

async fn store_batch(tx: &mut Tx<'_>, session: &Session, batch: &Batch) -> anyhow::Result<()> {
    for message in &batch.messages {
        Sql::write("INSERT INTO history (reference, seq, owner, room, run_id, is_direct, is_answer, text, created_at, message) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)")
        .text(&message.reference)
        .int(message.seq)
        .text(&session.owner)
        .text(&message.room)
        .text(&message.run)
        .int(i64::from(message.is_direct))
        .int(i64::from(message.is_answer))
        .text(&message.text)
        .int(message.at.as_millisecond())
            .maybe_text(message.chat_message.as_ref())
        .run(tx.on())
        .await?;
    }
    let (owner, room) = (&session.owner, session.place.room());
    index::index_new(tx, Corpus::History, owner, &room, &batch.documents).await?;
    // Deletes input that the provider refused, since it would fail any request that quoted it.
    for (run, seq) in &batch.refusals {
        let delete = Sql::write(
            "DELETE FROM history WHERE run_id = $1 AND seq < $3 AND seq > COALESCE((
                SELECT seq FROM journal WHERE session_id = $2 AND seq < $3
                AND kind = 'model_replied' ORDER BY seq DESC LIMIT 1), 0)
            RETURNING reference",
        );
        let rows = delete.text(run).int(session.id.0).int(*seq).rows(tx.on()).await?;
        unindex_messages(tx, &rows).await?;
    }
    Ok(())
}

async fn unindex_messages(tx: &mut Tx<'_>, rows: &[SqlRow]) -> anyhow::Result<()> {
    let references = rows.iter().map(|row| row.text("reference"));
    index::unindex(tx, Corpus::History, &references.collect::<anyhow::Result<Vec<_>>>()?).await
}

fn analyse(session: &Session, rows: &[SqlRow]) -> anyhow::Result<Batch> {
    let mut batch = Batch::default();
    for row in rows {
        let (seq, run) = (row.int("seq")?, row.maybe_text("run_id")?.map(RunId::new));
        let event = match row.event()?.decode() {
            Err(error) if error.is::<NewerFormat>() => return Err(error),
            // A damaged event is skipped, so that it does not keep later ones out of the index.
            event => event.inspect_err(|error| {
                tracing::warn!(session = session.id.0, seq, "left out of the history: {error}");
            }),
        };
        let (Some(run), Ok(event)) = (run, event) else { continue };
        let id = event.request().and_then(|request| request.message.as_ref());
        let chat_message = id.map(|id| revisions::key(&session.place.room(), id));
        let (is_answer, text) = match event {
            Event::Requested(request) => (false, request.text),
            // Text beside a plan update is often the answer, and text beside any other call never is.
            Event::ModelReplied { message, only_plans, .. }
                if only_plans || message.calls.is_empty() =>
            {
                (true, message.text)
            }
            Event::InputRemoved => {
                batch.refusals.push((run, seq));
                continue;
            }
            _ => continue,
        };
        if text.trim().is_empty() {
            continue;
        }
        let reference = format!("{}/{seq}", session.id.0);
        batch.documents.push(IndexedText::new(reference.clone(), &text));
        batch.messages.push(HistoryMessage {
            reference,
            seq,
            run,
            room: session.place.room(),
            is_direct: session.place.kind == RoomKind::Direct,
            is_answer,
            text,
            chat_message,
            revised_at: None,
            at: Timestamp::from_millisecond(row.int("created_at")?)?,
        });
    }
    Ok(batch)
}

fn tail(row: &SqlRow) -> anyhow::Result<Tail> {
    let session = session_from(row)?;
    Ok(Tail { session, after: row.int("indexed_seq")?, last: row.int("last_seq")? })
}

fn message_from(row: &SqlRow) -> anyhow::Result<HistoryMessage> {
    Ok(HistoryMessage {
        reference: row.text("reference")?.into(),
        seq: row.int("seq")?,
        run: RunId::new(row.text("run_id")?),
        room: RoomId::new(row.text("room")?),
        is_direct: row.int("is_direct")? == 1,
        is_answer: row.int("is_answer")? == 1,
        text: row.text("text")?.into(),
        chat_message: row.maybe_text("message")?.map(Into::into),
        revised_at: row.maybe_int("revised_at")?,
        at: Timestamp::from_millisecond(row.int("created_at")?)?,
    })
}
