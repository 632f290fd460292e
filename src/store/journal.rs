//! Reads a session's journal of events, partly through the Redis cache, and appends to it. It also
//! takes inputs off the inbox, and renews or releases the worker's lease on the session.

use std::time::Duration;

use super::{CacheKey, InboxId, Lease, LeaseLost, Sql, Store, Tx, millis};
use crate::domain::{Event, Queue, RunId, Session, StoredEvent, random_code};

/// What a commit does with the session's lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LeaseAction {
    KeepWorking,
    /// Gives up the lease until there is new input.
    Idle,
    /// Gives up the lease with work left, for any worker to go on with at once.
    HandOver,
    /// Gives up the lease with work left, until the time has passed or a further input arrives.
    Wait(Duration),
}

/// The events that rebuild the session's state, from its *base*: the last summary or fresh start.
pub async fn events(store: &Store, lease: &Lease) -> anyhow::Result<Vec<Event>> {
    let (session, mut events) = (&lease.session, Vec::new());
    if let Some(version) = &lease.summary_version {
        let select = Sql::read(
            "SELECT kind, version, event FROM journal JOIN sessions ON id = session_id AND seq = base_seq WHERE id = $1",
        );
        let stored =
            async { select.int(session.id.0).row(store.on()).await?.ok_or(LeaseLost)?.event() };
        let key = CacheKey::Summary(&session.owner, session.id);
        events.push(store.cache.read(key, version, stored).await?.decode()?);
    }
    let select = Sql::read(
        "SELECT kind, version, event FROM journal WHERE session_id = $1
        AND seq >= (SELECT base_seq + $2 FROM sessions WHERE id = $1) ORDER BY seq",
    );
    for row in select.int(session.id.0).int(i64::try_from(events.len())?).rows(store.on()).await? {
        events.push(row.event()?.decode()?);
    }
    Ok(events)
}

