//! SQL for memory extraction: claims idle ("quiet") sessions and reads their new messages. Then
//! stores the extracted memories, the cost and the position reached, and may queue a skill draft.

use std::time::Duration;

use super::Extracted;
use crate::{
    domain::{Event, Input, Said, Session},
    engine::budgets::{self, Budgets, ReservationHolder, Spend},
    features::memory::storage::{self, Versions, person_scope, versions},
    store::{
        Audience, Sql, Store, Tx,
        inbox::{self, session_from},
        millis,
    },
};

/// How long a claim lasts, and so the wait before another try.
const RETRY_INTERVAL: Duration = Duration::from_secs(300);
pub const MAX_MESSAGES: usize = 200;

pub struct QuietSession {
    pub session: Session,
    /// Extraction attempts so far, counting this one.
    pub tries: i64,
    heard_at: i64,
    read_seq: i64,
    last_seq: i64,
}

/// The result of extracting memory from a quiet conversation.
pub struct ExtractionResult {
    /// The last event read, if there is more after it.
    pub stopped_at: Option<i64>,
    pub extracted: Extracted,
    /// The versions of memory that the extraction was based on.
    pub versions: Versions,
}

pub async fn claim_quiet(
    store: &Store,
    after: Duration,
    limit: usize,
) -> anyhow::Result<Vec<QuietSession>> {
    let due = Sql::read(
        "SELECT 1 FROM sessions WHERE heard_at > read_at AND heard_at <= NOW_MS - $1 LIMIT 1",
    );
    if due.int(millis(after)).row(store.on()).await?.is_none() {
        return Ok(Vec::new());
    }
    let claim = Sql::write("WITH due AS MATERIALIZED (
            SELECT id FROM sessions WHERE heard_at > read_at AND heard_at <= NOW_MS - $1
            AND due_at IS NULL AND read_after <= TIMER_MS ORDER BY heard_at LIMIT $2 FOR UPDATE SKIP LOCKED)
        UPDATE sessions SET read_after = TIMER_MS + $3, read_tries = read_tries + 1
        WHERE id IN (SELECT id FROM due)
        RETURNING id, owner, place, lineage, read_tries, heard_at, read_seq, last_seq");
    let rows = claim
        .int(millis(after))
        .int(i64::try_from(limit)?)
        .int(millis(RETRY_INTERVAL))
        .rows(store.on())
        .await?;
    let quiet = rows.iter().map(|row| {
        let [tries, heard_at, read_seq, last_seq] =
            ["read_tries", "heard_at", "read_seq", "last_seq"].map(|it| row.int(it));
        Ok(QuietSession {
            session: session_from(row)?,
            tries: tries?,
            heard_at: heard_at?,
            read_seq: read_seq?,
            last_seq: last_seq?,
        })
    });
    quiet.collect()
}

/// Returns the person's unread messages. Those sent before they last had something forgotten are
/// blank.
pub async fn unread_messages(
    store: &Store,
    quiet: &QuietSession,
) -> anyhow::Result<Vec<(i64, Said)>> {
    let select = Sql::read("SELECT seq, kind, version, event, (SELECT forgot_at FROM memory_versions WHERE scope = $4) AS forgot_at
        FROM journal WHERE session_id = $1 AND seq > $2 AND seq <= $3 AND kind = 'said'
        ORDER BY seq LIMIT $5")
    .int(quiet.session.id.0)
    .int(quiet.read_seq)
    .int(quiet.last_seq)
    .text(person_scope(&quiet.session.owner))
    .int(i64::try_from(MAX_MESSAGES)?);
    let mut messages = Vec::new();
    for row in select.rows(store.on()).await? {
        let Event::Said(mut said) = row.event()?.decode()? else { continue };
        if Some(said.at.as_millisecond()) <= row.maybe_int("forgot_at")? {
            said.text.clear();
        }
        messages.push((row.int("seq")?, said));
    }
    Ok(messages)
}

/// Stores the spend, and what was extracted, if anything. The result is dropped, and the
/// conversation read again, if memory changed meanwhile: that may have been a `!forget`.
pub async fn finish_extraction(
    store: &Store,
    budgets: &Budgets,
    (quiet, audience): (&QuietSession, &Audience),
    spend: Option<Spend>,
    result: Option<ExtractionResult>,
) -> anyhow::Result<()> {
    let (session, mut tx) = (&quiet.session, store.begin().await?);
    let lock = Sql::read("SELECT read_seq FROM sessions WHERE id = $1 FOR UPDATE");
    let Some(row) = lock.int(session.id.0).row(tx.on()).await? else { return Ok(()) };
    match result.filter(|_| row.int("read_seq").ok() == Some(quiet.read_seq)) {
        Some(result) => store_result(&mut tx, (quiet, audience), result).await?,
        None if spend.is_some() => {}
        None => {
            // For three days, a model that is down or over budget uses up no attempt.
            let refund_attempt = Sql::write(
                "UPDATE sessions SET read_tries = read_tries - 1 WHERE id = $1 AND heard_at > NOW_MS - 259200000",
            );
            refund_attempt.int(session.id.0).run(tx.on()).await?;
        }
    }
    budgets::end_reservation(&mut tx, session, ReservationHolder::Extraction).await?;
    if let Some(spend) = &spend {
        budgets::spend(&mut tx, budgets, session, spend).await?;
    }
    tx.commit().await
}

async fn store_result(
    tx: &mut Tx<'_>,
    (quiet, audience): (&QuietSession, &Audience),
    result: ExtractionResult,
) -> anyhow::Result<()> {
    let (session, ExtractionResult { stopped_at, extracted, versions: before }) =
        (&quiet.session, result);
    if versions(tx.on(), audience, true).await? != before {
        let again = Sql::write("UPDATE sessions SET read_after = 0, read_tries = 0 WHERE id = $1");
        again.int(session.id.0).run(tx.on()).await?;
        return Ok(());
    }
    storage::remember(tx, &session.owner, &extracted.change).await?;
    if let Some((subject, corrections)) = extracted.skill_wanted {
        let key = format!("ripe/{}/{}", session.id.0, quiet.read_seq);
        inbox::enqueue_once(tx, session, &key, &Input::SkillWanted { subject, corrections })
            .await?;
    }
    Sql::write("UPDATE sessions SET read_seq = $1, read_at = COALESCE($2, read_at), read_after = 0, read_tries = 0 WHERE id = $3")
        .int(stopped_at.unwrap_or(quiet.last_seq))
        .int(stopped_at.is_none().then_some(quiet.heard_at))
        .int(session.id.0)
        .run(tx.on())
        .await?;
    Ok(())
}
