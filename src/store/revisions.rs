//! Finds the queued inputs and the runs of an edited or deleted message, and drops such inputs.

use super::{InboxId, Sql, Store, Tx, inbox};
use crate::domain::{Input, Revised, RunId, Session};

/// A message that the gateway has recorded. Its session is locked.
pub struct StoredMessage {
    pub session: Session,
    /// Its rows that no worker has taken. `!new` with a text has two.
    pub waiting: Vec<InboxId>,
    /// A worker has the session, and may have read those rows already.
    pub has_worker: bool,
    /// Its request is that of the active run.
    pub is_running: bool,
    /// A run took it, and the session is still at work on that request or another.
    pub may_be_open: bool,
}

/// The key of a message's second input.
pub fn second_key(key: &str) -> String {
    format!("{key}/1")
}

pub async fn lock_message(tx: &mut Tx<'_>, key: &str) -> anyhow::Result<Option<StoredMessage>> {
    let lock = Sql::read(
        "SELECT id, owner, place, lineage, worker, run_id FROM sessions
        WHERE id = (SELECT session_id FROM inbox WHERE key = $1) FOR UPDATE",
    );
    let Some(locked) = lock.text(key).row(tx.on()).await? else { return Ok(None) };
    let session = inbox::session_from(&locked)?;
    let select = Sql::read("SELECT id, run_id, CAST(octet_length(input) AS BIGINT) AS bytes,
            (SELECT COUNT(*) FROM runs AS taker, runs AS active
             WHERE taker.id = inbox.run_id AND active.id = $3 AND taker.origin = active.origin) AS is_running
        FROM inbox WHERE key IN ($1, $2) ORDER BY id");
    let select = select.text(key).text(second_key(key)).maybe_text(locked.maybe_text("run_id")?);
    let (mut waiting, mut is_running, mut was_taken) = (Vec::new(), false, false);
    for row in select.rows(tx.on()).await? {
        if row.maybe_int("bytes")?.is_some() {
            waiting.push(InboxId(row.int("id")?));
        }
        is_running |= row.int("is_running")? > 0;
        was_taken |= row.maybe_text("run_id")?.is_some();
    }
    let may_be_open = was_taken && inbox::is_active(tx, session.id).await?;
    let has_worker = locked.maybe_text("worker")?.is_some();
    Ok(Some(StoredMessage { session, waiting, has_worker, is_running, may_be_open }))
}

/// Takes the message's earlier revisions out of the queue.
pub async fn take_waiting_revisions(
    tx: &mut Tx<'_>,
    session: &Session,
    key: &str,
) -> anyhow::Result<Vec<Revised>> {
    let select = Sql::read(
        "SELECT id, input FROM inbox
        WHERE session_id = $1 AND input IS NOT NULL AND substr(key, 1, length($2)) = $2",
    );
    let mut taken = Vec::new();
    for row in select.int(session.id.0).text(format!("{key}/")).rows(tx.on()).await? {
        if let Input::Revised(revised) = row.json("input")? {
            drop_input(tx, InboxId(row.int("id")?)).await?;
            taken.push(*revised);
        }
    }
    Ok(taken)
}

/// Takes a waiting input out of the queue.
pub async fn drop_input(tx: &mut Tx<'_>, id: InboxId) -> anyhow::Result<()> {
    let update = Sql::write("UPDATE inbox SET input = NULL, interrupts = 0 WHERE id = $1");
    update.int(id.0).run(tx.on()).await.map(drop)
}

/// The latest run of the message's request, unless that was stopped or the conversation has
/// started afresh since.
pub async fn last_run_of_message(store: &Store, key: &str) -> anyhow::Result<Option<RunId>> {
    let select = Sql::read(
        "SELECT latest.id, latest.outcome FROM inbox
        JOIN runs AS taker ON taker.id = inbox.run_id
        JOIN sessions ON sessions.id = inbox.session_id
        JOIN runs AS latest ON latest.owner = taker.owner AND latest.started_at >= taker.started_at
            AND latest.origin = taker.origin AND latest.session_id = sessions.id
        WHERE inbox.key IN ($1, $2) AND latest.last_seq >= sessions.base_seq
        ORDER BY latest.first_seq DESC LIMIT 1",
    );
    let row = select.text(key).text(second_key(key)).row(store.on()).await?;
    let Some(row) = row else { return Ok(None) };
    let run = RunId::new(row.text("id")?);
    Ok((row.text("outcome")? != "stopped").then_some(run))
}

/// The first of these runs that belongs to the request of the message, and was not stopped.
pub async fn run_of_message(
    store: &Store,
    key: &str,
    among: &[&RunId],
) -> anyhow::Result<Option<RunId>> {
    let select = Sql::read(
        "SELECT id FROM runs WHERE id AMONG_IDS AND outcome <> 'stopped' AND origin IN (
        SELECT origin FROM inbox JOIN runs AS taker ON taker.id = run_id WHERE key IN ($2, $3))",
    );
    let rows = select.json(&among)?.text(key).text(second_key(key)).rows(store.on()).await?;
    let ids = rows.iter().map(|row| row.text("id")).collect::<anyhow::Result<Vec<_>>>()?;
    Ok(among.iter().find(|run| ids.contains(&run.as_str())).map(|run| (*run).clone()))
}
