//! The SQL for approvals, their participants, and edits in progress.

use std::time::Duration;

use teamhand_protocol::{PersonId, Place};

use super::{Approval, Question, Request, card_of};
use crate::{
    domain::{ApprovalId, Session},
    store::{
        Sql, SqlRow, Store, Tx,
        inbox::{self, session_from, session_key},
        millis,
    },
};

fn approval_from(row: &SqlRow) -> anyhow::Result<Approval> {
    let left = row.maybe_int("time_left")?.map(|it| it.try_into().unwrap_or_default());
    Ok(Approval { time_left: left.map(Duration::from_millis), ..row.json("approval")? })
}

fn ids(rows: &[SqlRow]) -> anyhow::Result<Vec<ApprovalId>> {
    rows.iter().map(|row| Ok(ApprovalId::new(row.text("id")?))).collect()
}

/// Groups rows into requests. Those of one card must be next to each other.
fn requests_from(rows: &[SqlRow]) -> anyhow::Result<Vec<Request>> {
    let approvals: Vec<_> = rows.iter().map(approval_from).collect::<Result<_, _>>()?;
    let cards = approvals.chunk_by(|a, b| card_of(&a.id) == card_of(&b.id));
    Ok(cards.filter_map(|approvals| Request::of(approvals.to_vec())).collect())
}

pub async fn open_request(
    tx: &mut Tx<'_>,
    session: &Session,
    request: &Request,
) -> anyhow::Result<()> {
    for approval in &request.approvals {
        open_approval(tx, session, approval, request.is_batch().then_some(&request.id)).await?;
    }
    Ok(())
}

async fn open_approval(
    tx: &mut Tx<'_>,
    session: &Session,
    approval: &Approval,
    batch: Option<&ApprovalId>,
) -> anyhow::Result<()> {
    let (reminder, expiry) = approval.timers(&tx.store.limits).unzip();
    let takes_words = matches!(approval.question, Question::Inquiry { .. } | Question::Go);
    Sql::write(
        "INSERT INTO approvals (id, owner, room, session_id, root_id, approval, takes_words,
            signature, due_at, expires_at, batch, created_at)
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8, NOW_MS + $9, NOW_MS + $10, $11, NOW_MS)",
    )
    .text(&approval.id)
    .text(&session.owner)
    .text(session.place.room())
    .int(session.id.0)
    .int(session.root().0)
    .json(approval)?
    .int(i64::from(takes_words))
    .maybe_text(approval.call().map(|call| &call.signature))
    .int(reminder.map(millis))
    .int(expiry.map(millis))
    .maybe_text(batch)
    .run(tx.on())
    .await?;
    // `concerns` has the people whose `!pending` lists the request.
    let requester = &approval.asker.requester.id;
    let others = approval.deciders.recipients().filter(|person| *person != requester);
    for person in others.chain([requester]).filter(|_| approval.call().is_some()) {
        let insert = Sql::write("INSERT INTO concerns (person, approval_id) VALUES ($1, $2)");
        insert.text(person).text(&approval.id).run(tx.on()).await?;
    }
    Ok(())
}

/// Reads the request that has this id or an approval with it, and locks its session. Two people can
/// click at once; the second waits here and then sees the first one's vote.
pub async fn lock_request(
    tx: &mut Tx<'_>,
    id: &ApprovalId,
) -> anyhow::Result<Option<(Session, Request)>> {
    let id = card_of(id);
    let find = Sql::read(
        "SELECT id, owner, place, lineage FROM sessions
        WHERE id = (SELECT session_id FROM approvals WHERE id = $1 OR batch = $1 LIMIT 1)",
    );
    let Some(session) = find.text(&id).row(tx.on()).await? else { return Ok(None) };
    let session = session_from(&session)?;
    inbox::lock(tx, &session).await?;
    let select = Sql::read(
        "SELECT approval, expires_at - NOW_MS AS time_left FROM approvals WHERE id = $1 OR batch = $1",
    );
    let request = requests_from(&select.text(&id).rows(tx.on()).await?)?.pop();
    Ok(request.map(|request| (session, request)))
}

