//! Reads runs and their events from the store, and claims and marks runs for trace export. A run's
//! summary holds only the text that its [`RunReader`] may see.

use std::collections::HashMap;

use anyhow::Context;
use itertools::Itertools;
use jiff::Timestamp;
use teamhand_db::Dialect;
use teamhand_llm::Usage;
use teamhand_protocol::RoomId;

use crate::{
    domain::{
        DatedEvent, Rating, ReadScope, RunFilter, RunId, RunReader, RunStatus, RunSummary,
        SessionId,
    },
    store::{DAY_MS, Sql, SqlRow, Store, audit::may_read},
};

/// More than any text that is searched, and few enough for either database's patterns.
const MAX_SEARCH_CHARS: usize = 400;

fn summary(row: &SqlRow, reader: &RunReader) -> anyhow::Result<RunSummary> {
    Ok(RunSummary {
        id: RunId::new(row.text("id")?),
        person: row.person("owner")?,
        name: row.text("name")?.into(),
        room: RoomId::new(row.text("room")?),
        is_direct: row.flag("is_direct")?,
        session: SessionId(row.int("session_id")?),
        root: RunId::new(row.text("root")?),
        origin: RunId::new(row.text("origin")?),
        parent: row.maybe_text("parent")?.map(RunId::new),
        agent: row.maybe_text("agent")?.map(Into::into),
        request: may_read(reader, row)?.then_some(row.text("request")?.into()),
        outcome: RunStatus::named(row.text("outcome")?).context("a run's outcome is unknown")?,
        cause: row.maybe_text("cause")?.map(Into::into),
        rating: rating(row.int("rating")?),
        is_shared: row.flag("is_shared")?,
        started_at: Timestamp::from_millisecond(row.int("started_at")?)?,
        ended_at: row.maybe_int("ended_at")?.map(Timestamp::from_millisecond).transpose()?,
        worked_ms: row.maybe_int("worked_ms")?,
        usage: Usage::default(),
    })
}

pub fn rating(score: i64) -> Option<Rating> {
    (score != 0).then_some(if score > 0 { Rating::Good } else { Rating::Bad })
}

pub fn score(rating: Option<Rating>) -> i64 {
    rating.map_or(0, |rating| if rating == Rating::Good { 1 } else { -1 })
}

/// The runs that have no parent, newest first.
pub async fn runs(
    store: &Store,
    reader: &RunReader,
    filter: &RunFilter,
) -> anyhow::Result<Vec<RunSummary>> {
    // Text that the reader may not see is not searched, since a match would reveal it. `reach` ($2)
    // is 0 for own runs, 1 to list everybody's, 2 to read rooms' text too, and 3 for DMs' as well.
    let select = Sql::read(
        "SELECT * FROM runs WHERE parent IS NULL AND ($2 > 0 OR owner IN (SELECT value FROM ID_LIST))
        AND ($3 = '' OR id = $3 OR cause = LOWER(REPLACE($3, ' ', '_')) OR (owner || ' ' || name) ~ $4
            OR request ~ $4 AND (is_shared = 1 OR $2 >= 2 + is_direct OR owner IN (SELECT value FROM ID_LIST)))
        AND ($5 = '' OR outcome = $5) AND ($6 = 0 OR rating = $6) AND ($9 = '' OR cause = $9) AND started_at >= $10
        ORDER BY started_at DESC, id LIMIT $7 OFFSET $8",
    );
    let words = filter.words.trim();
    let rows = select
        .json(&reader.accounts)?
        .int(reader.reach as i64)
        .text(words)
        .text(pattern_in_any_case(words, store.dialect()))
        .text(filter.outcome.map_or("", RunStatus::as_str))
        .int(score(filter.rating))
        .int(i64::from(filter.limit))
        .int(i64::from(filter.skip))
        .text(&filter.cause)
        .int(filter.since.map_or(0, Timestamp::as_millisecond))
        .lengthy()
        .rows(store.on())
        .await?;
    summaries(store, &rows, reader).await
}

/// A pattern that finds the words in upper or lower case: a glob for SQLite, and a regular
/// expression for Postgres. It names each letter's cases, since `LOWER` may know only ASCII.
fn pattern_in_any_case(words: &str, dialect: Dialect) -> String {
    let piece = |c: char| match dialect {
        _ if c.is_lowercase() || c.is_uppercase() => {
            let cases = [c.to_lowercase().exactly_one().ok(), c.to_uppercase().exactly_one().ok()];
            format!("[{c}{}]", String::from_iter(cases.into_iter().flatten()))
        }
        Dialect::Sqlite if "*?[".contains(c) => format!("[{c}]"),
        Dialect::Postgres if c.is_ascii_punctuation() => format!("\\{c}"),
        _ => c.into(),
    };
    let pattern = String::from_iter(words.chars().take(MAX_SEARCH_CHARS).map(piece));
    match dialect {
        Dialect::Sqlite => format!("*{pattern}*"),
        Dialect::Postgres => pattern,
    }
}

