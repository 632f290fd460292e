//! Statistics over everybody's runs. They hold no message text.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;

use crate::{
    domain::DayTotals,
    store::{DAY_MS, Sql, Store},
};

/// Each day's totals, by the day's number, counted in spans of 24 hours from `since`.
pub async fn days(store: &Store, since: Timestamp) -> anyhow::Result<BTreeMap<i64, DayTotals>> {
    let mut days = BTreeMap::<i64, DayTotals>::new();
    let runs = Sql::read("SELECT day, COUNT(*) AS runs, COUNT(*) FILTER (WHERE outcome = 'answered') AS answered,
          COUNT(*) FILTER (WHERE outcome IN ('failed', 'halted')) AS failed,
          COALESCE(MIN(worked_ms) FILTER (WHERE nth * 100 >= total * 95), 0) AS p95
        FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY day ORDER BY worked_ms) AS nth, COUNT(*) OVER (PARTITION BY day) AS total
          FROM (SELECT (started_at - $1) / $2 AS day, outcome, worked_ms FROM runs
            WHERE started_at >= $1 AND parent IS NULL AND ended_at IS NOT NULL) AS ended) AS ranked GROUP BY day");
    for row in runs.int(since.as_millisecond()).int(DAY_MS).lengthy().rows(store.on()).await? {
        let day = days.entry(row.int("day")?).or_default();
        (day.runs, day.answered) = (row.int("runs")?, row.int("answered")?);
        (day.failed, day.p95_ms) = (row.int("failed")?, row.int("p95")?);
    }
    let spent = Sql::read("SELECT day, CAST(SUM(input + output) AS BIGINT) AS tokens, CAST(COALESCE(SUM(microdollars), 0) AS BIGINT) AS microdollars,
        COUNT(*) - COUNT(microdollars) AS unpriced
        FROM (SELECT (created_at - $1) / $2 AS day, usage.* FROM usage WHERE created_at >= $1) AS calls GROUP BY day");
    for row in spent.int(since.as_millisecond()).int(DAY_MS).lengthy().rows(store.on()).await? {
        let day = days.entry(row.int("day")?).or_default();
        (day.tokens, day.microdollars) = (row.int("tokens")?, row.int("microdollars")?);
        day.unpriced_calls = row.int("unpriced")?;
    }
    Ok(days)
}

/// How many runs failed or were halted for each cause, the commonest first.
pub async fn causes(store: &Store, since: Timestamp) -> anyhow::Result<Vec<(String, i64)>> {
    let select = Sql::read("SELECT cause, COUNT(*) AS runs FROM runs WHERE started_at >= $1 AND parent IS NULL AND cause IS NOT NULL
        GROUP BY cause ORDER BY runs DESC, cause");
    let rows = select.int(since.as_millisecond()).lengthy().rows(store.on()).await?;
    rows.iter().map(|row| Ok((row.text("cause")?.into(), row.int("runs")?))).collect()
}

/// The names under which these people last started a run.
pub async fn latest_names(
    store: &Store,
    people: &[String],
) -> anyhow::Result<HashMap<String, String>> {
    let select = Sql::read(
        "SELECT value AS person, (SELECT name FROM runs WHERE owner = value AND name <> owner ORDER BY started_at DESC LIMIT 1) AS name
        FROM ID_LIST",
    );
    let mut names = HashMap::new();
    for row in select.json(&people)?.rows(store.on()).await? {
        if let Some(name) = row.maybe_text("name")? {
            names.insert(row.text("person")?.into(), name.into());
        }
    }
    Ok(names)
}
