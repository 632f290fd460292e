//! The audit log and the record of what models were paid.

use std::time::Duration;

use teamhand_protocol::PersonId;

use super::{Store, Tx, millis, sql::sql};
use crate::{
    approvals::{ApprovalId, Choice},
    limits::Amount,
    model::Usage,
    session::{RunId, Session},
};

#[derive(Clone, Debug)]
pub struct Audit {
    pub run: Option<RunId>,
    pub act: Act,
    pub actor: PersonId,
    pub tool: String,
    /// Only for calls that need approval.
    pub arguments: Option<String>,
    pub rule: Option<String>,
    pub approval: Option<ApprovalId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Act {
    Denied,
    Asked,
    Chose(Choice),
    Started,
    Succeeded,
    Failed,
    OutcomeUnknown,
    /// Something that was done to a saved skill, by its name in the log.
    OnSkill(&'static str),
}

impl Act {
    fn as_str(self) -> &'static str {
        match self {
            Self::Denied => "denied",
            Self::Asked => "asked",
            Self::Chose(choice) => choice.as_str(),
            Self::Started => "started",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::OutcomeUnknown => "outcome_unknown",
            Self::OnSkill(act) => act,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Spend {
    pub run: Option<RunId>,
    pub model: String,
    pub usage: Usage,
}

impl Tx<'_> {
    pub async fn audit(&mut self, session: &Session, entry: &Audit) -> anyhow::Result<()> {
        sql("INSERT INTO audit (owner, room, session_id, run_id, act, actor, tool, arguments,
            rule, approval, created_at) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, NOW_MS)")
        .text(&session.owner)
        .text(session.place.room())
        .int(session.id.0)
        .maybe_text(entry.run.as_ref())
        .text(entry.act.as_str())
        .text(&entry.actor)
        .text(&entry.tool)
        .maybe_text(entry.arguments.as_ref())
        .maybe_text(entry.rule.as_ref())
        .maybe_text(entry.approval.as_ref())
        .run(self.on())
        .await?;
        Ok(())
    }

    /// It comes last in its transaction.
    pub(super) async fn spend(&mut self, session: &Session, spend: &Spend) -> anyhow::Result<()> {
        let count = |tokens: u64| i64::try_from(tokens).unwrap_or(i64::MAX);
        sql("INSERT INTO usage (owner, room, session_id, run_id, model, input, cache_read,
            cache_write, output, microdollars, created_at)
            VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, NOW_MS)")
        .text(&session.owner)
        .text(session.place.room())
        .int(session.id.0)
        .maybe_text(spend.run.as_ref())
        .text(&spend.model)
        .int(count(spend.usage.input))
        .int(count(spend.usage.cache_read))
        .int(count(spend.usage.cache_write))
        .int(count(spend.usage.output))
        .int(spend.usage.cost.map(|dollars| (dollars * 1e6).round() as i64))
        .run(self.on())
        .await?;
        self.charge(session, Amount::of(&spend.usage)).await
    }
}

impl Store {
    /// How many calls the person has started of late under each rule, in any room and on any replica.
    pub async fn calls_started(
        &self,
        person: &PersonId,
        within: Duration,
    ) -> anyhow::Result<Vec<(String, i64)>> {
        let count = sql("SELECT rule, COUNT(*) AS calls FROM audit
            WHERE owner = $1 AND act = 'started' AND created_at > NOW_MS - $2 GROUP BY rule");
        let rows = count.text(person).int(millis(within)).rows(self.on()).await?;
        rows.iter().map(|row| Ok((row.text("rule")?.into(), row.int("calls")?))).collect()
    }
}
