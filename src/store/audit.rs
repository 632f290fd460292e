//! Writes and reads the audit log. An entry shares a transaction with the action that it records.

use jiff::Timestamp;
use serde::Serialize;
use teamhand_protocol::PersonId;

use super::{Observation, Sql, SqlRow, Store, Tx};
use crate::domain::{ApprovalId, Choice, ReadScope, RunId, RunReader, Session};

/// The actor of what is done from the command line.
const OPERATOR: &str = "operator";

/// An entry about a tool call.
#[derive(Clone, Debug)]
pub struct CallAudit {
    pub run: Option<RunId>,
    pub act: AuditKind,
    pub actor: PersonId,
    pub tool: String,
    /// Only for calls that need approval.
    pub arguments: Option<String>,
    pub rule: Option<String>,
    pub approval: Option<ApprovalId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AuditKind {
    Denied,
    Asked,
    Chose(Choice),
    Started,
    Succeeded,
    Failed,
    OutcomeUnknown,
    /// Anything but a tool call, by its name in the log.
    Named(&'static str),
}

impl AuditKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Denied => "denied",
            Self::Asked => "asked",
            Self::Chose(choice) => choice.as_str(),
            Self::Started => "started",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::OutcomeUnknown => "outcome_unknown",
            Self::Named(act) => act,
        }
    }
}

/// An entry about an action outside any conversation.
pub struct AuditAction<'d> {
    pub act: &'static str,
    /// The actor. None for the operator.
    pub by: Option<&'d PersonId>,
    /// The action's target, which is stored in place of a tool's name.
    pub on: &'d str,
    /// The target's owner.
    pub whose: Option<&'d PersonId>,
    pub run: Option<&'d RunId>,
}

/// An entry as a reader of the log sees it.
#[derive(Serialize)]
pub struct AuditLine {
    pub id: i64,
    pub at: Timestamp,
    /// The requester, or the owner of the target.
    pub person: String,
    pub room: String,
    pub run: Option<String>,
    pub act: String,
    /// Who did it, or decided.
    pub actor: String,
    pub tool: String,
    pub arguments: Option<String>,
    /// There are arguments, which this reader may not have.
    pub is_withheld: bool,
    pub rule: Option<String>,
    pub approval: Option<String>,
}

/// Selects entries. An empty field matches everything.
#[derive(Clone, Default)]
pub struct AuditFilter {
    /// Matches the requester or the actor.
    pub person: String,
    /// A name, in which `*` stands for anything.
    pub tool: String,
    pub act: String,
    pub run: String,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub before_id: Option<i64>,
}

pub async fn audit(tx: &mut Tx<'_>, session: &Session, entry: &CallAudit) -> anyhow::Result<()> {
    let insert = Sql::write(
        "INSERT INTO audit (owner, room, session_id, run_id, act, actor, tool, arguments,
        rule, approval, created_at) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, NOW_MS)",
    );
    let CallAudit { run, act, actor, tool, arguments, rule, approval } = entry;
    let insert = insert.text(&session.owner).text(session.place.room()).int(session.id.0);
    let insert = insert.maybe_text(run.as_ref()).text(act.as_str()).text(actor).text(tool);
    let insert = insert.maybe_text(arguments.as_ref()).maybe_text(rule.as_ref());
    insert.maybe_text(approval.as_ref()).run(tx.on()).await?;
    tx.observed.push(Observation::Acted { act: *act, tool: tool.clone() });
    Ok(())
}

pub async fn audit_action(tx: &mut Tx<'_>, action: AuditAction<'_>) -> anyhow::Result<()> {
    let AuditAction { act, by, on, whose, run } = action;
    let owner = whose.map(ToString::to_string).unwrap_or_default();
    let actor = by.map_or(OPERATOR.into(), ToString::to_string);
    let insert = Sql::write(
        "INSERT INTO audit (owner, room, session_id, run_id, act, actor, tool, created_at) VALUES ($1, '', 0, $2, $3, $4, $5, NOW_MS)",
    );
    insert.text(owner).maybe_text(run).text(act).text(actor).text(on).run(tx.on()).await.map(drop)
}