/// The open requests of a session that this transaction has locked.
pub async fn open_requests_in(tx: &mut Tx<'_>, session: &Session) -> anyhow::Result<Vec<Request>> {
    let select = Sql::read(
        "SELECT approval, expires_at - NOW_MS AS time_left FROM approvals
        WHERE session_id = $1 AND COALESCE(batch, id) IN
            (SELECT COALESCE(batch, id) FROM approvals WHERE session_id = $1 AND closed_at IS NULL)
        ORDER BY COALESCE(batch, id)",
    );
    requests_from(&select.int(session.id.0).rows(tx.on()).await?)
}

/// Saves an approval that this transaction has locked.
pub async fn update_approval(tx: &mut Tx<'_>, approval: &Approval) -> anyhow::Result<()> {
    let update = Sql::write("UPDATE approvals SET approval = $1 WHERE id = $2");
    update.json(approval)?.text(&approval.id).run(tx.on()).await?;
    let closing = [
        "UPDATE approvals SET closed_at = NOW_MS, due_at = NULL WHERE id = $1",
        "DELETE FROM edits WHERE approval_id = $1",
    ];
    for statement in closing.into_iter().filter(|_| approval.closed.is_some()) {
        Sql::write(statement).text(&approval.id).run(tx.on()).await?;
    }
    Ok(())
}

/// Claims a request's reminder, and returns whether it was due. The next timer is then the expiry.
pub async fn take_reminder(tx: &mut Tx<'_>, id: &ApprovalId) -> anyhow::Result<bool> {
    let update = Sql::write(
        "UPDATE approvals SET due_at = expires_at WHERE (id = $1 OR batch = $1) AND due_at <= NOW_MS AND due_at < expires_at",
    );
    Ok(update.text(id).run(tx.on()).await? > 0)
}

/// Marks the person as reminded of all their requests, unless they have been of this approval.
pub async fn claim_reminders(
    tx: &mut Tx<'_>,
    person: &PersonId,
    due: &ApprovalId,
) -> anyhow::Result<bool> {
    let update = Sql::write(
        "UPDATE concerns SET is_reminded = 1 WHERE person = $1 AND is_reminded = 0
            AND EXISTS (SELECT 1 FROM concerns WHERE person = $1 AND approval_id = $2 AND is_reminded = 0)
        RETURNING approval_id AS id",
    );
    Ok(ids(&update.text(person).text(due).rows(tx.on()).await?)?.contains(due))
}

/// The person's open approvals, in the order in which their sessions are locked.
pub async fn open_approvals_of(
    tx: &mut Tx<'_>,
    owner: &PersonId,
) -> anyhow::Result<Vec<ApprovalId>> {
    let select = Sql::read(
        "SELECT id FROM approvals WHERE closed_at IS NULL AND owner = $1
        ORDER BY root_id, session_id",
    );
    ids(&select.text(owner).rows(tx.on()).await?)
}

/// The open requests that the person made or may decide, oldest first, and among them those
/// that were closed no longer ago than `closed_within`.
pub async fn requests_of_participant(
    tx: &mut Tx<'_>,
    person: &PersonId,
    closed_within: Option<Duration>,
    limit: usize,
) -> anyhow::Result<Vec<Request>> {
    let select = Sql::read(
        "SELECT approval, expires_at - NOW_MS AS time_left
        FROM (SELECT COALESCE(batch, id) AS card, MIN(created_at) AS since
            FROM concerns JOIN approvals ON id = approval_id
            WHERE person = $1 AND (closed_at IS NULL OR closed_at > NOW_MS - $3)
            GROUP BY COALESCE(batch, id) ORDER BY since, card LIMIT $2) AS listed
        JOIN approvals ON id = card OR batch = card ORDER BY since, card",
    );
    let select = select.text(person).int(i64::try_from(limit)?).int(closed_within.map(millis));
    requests_from(&select.rows(tx.on()).await?)
}

