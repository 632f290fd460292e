//! The SQL that creates, starts and stops subagents, and tracks their unread reports. It also wakes
//! workers and queues updates of the chat card. A fan-out is the subagents that one call started,
//! and a slot is one of a parent's `subagents_at_once` places to run. `round` numbers a subagent's
//! reports, and `collected` is the last that its parent has read or discarded.
//!
//! Every write here runs under the lock of the root session.

use std::collections::BTreeSet;

use anyhow::Context;
use serde::Deserialize;
use serde_json::Value;
use teamhand_protocol::Route;

use super::card::redraw;
use crate::{
    domain::{
        Delegation, FanOutId, Input, Session, SessionId, Subagent, SubagentReport, SubagentState,
        random_code,
    },
    store::{
        On, Sql, SqlRow, Store, Tx,
        inbox::{self, session_from},
    },
};

/// The part of a worker's commit that concerns its session's subagents, or its parent.
#[derive(Default)]
pub struct SubagentWrites {
    pub spawned: Vec<Spawn>,
    /// People's replies, each for the subagent that asked.
    pub passed_on: Vec<(Session, Input)>,
    /// The subagents whose reports were read, each with that report's round.
    pub collected: Vec<(SessionId, u32)>,
    pub stopping: Option<Stopping>,
    /// The session's own report, if it is a subagent, and whether its card should show that now.
    pub report: Option<(SubagentReport, bool)>,
}

/// A subagent that is yet to be stored.
pub struct Spawn {
    pub fan_out: FanOutId,
    pub number: usize,
    pub goal: String,
    pub link: Delegation,
    pub brief: Input,
}

/// Which of a session's subagents to stop. Their reports are discarded.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stopping {
    /// Only those with a request open, however far down.
    Asking,
    All,
}

impl SubagentWrites {
    /// Stores all but the session's own report, which depends on what becomes of its lease.
    pub async fn store(&self, tx: &mut Tx<'_>, parent: &Session) -> anyhow::Result<()> {
        if !self.spawned.is_empty() {
            spawn(tx, parent, &self.spawned).await?;
        }
        for (subagent, round) in &self.collected {
            let update = Sql::write(
                "UPDATE subagents SET collected = $1 WHERE session_id = $2 AND collected < $1",
            );
            update.int(i64::from(*round)).int(subagent.0).run(tx.on()).await?;
        }
        for (subagent, input) in &self.passed_on {
            inbox::lock(tx, subagent).await?;
            deliver_once(tx, subagent, &format!("reply/{}", random_code(16)), input).await?;
        }
        let Some(which) = self.stopping else { return Ok(()) };
        stop(tx, parent, which).await
    }

    /// Stores a subagent's own report, and frees its slot if it is now idle.
    pub async fn store_report(
        &self,
        tx: &mut Tx<'_>,
        session: &Session,
        is_idle: bool,
    ) -> anyhow::Result<()> {
        let Some((report, show)) = &self.report else { return Ok(()) };
        if is_idle {
            return release_slot(tx, session, report).await;
        }
        let update =
            Sql::write("UPDATE subagents SET report = $1 WHERE session_id = $2 RETURNING fan_out");
        let rows = update.json(report)?.int(session.id.0).rows(tx.on()).await?;
        for id in fan_outs(&rows)?.iter().filter(|_| *show) {
            redraw(tx, id).await?;
        }
        Ok(())
    }
}

fn subagent_from(row: &SqlRow) -> anyhow::Result<Subagent> {
    Ok(Subagent {
        session: session_from(row)?,
        number: row.int("number")?.try_into()?,
        goal: row.json("goal")?,
        state: SubagentState::deserialize(Value::from(row.text("state")?))?,
        report: row.json("report")?,
    })
}

pub async fn subagents(tx: &mut Tx<'_>, id: &FanOutId) -> anyhow::Result<Vec<Subagent>> {
    let select = Sql::read(
        "SELECT id, owner, place, lineage, number, goal, state, report
        FROM subagents JOIN sessions ON id = session_id WHERE fan_out = $1 ORDER BY number",
    );
    select.text(id).rows(tx.on()).await?.iter().map(subagent_from).collect()
}

pub async fn lock_subagent(
    tx: &mut Tx<'_>,
    id: &FanOutId,
    number: usize,
) -> anyhow::Result<Option<Subagent>> {
    let find = |all: Vec<Subagent>| all.into_iter().find(|it| it.number == number);
    let Some(unlocked) = find(subagents(tx, id).await?) else { return Ok(None) };
    inbox::lock(tx, &unlocked.session).await?;
    Ok(find(subagents(tx, id).await?))
}