/// The entries that match and that the reader may see, newest first.
pub async fn audit_lines(
    store: &Store,
    reader: &RunReader,
    filter: &AuditFilter,
    limit: u32,
) -> anyhow::Result<Vec<AuditLine>> {
    let select = Sql::read(
        r"SELECT a.*, is_direct, is_shared FROM audit AS a LEFT JOIN runs ON runs.id = a.run_id
        WHERE ($2 > 0 OR a.owner IN (SELECT value FROM ID_LIST)) AND ($3 = '' OR a.owner = $3 OR actor = $3)
        AND ($4 = '' OR tool LIKE $4 ESCAPE '\') AND ($5 = '' OR act = $5) AND ($6 = '' OR run_id = $6 OR root = $6)
        AND created_at >= $7 AND created_at < $8 AND a.id < $9 ORDER BY a.id DESC LIMIT $10",
    );
    let tool = filter.tool.trim().replace(['\\', '%'], "").replace('_', r"\_").replace('*', "%");
    let since = filter.since.map_or(0, Timestamp::as_millisecond);
    let until = filter.until.map_or(i64::MAX, Timestamp::as_millisecond);
    let select = select.json(&reader.accounts)?.int(reader.reach as i64).text(filter.person.trim());
    let select = select.text(tool).text(filter.act.trim()).text(filter.run.trim()).int(since);
    let select = select.int(until).int(filter.before_id.unwrap_or(i64::MAX)).int(i64::from(limit));
    let rows = select.lengthy().rows(store.on()).await?;
    let lines = rows.iter().map(|row| {
        let maybe = |column| row.maybe_text(column).map(|it| it.map(String::from));
        let arguments = maybe("arguments")?;
        let is_withheld = arguments.is_some() && !may_read(reader, row)?;
        Ok(AuditLine {
            id: row.int("id")?,
            at: Timestamp::from_millisecond(row.int("created_at")?)?,
            person: row.text("owner")?.into(),
            room: row.text("room")?.into(),
            run: maybe("run_id")?,
            act: row.text("act")?.into(),
            actor: row.text("actor")?.into(),
            tool: row.text("tool")?.into(),
            arguments: arguments.filter(|_| !is_withheld),
            is_withheld,
            rule: maybe("rule")?,
            approval: maybe("approval")?,
        })
    });
    lines.collect()
}

/// Every act that the log has, in alphabetical order.
pub async fn recorded_acts(store: &Store) -> anyhow::Result<Vec<String>> {
    let rows =
        Sql::read("SELECT DISTINCT act FROM audit ORDER BY act").lengthy().rows(store.on()).await?;
    rows.iter().map(|row| Ok(row.text("act")?.into())).collect()
}

/// Everybody whom the log names, as a requester or an actor. Use it only for an admin.
pub async fn recorded_people(store: &Store) -> anyhow::Result<Vec<String>> {
    let select = Sql::read(
        "SELECT owner FROM audit WHERE owner <> '' UNION SELECT actor FROM audit ORDER BY 1",
    );
    select
        .lengthy()
        .rows(store.on())
        .await?
        .iter()
        .map(|row| Ok(row.text("owner")?.into()))
        .collect()
}

/// Whether the reader may see a row's content, from its `owner`, `is_direct` and `is_shared`.
pub fn may_read(reader: &RunReader, row: &SqlRow) -> anyhow::Result<bool> {
    let needed = match (row.maybe_int("is_shared")?, row.maybe_int("is_direct")?) {
        (Some(1), _) => ReadScope::Admin,
        (_, Some(0)) => ReadScope::Rooms,
        _ => ReadScope::Everything,
    };
    Ok(reader.reach >= needed || row.person("owner").is_ok_and(|it| reader.accounts.contains(&it)))
}