/// Makes the person's next message there the new value of this argument. None cancels that.
pub async fn await_edit(
    tx: &mut Tx<'_>,
    person: &PersonId,
    place: &Place,
    argument: Option<(&ApprovalId, usize)>,
) -> anyhow::Result<()> {
    let key = session_key(person, place);
    let statement = match argument {
        None => Sql::write("DELETE FROM edits WHERE key = $1").text(key),
        Some((id, number)) => Sql::write("INSERT INTO edits (key, approval_id, argument, owner, created_at)
            VALUES ($1, $2, $3, $4, NOW_MS) ON CONFLICT (key) DO UPDATE SET created_at = excluded.created_at,
                approval_id = excluded.approval_id, argument = excluded.argument")
        .text(key)
        .text(id)
        .int(i64::try_from(number)?).text(person),
    };
    statement.run(tx.on()).await?;
    Ok(())
}

/// Whether the person was asked something there in the last hour that a typed message can answer.
pub async fn awaits_typed_answer(
    store: &Store,
    person: &PersonId,
    place: &Place,
) -> anyhow::Result<bool> {
    let select = Sql::read(
        "SELECT 1 FROM approvals WHERE root_id = (SELECT id FROM sessions WHERE key = $1)
        AND closed_at IS NULL AND takes_words = 1 AND created_at > NOW_MS - 3600000 LIMIT 1",
    );
    Ok(select.text(session_key(person, place)).row(store.on()).await?.is_some())
}

/// The request and argument that the person was asked a value for there, in the last 15 minutes.
pub async fn awaited_edit(
    store: &Store,
    person: &PersonId,
    place: &Place,
) -> anyhow::Result<Option<(ApprovalId, i64)>> {
    let select = Sql::read(
        "SELECT approval_id, argument FROM edits WHERE key = $1 AND created_at > NOW_MS - 900000",
    );
    let row = select.text(session_key(person, place)).row(store.on()).await?;
    row.map(|row| Ok((ApprovalId::new(row.text("approval_id")?), row.int("argument")?))).transpose()
}

/// The latest question that a subagent of this session has open, however far down.
pub async fn open_subagent_question(
    store: &Store,
    root: &Session,
) -> anyhow::Result<Option<(Session, Question)>> {
    let select = Sql::read(
        "SELECT s.id, s.owner, s.place, s.lineage, a.approval
        FROM approvals AS a JOIN sessions AS s ON s.id = a.session_id
        WHERE root_id = $1 AND session_id <> $1 AND closed_at IS NULL AND takes_words = 1
        ORDER BY a.created_at DESC LIMIT 1",
    );
    let row = select.int(root.id.0).row(store.on()).await?;
    row.map(|row| Ok((session_from(&row)?, row.json::<Approval>("approval")?.question))).transpose()
}

/// The request that another session under the same root has open for the same call.
pub async fn duplicate_in_tree(
    store: &Store,
    session: &Session,
    signature: &str,
) -> anyhow::Result<Option<ApprovalId>> {
    let select = Sql::read(
        "SELECT id FROM approvals
        WHERE root_id = $1 AND session_id <> $2 AND closed_at IS NULL AND signature = $3",
    );
    let select = select.int(session.root().0).int(session.id.0).text(signature);
    Ok(ids(&select.rows(store.on()).await?)?.pop())
}

/// The approvals whose reminder or expiry is due.
pub async fn approvals_due(store: &Store) -> anyhow::Result<Vec<ApprovalId>> {
    let select =
        Sql::read("SELECT id FROM approvals WHERE due_at <= NOW_MS ORDER BY due_at LIMIT 200");
    ids(&select.rows(store.on()).await?)
}

/// Whether a directory's group may decide the request, so that a clicker's groups have to be looked up.
pub async fn has_group_deciders(store: &Store, id: &ApprovalId) -> anyhow::Result<bool> {
    let select = Sql::read(
        "SELECT approval FROM approvals WHERE (id = $1 OR batch = $1) AND closed_at IS NULL LIMIT 1",
    );
    let approval = select
        .text(id)
        .row(store.on())
        .await?
        .map(|row| row.json::<Approval>("approval"))
        .transpose()?;
    Ok(approval.is_some_and(|it| !it.deciders.groups.is_empty()))
}