async fn spawn(tx: &mut Tx<'_>, parent: &Session, spawned: &[Spawn]) -> anyhow::Result<()> {
    for Spawn { fan_out, number, goal, link, brief } in spawned {
        let key = format!("subagent/{fan_out}/{number}");
        let lineage = [parent.lineage.as_slice(), std::slice::from_ref(link)].concat();
        let session =
            inbox::session_by_key(tx, &key, &parent.owner, &parent.place, &lineage).await?;
        Sql::write("INSERT INTO subagents (session_id, parent_id, fan_out, number, goal, state, report, root_id)
            VALUES ($1, $2, $3, $4, $5, 'queued', $6, $7)")
        .int(session.id.0)
        .int(parent.id.0)
        .text(fan_out)
        .int(i64::try_from(*number)?)
        .json(goal)?
        .json(&SubagentReport::default())?
        .int(parent.root().0)
        .run(tx.on())
        .await?;
        let event =
            inbox::record_event(tx, &session, &key).await?.context("the task was not stored")?;
        inbox::set_input(tx, event, brief).await?;
    }
    Sql::write(
        "UPDATE sessions SET is_unattended = 1
        WHERE id IN (SELECT session_id FROM subagents WHERE parent_id = $1 AND state = 'queued')
        AND (SELECT is_unattended FROM sessions AS parent WHERE parent.id = $1) = 1",
    )
    .int(parent.id.0)
    .run(tx.on())
    .await?;
    fill_slots(tx, parent.id, spawned.iter().map(|it| it.fan_out.clone()).collect()).await
}

/// Starts as many of the parent's queued subagents as there are free slots, and redraws the
/// cards of those and of the ones that have `changed`.
async fn fill_slots(
    tx: &mut Tx<'_>,
    parent: SessionId,
    mut changed: BTreeSet<FanOutId>,
) -> anyhow::Result<()> {
    let start = Sql::write(
        "UPDATE subagents SET state = 'running' WHERE session_id IN (
            SELECT session_id FROM (
                SELECT session_id, state, ROW_NUMBER() OVER (ORDER BY state DESC, session_id) AS nth
                FROM subagents WHERE parent_id = $1 AND state IN ('running', 'queued')) AS line
            WHERE nth <= $2 AND state = 'queued')
        RETURNING session_id, fan_out, (SELECT route FROM sessions WHERE id = session_id) AS route",
    );
    let slots = i64::from(tx.store.limits.subagents_at_once.get());
    let started = start.int(parent.0).int(slots).rows(tx.on()).await?;
    for row in &started {
        inbox::wake(tx, SessionId(row.int("session_id")?), Route::new(row.text("route")?)).await?;
    }
    changed.extend(fan_outs(&started)?);
    for id in &changed {
        redraw(tx, id).await?;
    }
    Ok(())
}

/// Frees the slot of a subagent that is now idle. The last of a fan-out to end notifies the parent.
async fn release_slot(
    tx: &mut Tx<'_>,
    session: &Session,
    report: &SubagentReport,
) -> anyhow::Result<()> {
    let Some(parent) = session.parent() else { return Ok(()) };
    let state = report.conclusion.as_ref().map_or(SubagentState::Waiting, |it| it.state);
    let update = Sql::write(
        "UPDATE subagents SET state = $1, report = $2, round = $3
        WHERE session_id = $4 RETURNING fan_out",
    )
    .text(state.as_str())
    .json(report)?
    .int(i64::from(report.round))
    .int(session.id.0);
    let changed = fan_outs(&update.rows(tx.on()).await?)?;
    fill_slots(tx, parent.id, changed.clone()).await?;
    for fan_out in changed.into_iter().filter(|_| state.has_ended()) {
        let has_unread_report = Sql::read(
            "SELECT 1 FROM subagents WHERE fan_out = $1 AND round > collected
            AND NOT EXISTS (SELECT 1 FROM subagents
                WHERE fan_out = $1 AND state IN ('queued', 'running', 'waiting'))",
        );
        if has_unread_report.text(&fan_out).row(tx.on()).await?.is_some() {
            let key = format!("reported/{}", random_code(16));
            deliver_once(tx, &parent, &key, &Input::Reported { fan_out }).await?;
        }
    }
    Ok(())
}

