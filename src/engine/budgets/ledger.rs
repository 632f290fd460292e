//! Stores and reports the usage and cost of each model call, and charges it to the budgets, which
//! may queue a warning in the chat.

use serde::Serialize;
use teamhand_llm::Usage;

use super::{Amount, Budgets, spending};
use crate::{
    domain::{RunId, Session, label},
    store::{Observation, Sql, SqlRow, Store, Tx},
};

#[derive(Clone, Debug)]
pub struct Spend {
    pub run: Option<RunId>,
    pub model: String,
    pub usage: Usage,
}

#[derive(Clone, Copy, Debug, Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Grouping {
    Person,
    Room,
    Model,
}

#[derive(Serialize)]
pub struct UsageLine {
    pub name: String,
    pub calls: i64,
    pub input: i64,
    pub cache_read: i64,
    pub output: i64,
    /// The tokens as the budgets count them.
    pub tokens: i64,
    /// None if no call's cost is known.
    pub dollars: Option<f64>,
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

/// The usage between two times, given in milliseconds. The most tokens come first.
pub async fn usage(
    store: &Store,
    by: Grouping,
    from: i64,
    to: i64,
) -> anyhow::Result<Vec<UsageLine>> {
    let select = Sql::read("SELECT name, COUNT(*) AS calls, CAST(SUM(input) AS BIGINT) AS input,
           CAST(SUM(cache_read) AS BIGINT) AS cache_read, CAST(SUM(output) AS BIGINT) AS output,
           CAST(SUM(input - cache_read + cache_read / 10 + output) AS BIGINT) AS tokens,
           CAST(SUM(microdollars) AS BIGINT) AS microdollars
         FROM (SELECT CASE $1 WHEN 'room' THEN room WHEN 'model' THEN model ELSE owner END AS name, usage.*
               FROM usage WHERE created_at >= $2 AND created_at < $3) AS calls
         GROUP BY name ORDER BY tokens DESC, name");
    let line = |row: &SqlRow| {
        Ok(UsageLine {
            name: row.text("name")?.into(),
            calls: row.int("calls")?,
            input: row.int("input")?,
            cache_read: row.int("cache_read")?,
            output: row.int("output")?,
            tokens: row.int("tokens")?,
            dollars: row.maybe_int("microdollars")?.map(|it| it as f64 / 1e6),
        })
    };
    select.text(label(by)).int(from).int(to).rows(store.on()).await?.iter().map(line).collect()
}