/// Renews the lease and reserves sequence numbers for the events, or fails with [`LeaseLost`].
/// Returns the first number, and the time.
pub async fn renew_and_reserve(
    tx: &mut Tx<'_>,
    lease: &Lease,
    run: Option<&RunId>,
    (events, commit): (&[(Option<RunId>, Event)], &CommitId),
    progressed: bool,
) -> anyhow::Result<(i64, i64)> {
    let count = i64::try_from(events.len())?;
    let events = || events.iter().map(|(_, event)| event);
    let base = events().rposition(Event::is_base).map(i64::try_from).transpose()?;
    let is_summarised =
        matches!(events().rfind(|event| event.is_base()), Some(Event::Compacted { .. }));
    let fenced = Sql::write("UPDATE sessions SET last_seq = last_seq + $3, due_at = TIMER_MS + $4,
            base_seq = COALESCE(last_seq + 1 + $5, base_seq), losses = losses * $6, run_id = $7, last_commit = $9,
            summary_version = CASE WHEN $5 IS NULL THEN summary_version ELSE $8 END
        WHERE id = $1 AND fencing_token = $2 AND worker IS NOT NULL RETURNING last_seq, NOW_MS AS now");
    let fenced = fenced.int(lease.session.id.0).int(lease.fencing_token).int(count);
    let fenced = fenced.int(tx.store.lease_ms()).int(base).flag(!progressed).maybe_text(run);
    let fenced = fenced.maybe_text(is_summarised.then(|| random_code(16))).text(&commit.0);
    let row = fenced.row(tx.on()).await?.ok_or(LeaseLost)?;
    Ok((row.int("last_seq")? - count + 1, row.int("now")?))
}

/// Inserts the events, four to a statement, since most steps have no more.
pub async fn append(
    tx: &mut Tx<'_>,
    session: &Session,
    events: &[(Option<RunId>, Event)],
    (first_seq, now): (i64, i64),
) -> anyhow::Result<()> {
    for (seq, events) in (first_seq..).step_by(4).zip(events.chunks(4)) {
        let mut insert = Sql::write(
            "INSERT INTO journal
                (session_id, seq, owner, room, created_at, run_id, kind, version, event)
            SELECT $1, $2 + column1, $3, $4, $5, column2, column3, column4, column5
            FROM (VALUES (0, $6, $7, CAST($8 AS BIGINT), $9), (1, $10, $11, $12, $13),
                (2, $14, $15, $16, $17), (3, $18, $19, $20, $21)) AS events
            WHERE column4 IS NOT NULL",
        );
        insert = insert.int(session.id.0).int(seq).text(&session.owner);
        insert = insert.text(session.place.room()).int(now);
        for nth in 0..4 {
            insert = match events.get(nth) {
                Some((run, event)) => {
                    let StoredEvent { kind, version, json } = StoredEvent::encode(event)?;
                    insert.maybe_text(run.as_ref()).text(kind).int(version).text(json)
                }
                None => insert.text("").text("").int(None).text(""),
            };
        }
        insert.run(tx.on()).await?;
    }
    Ok(())
}

/// Removes the inputs from the queue. Their rows stay, to detect duplicates.
pub async fn mark_taken(
    tx: &mut Tx<'_>,
    inputs: &[InboxId],
    run: Option<&RunId>,
) -> anyhow::Result<()> {
    for input in inputs {
        let update = Sql::write("UPDATE inbox SET input = NULL, run_id = $2 WHERE id = $1");
        update.int(input.0).maybe_text(run).run(tx.on()).await?;
    }
    Ok(())
}

/// Releases the lease. Returns true if the session has no work left.
pub async fn release(
    tx: &mut Tx<'_>,
    session: &Session,
    lease_action: LeaseAction,
    seen: InboxId,
) -> anyhow::Result<bool> {
    let (delay, seen) = match lease_action {
        LeaseAction::Wait(delay) => (Some(millis(delay)), seen),
        LeaseAction::HandOver => (Some(0), InboxId::default()),
        LeaseAction::Idle | LeaseAction::KeepWorking => (None, InboxId::default()),
    };
    // The row is locked, so a new input either shows here or finds the session without a worker.
    let release = Sql::write(
        "UPDATE sessions SET worker = NULL, due_at = (SELECT MIN(due) FROM (
            SELECT CASE WHEN not_before > TIMER_MS THEN not_before ELSE TIMER_MS END AS due
            FROM inbox WHERE session_id = $1 AND input IS NOT NULL AND id > $3
            UNION ALL SELECT TIMER_MS + $2) AS times)
        WHERE id = $1 RETURNING due_at - TIMER_MS AS delay, is_unattended",
    );
    let release = release.int(session.id.0).int(delay).int(seen.0);
    let released = release.row(tx.on()).await?.ok_or(LeaseLost)?;
    let delay = released.maybe_int("delay")?;
    if delay.is_some_and(|delay| delay <= 0) {
        tx.wakeups.push(Queue::of(&released)?.wakeup(session.place.route()));
    }
    Ok(delay.is_none())
}

/// Identifies a commit, for a worker that lost its connection before learning the outcome.
pub struct CommitId(pub String);

impl Default for CommitId {
    fn default() -> Self {
        Self(random_code(12))
    }
}

/// Whether a commit whose outcome is unknown succeeded.
pub async fn has_committed(
    store: &Store,
    lease: &Lease,
    commit: &CommitId,
) -> anyhow::Result<bool> {
    // The lock waits for an earlier try that the database is still working on.
    let select = Sql::read(
        "SELECT last_commit FROM sessions WHERE id = $1 AND fencing_token = $2 FOR UPDATE",
    );
    let select = select.int(lease.session.id.0).int(lease.fencing_token);
    let Some(row) = select.row(store.on()).await? else { return Ok(false) };
    Ok(row.maybe_text("last_commit")? == Some(&commit.0))
}