pub async fn retry_subagent(tx: &mut Tx<'_>, session: &Session, key: &str) -> anyhow::Result<()> {
    // Its last report is superseded, and its next is wanted even if the parent had stopped it.
    let update = Sql::write("UPDATE subagents SET collected = round WHERE session_id = $1");
    update.int(session.id.0).run(tx.on()).await?;
    deliver_once(tx, session, key, &Input::Retry).await
}

async fn stop(tx: &mut Tx<'_>, parent: &Session, which: Stopping) -> anyhow::Result<()> {
    let all = i64::from(which == Stopping::All);
    let sessions = active_subagents(tx.on(), parent.id, which).await?;
    let discard_reports = Sql::write(
        "UPDATE subagents SET collected = round
        WHERE $2 = 1 AND (parent_id = $1 OR root_id = $1) AND collected < round",
    );
    discard_reports.int(parent.id.0).int(all).run(tx.on()).await?;
    for session in sessions {
        let discard_reports = Sql::write(
            "UPDATE subagents SET collected = round + 1
            WHERE session_id = $1 AND (parent_id = $2 OR $3 = 1)",
        );
        inbox::lock(tx, &session).await?;
        discard_reports.int(session.id.0).int(parent.id.0).int(all).run(tx.on()).await?;
        deliver_once(tx, &session, &format!("stop/{}", random_code(16)), &Input::Stop).await?;
    }
    Ok(())
}

/// The subagents that a stop would reach. One that was cancelled keeps its question about a call
/// that this cut off.
async fn active_subagents(
    on: On<'_>,
    parent: SessionId,
    which: Stopping,
) -> anyhow::Result<Vec<Session>> {
    let select = Sql::read("SELECT id, owner, place, lineage FROM subagents JOIN sessions ON id = session_id
        WHERE (parent_id = $1 OR root_id = $1) AND state <> 'cancelled'
        AND ($2 = 1 AND state IN ('queued', 'running', 'waiting') OR EXISTS (SELECT 1 FROM approvals AS a
            WHERE a.root_id = subagents.root_id AND a.session_id = sessions.id AND closed_at IS NULL))
        ORDER BY id");
    let rows = select.int(parent.0).int(i64::from(which == Stopping::All)).rows(on).await?;
    rows.iter().map(session_from).collect()
}

fn fan_outs(rows: &[SqlRow]) -> anyhow::Result<BTreeSet<FanOutId>> {
    rows.iter().map(|row| Ok(FanOutId::new(row.text("fan_out")?))).collect()
}

/// The fan-out's subagents that have ended, and whose parent has not read how.
pub async fn unread_reports(
    store: &Store,
    parent: SessionId,
    id: &FanOutId,
) -> anyhow::Result<Vec<Subagent>> {
    let select = Sql::read(
        "SELECT id, owner, place, lineage, number, goal, state, report
        FROM subagents JOIN sessions ON id = session_id WHERE parent_id = $1 AND fan_out = $2
        AND round > collected AND state IN ('done', 'failed', 'cancelled') ORDER BY number",
    );
    select.int(parent.0).text(id).rows(store.on()).await?.iter().map(subagent_from).collect()
}

pub async fn any_active(store: &Store, parent: SessionId) -> anyhow::Result<bool> {
    Ok(!active_subagents(store.on(), parent, Stopping::All).await?.is_empty())
}

/// Gives an input to a session that may be a subagent, unless it already had one under this key.
/// A subagent then waits for a slot, except for a stop.
pub async fn deliver_once(
    tx: &mut Tx<'_>,
    session: &Session,
    key: &str,
    input: &Input,
) -> anyhow::Result<()> {
    let Some(link) = session.lineage.last().filter(|_| !input.interrupts()) else {
        return inbox::enqueue_once(tx, session, key, input).await;
    };
    let Some(event) = inbox::record_event(tx, session, key).await? else { return Ok(()) };
    inbox::set_input(tx, event, input).await?;
    let queue_if_idle = Sql::write(
        "UPDATE subagents SET state = 'queued' WHERE session_id = $1
        AND (SELECT due_at FROM sessions WHERE id = $1) IS NULL RETURNING fan_out",
    );
    let queued = fan_outs(&queue_if_idle.int(session.id.0).rows(tx.on()).await?)?;
    fill_slots(tx, link.by, queued).await?;
    inbox::move_to_front(tx, session, input).await
}
