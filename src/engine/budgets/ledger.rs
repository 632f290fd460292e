//! Stores the usage and cost of each model call, and charges it to the budgets.

use teamhand_llm::Usage;

use super::{Amount, Budgets, spending};
use crate::{
    domain::{RunId, Session},
    store::{Observation, Sql, Tx},
};

#[derive(Clone, Debug)]
pub struct Spend {
    pub run: Option<RunId>,
    pub model: String,
    pub usage: Usage,
}

/// Records a call's usage, and charges the budgets. Call it last in its transaction.
pub async fn spend(
    tx: &mut Tx<'_>,
    budgets: &Budgets,
    session: &Session,
    spend: &Spend,
) -> anyhow::Result<()> {
    let count = |tokens: u64| i64::try_from(tokens).unwrap_or(i64::MAX);
    Sql::write(
        "INSERT INTO usage (owner, room, session_id, run_id, model, input, cache_read,
        cache_write, output, microdollars, created_at)
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, NOW_MS)",
    )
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
    .run(tx.on())
    .await?;
    tx.observed.push(Observation::Spent { model: spend.model.clone(), usage: spend.usage });
    spending::charge(tx, budgets, session, Amount::of(&spend.usage)).await
}