/// The run, and then those of the subagents under it. Empty if the reader may not know of it.
pub async fn run_with_subagents(
    store: &Store,
    reader: &RunReader,
    id: &RunId,
) -> anyhow::Result<Vec<RunSummary>> {
    let select = Sql::read("SELECT * FROM runs WHERE (id = $3 OR parent IS NOT NULL AND root = (SELECT root FROM runs WHERE id = $3)
          AND $3 IN (root, parent))
        AND ($2 > 0 OR owner IN (SELECT value FROM ID_LIST)) ORDER BY CASE WHEN id = $3 THEN 0 ELSE 1 END, started_at, session_id");
    let rows =
        select.json(&reader.accounts)?.int(reader.reach as i64).text(id).rows(store.on()).await?;
    summaries(store, &rows, reader).await
}

/// The earlier runs of the same request, oldest first.
pub async fn runs_before(
    store: &Store,
    reader: &RunReader,
    run: &RunSummary,
) -> anyhow::Result<Vec<RunSummary>> {
    let select = Sql::read(
        "SELECT * FROM runs WHERE owner = $1 AND origin = $2 AND parent IS NULL
        AND first_seq < (SELECT first_seq FROM runs WHERE id = $3) ORDER BY first_seq",
    );
    let rows = select.text(&run.person).text(&run.origin).text(&run.id).rows(store.on()).await?;
    summaries(store, &rows, reader).await
}

async fn summaries(
    store: &Store,
    rows: &[SqlRow],
    reader: &RunReader,
) -> anyhow::Result<Vec<RunSummary>> {
    let mut runs =
        rows.iter().map(|row| summary(row, reader)).collect::<anyhow::Result<Vec<_>>>()?;
    let select = Sql::read("SELECT shown, CAST(SUM(input) AS BIGINT) AS input, CAST(SUM(cache_read) AS BIGINT) AS cache_read,
          CAST(SUM(cache_write) AS BIGINT) AS cache_write, CAST(SUM(output) AS BIGINT) AS output,
          CAST(SUM(microdollars) AS BIGINT) AS microdollars
        FROM (SELECT id AS shown, id FROM runs WHERE id AMONG_IDS
          UNION ALL SELECT root, id FROM runs WHERE parent IS NOT NULL AND root AMONG_IDS) AS kin
        JOIN usage ON run_id = kin.id GROUP BY shown");
    let ids = Vec::from_iter(runs.iter().map(|run| &run.id));
    let mut spent = HashMap::new();
    for row in select.json(&ids)?.rows(store.on()).await? {
        let count = |column| row.int(column).map(i64::cast_unsigned);
        let usage = Usage {
            input: count("input")?,
            cache_read: count("cache_read")?,
            cache_write: count("cache_write")?,
            output: count("output")?,
            cost: row.maybe_int("microdollars")?.map(|it| it as f64 / 1e6),
        };
        spent.insert(RunId::new(row.text("shown")?), usage);
    }
    runs.iter_mut().for_each(|run| run.usage = spent.remove(&run.id).unwrap_or_default());
    Ok(runs)
}

/// The run's events. They hold text, which only a reader who got the run's request may be shown.
pub async fn events_of(store: &Store, run: &RunSummary) -> anyhow::Result<Vec<DatedEvent>> {
    let select = Sql::read("SELECT kind, version, event, created_at FROM runs JOIN journal ON journal.session_id = runs.session_id
        AND seq >= first_seq AND seq <= COALESCE(last_seq, first_seq + 100000)
        WHERE id = $1 AND run_id = $1 ORDER BY seq");
    select.text(&run.id).rows(store.on()).await?.iter().map(dated).collect()
}

/// The last 300 events of the session before the run.
pub async fn events_before(store: &Store, run: &RunSummary) -> anyhow::Result<Vec<DatedEvent>> {
    let select = Sql::read("SELECT kind, version, event, created_at FROM runs JOIN journal ON journal.session_id = runs.session_id
        AND seq < first_seq AND seq >= first_seq - 300 WHERE id = $1 ORDER BY seq");
    select.text(&run.id).rows(store.on()).await?.iter().map(dated).collect()
}

/// Claims runs whose trace is unsent. They fall due again each minute, for up to a day.
pub async fn claim_traces(store: &Store, limit: u32) -> anyhow::Result<Vec<RunSummary>> {
    let claim = Sql::write("WITH due AS MATERIALIZED (SELECT id FROM runs WHERE trace_at <= NOW_MS ORDER BY trace_at LIMIT $1 FOR UPDATE SKIP LOCKED)
        UPDATE runs SET trace_at = CASE WHEN trace_at = 0 OR ended_at > NOW_MS - $2 THEN NOW_MS + 60000 END
        WHERE id IN (SELECT id FROM due) RETURNING *");
    let rows = claim.int(i64::from(limit)).int(DAY_MS).rows(store.on()).await?;
    let reader = RunReader { accounts: Vec::new(), reach: ReadScope::Own };
    rows.iter().map(|row| summary(row, &reader)).collect()
}

pub async fn mark_traced(store: &Store, runs: &[RunSummary]) -> anyhow::Result<()> {
    let ids = Vec::from_iter(runs.iter().map(|run| &run.id));
    let update = Sql::write("UPDATE runs SET trace_at = NULL WHERE id AMONG_IDS");
    update.json(&ids)?.run(store.on()).await.map(drop)
}

fn dated(row: &SqlRow) -> anyhow::Result<DatedEvent> {
    Ok((Timestamp::from_millisecond(row.int("created_at")?)?, row.event()?.decode()?))
}
