//! The list of runs. Whoever reads it is a [`Reader`], and gets only the words that they may have.

use std::collections::{BTreeMap, HashMap};

use anyhow::Context;
use jiff::Timestamp;
use teamhand_protocol::{MessageId, PersonId, Place, RoomId, RoomKind};

use super::{
    Change, Store, Tx,
    inbox::session_key,
    links,
    sql::{Row, sql},
};
use crate::{
    model::Usage,
    runs::{Dated, Day, Filter, Rating, Reach, Reader, Standing, Summary},
    session::{Event, RunId, Session, SessionId},
    telemetry::Observation,
    text::one_line,
};

const LONGEST_REQUEST: usize = 200;
const DAY_MS: i64 = 86_400_000;

/// Whether the reader may have the words of a row, from its `owner`, `is_direct` and `is_shared`.
pub(super) fn may_read(reader: &Reader, row: &Row) -> anyhow::Result<bool> {
    let needed = match (row.maybe_int("is_shared")?, row.maybe_int("is_direct")?) {
        (Some(1), _) => Reach::Admin,
        (_, Some(0)) => Reach::Rooms,
        _ => Reach::Everything,
    };
    Ok(reader.reach >= needed || row.person("owner").is_ok_and(|it| reader.accounts.contains(&it)))
}

fn summary(row: &Row, reader: &Reader) -> anyhow::Result<Summary> {
    Ok(Summary {
        id: RunId::new(row.text("id")?),
        person: row.person("owner")?,
        name: row.text("name")?.into(),
        room: RoomId::new(row.text("room")?),
        is_direct: row.int("is_direct")? == 1,
        session: SessionId(row.int("session_id")?),
        root: RunId::new(row.text("root")?),
        origin: RunId::new(row.text("origin")?),
        parent: row.maybe_text("parent")?.map(RunId::new),
        agent: row.maybe_text("agent")?.map(Into::into),
        request: may_read(reader, row)?.then_some(row.text("request")?.into()),
        outcome: Standing::named(row.text("outcome")?).context("a run's outcome is unknown")?,
        cause: row.maybe_text("cause")?.map(Into::into),
        rating: rating(row.int("rating")?),
        is_shared: row.int("is_shared")? == 1,
        started_at: Timestamp::from_millisecond(row.int("started_at")?)?,
        ended_at: row.maybe_int("ended_at")?.map(Timestamp::from_millisecond).transpose()?,
        worked_ms: row.maybe_int("worked_ms")?,
        usage: Usage::default(),
    })
}

pub(super) fn rating(score: i64) -> Option<Rating> {
    (score != 0).then_some(if score > 0 { Rating::Good } else { Rating::Bad })
}

fn score(rating: Option<Rating>) -> i64 {
    rating.map_or(0, |rating| if rating == Rating::Good { 1 } else { -1 })
}

impl Tx<'_> {
    /// `first_seq` is that of the change's first event, and `now` the time that all of them have.
    pub(super) async fn note_runs(
        &mut self,
        session: &Session,
        change: &Change,
        (first_seq, now): (i64, i64),
    ) -> anyhow::Result<()> {
        for (seq, (run, event)) in (first_seq..).zip(&change.events) {
            self.observed.extend(Observation::of(event));
            let Some(id) = run else { continue };
            let mut own = change.events.iter().filter(|(of, _)| of == run).map(|(_, event)| event);
            match event {
                Event::RunStarted { continues, .. } => {
                    let (said, link) = (own.find_map(Event::said), session.lineage.last());
                    sql("INSERT INTO runs (id, owner, name, room, is_direct, session_id, first_seq, root, parent, agent, request, started_at, origin)
                         VALUES ($1, $2, COALESCE((SELECT name FROM runs WHERE id = $13), $3), $4, $5, $6, $7, $8, $9, $10,
                           COALESCE((SELECT request FROM runs WHERE id = $13), $11), $12,
                           COALESCE((SELECT origin FROM runs WHERE id = COALESCE($13, $8)), $8))")
                    .text(id)
                    .text(&session.owner)
                    .text(said.map_or_else(|| session.owner.to_string(), |it| one_line(&it.by.name, 80)))
                    .text(session.place.room())
                    .int(i64::from(session.place.kind == RoomKind::Direct))
                    .int(session.id.0)
                    .int(seq)
                    .text(session.lineage.first().map_or(id, |link| &link.run))
                    .maybe_text(link.map(|link| &link.run))
                    .maybe_text(link.map(|link| &link.agent))
                    .text(said.map(|it| one_line(&it.text, LONGEST_REQUEST)).unwrap_or_default())
                    .int(now)
                    .maybe_text(continues.as_ref())
                    .run(self.on())
                    .await?;
                }
                Event::RunEnded { outcome, worked_ms } => {
                    let (standing, cause) = Standing::of(*outcome, own);
                    sql("UPDATE runs SET outcome = $2, cause = $3, worked_ms = $4, last_seq = $5, ended_at = $6, trace_at = $7 WHERE id = $1")
                        .text(id)
                        .text(standing.as_str())
                        .maybe_text(cause.as_ref())
                        .int(i64::try_from(*worked_ms)?)
                        .int(seq)
                        .int(now)
                        .int(self.store.traces.then_some(0))
                        .run(self.on())
                        .await?;
                    self.observed.push(Observation::RunEnded {
                        standing,
                        cause,
                        worked_ms: *worked_ms,
                    });
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The person's last run that shows in the place, or else in its room, with its request. A
    /// schedule has a session of its own, and yet answers at the top of a DM.
    pub async fn latest_run(
        &mut self,
        person: &PersonId,
        place: &Place,
    ) -> anyhow::Result<Option<(RunId, String)>> {
        let select = sql("WITH here AS (SELECT id FROM sessions WHERE key = $3)
            SELECT id, request FROM runs WHERE owner = $1 AND room = $2 AND parent IS NULL
              AND (session_id IN (SELECT id FROM here)
                OR id IN (SELECT run_id FROM outbox WHERE owner = $1 AND run_id IS NOT NULL ORDER BY id DESC LIMIT 500))
            ORDER BY CASE WHEN $4 = 1 OR session_id IN (SELECT id FROM here) THEN 0 ELSE 1 END,
              CASE WHEN ended_at > started_at THEN ended_at ELSE started_at END DESC LIMIT 1");
        let row = select
            .text(person)
            .text(place.room())
            .text(session_key(person, place))
            .int(i64::from(place.kind == RoomKind::Direct && place.thread.is_none()))
            .row(self.on())
            .await?;
        row.map(|row| Ok((RunId::new(row.text("id")?), row.text("request")?.into()))).transpose()
    }

    /// False unless the run is the person's.
    pub async fn rate_run(
        &mut self,
        by: &PersonId,
        run: &RunId,
        rating: Option<Rating>,
    ) -> anyhow::Result<bool> {
        let accounts = links::accounts(self.on(), by).await?;
        let update = sql(
            "UPDATE runs SET rating = $3 WHERE id = $2 AND owner IN (SELECT value FROM ID_LIST)",
        );
        Ok(update.json(&accounts)?.text(run).int(score(rating)).run(self.on()).await? > 0)
    }

    /// With its subagents and the other runs of its request. False unless the run is the person's.
    pub async fn share_run(
        &mut self,
        by: &PersonId,
        run: &RunId,
        is_shared: bool,
    ) -> anyhow::Result<bool> {
        let accounts = links::accounts(self.on(), by).await?;
        let update = sql(
            "UPDATE runs SET is_shared = $3 WHERE origin = (SELECT origin FROM runs WHERE id = $2)
            AND owner IN (SELECT value FROM ID_LIST)",
        );
        Ok(update.json(&accounts)?.text(run).int(i64::from(is_shared)).run(self.on()).await? > 0)
    }
}

impl Store {
    /// Marks the run that gave the person this message, among their last 500 answers. Taking a
    /// thumb back clears only the mark that it made.
    pub async fn rate_answer(
        &self,
        by: &PersonId,
        message: &MessageId,
        rating: Rating,
        is_added: bool,
    ) -> anyhow::Result<()> {
        sql("UPDATE runs SET rating = $3 * $4 WHERE ($4 = 1 OR rating = $3) AND id = (
               SELECT run_id FROM (SELECT run_id, posted FROM outbox WHERE owner = $1 AND run_id IS NOT NULL
                 ORDER BY id DESC LIMIT 500) AS latest WHERE posted LIKE '%' || $2 || '%' LIMIT 1)")
        .text(by)
        .text(message)
        .int(score(Some(rating)))
        .int(i64::from(is_added))
        .run(self.on())
        .await?;
        Ok(())
    }

    /// Those that have no parent, newest first.
    pub async fn runs(&self, reader: &Reader, filter: &Filter) -> anyhow::Result<Vec<Summary>> {
        // A match in words that the reader may not have would give them away.
        let select = sql(
            r"SELECT * FROM runs WHERE parent IS NULL AND ($2 > 0 OR owner IN (SELECT value FROM ID_LIST))
            AND ($3 = '' OR id = $3 OR cause = $3 OR LOWER(owner || ' ' || name) LIKE LOWER($4) ESCAPE '\'
              OR LOWER(request) LIKE LOWER($4) ESCAPE '\'
                AND (is_shared = 1 OR $2 >= 2 + is_direct OR owner IN (SELECT value FROM ID_LIST)))
            AND ($5 = '' OR outcome = $5) AND ($6 = 0 OR rating = $6) ORDER BY started_at DESC, id LIMIT $7 OFFSET $8",
        );
        let words = filter.words.trim();
        let rows = select
            .json(&reader.accounts)?
            .int(reader.reach as i64)
            .text(words)
            .text(format!(
                "%{}%",
                words.replace('\\', r"\\").replace('%', r"\%").replace('_', r"\_")
            ))
            .text(filter.outcome.map_or("", Standing::as_str))
            .int(score(filter.rating))
            .int(i64::from(filter.most))
            .int(i64::from(filter.skip))
            .lengthy()
            .rows(self.on())
            .await?;
        self.summaries(&rows, reader).await
    }

    /// The run, and then those of the subagents under it. Empty if the reader may not know of it.
    pub async fn run_with_subagents(
        &self,
        reader: &Reader,
        id: &RunId,
    ) -> anyhow::Result<Vec<Summary>> {
        let select = sql("SELECT * FROM runs WHERE (id = $3 OR parent IS NOT NULL AND root = (SELECT root FROM runs WHERE id = $3)
              AND $3 IN (root, parent))
            AND ($2 > 0 OR owner IN (SELECT value FROM ID_LIST)) ORDER BY CASE WHEN id = $3 THEN 0 ELSE 1 END, started_at, session_id");
        let rows = select
            .json(&reader.accounts)?
            .int(reader.reach as i64)
            .text(id)
            .rows(self.on())
            .await?;
        self.summaries(&rows, reader).await
    }

    /// Those of its request that came before it, oldest first.
    pub async fn runs_before(
        &self,
        reader: &Reader,
        run: &Summary,
    ) -> anyhow::Result<Vec<Summary>> {
        let select = sql("SELECT * FROM runs WHERE owner = $1 AND origin = $2 AND parent IS NULL
            AND first_seq < (SELECT first_seq FROM runs WHERE id = $3) ORDER BY first_seq");
        let rows = select.text(&run.person).text(&run.origin).text(&run.id).rows(self.on()).await?;
        self.summaries(&rows, reader).await
    }

    async fn summaries(&self, rows: &[Row], reader: &Reader) -> anyhow::Result<Vec<Summary>> {
        let mut runs =
            rows.iter().map(|row| summary(row, reader)).collect::<anyhow::Result<Vec<_>>>()?;
        let select = sql("SELECT shown, CAST(SUM(input) AS BIGINT) AS input, CAST(SUM(cache_read) AS BIGINT) AS cache_read,
              CAST(SUM(cache_write) AS BIGINT) AS cache_write, CAST(SUM(output) AS BIGINT) AS output,
              CAST(SUM(microdollars) AS BIGINT) AS microdollars
            FROM (SELECT id AS shown, id FROM runs WHERE id AMONG_IDS
              UNION ALL SELECT root, id FROM runs WHERE parent IS NOT NULL AND root AMONG_IDS) AS kin
            JOIN usage ON run_id = kin.id GROUP BY shown");
        let mut spent = HashMap::new();
        for row in
            select.json(&Vec::from_iter(runs.iter().map(|run| &run.id)))?.rows(self.on()).await?
        {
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

    /// They hold words, which only a reader who got the run's request may be shown.
    pub async fn events_of(&self, run: &Summary) -> anyhow::Result<Vec<Dated>> {
        let select = sql("SELECT event, created_at FROM runs JOIN journal ON journal.session_id = runs.session_id
            AND seq >= first_seq AND seq <= COALESCE(last_seq, first_seq + 100000) WHERE id = $1 ORDER BY seq");
        select.text(&run.id).rows(self.on()).await?.iter().map(dated).collect()
    }

    /// The last few hundred of its session before it.
    pub async fn events_before(&self, run: &Summary) -> anyhow::Result<Vec<Dated>> {
        let select = sql("SELECT event, created_at FROM runs JOIN journal ON journal.session_id = runs.session_id
            AND seq < first_seq AND seq >= first_seq - 300 WHERE id = $1 ORDER BY seq");
        select.text(&run.id).rows(self.on()).await?.iter().map(dated).collect()
    }

    /// Runs whose trace is owed. They fall due again in a minute, and are given up after a day.
    pub async fn claim_traces(&self, most: u32) -> anyhow::Result<Vec<Summary>> {
        let claim = sql("WITH due AS MATERIALIZED (SELECT id FROM runs WHERE trace_at <= NOW_MS ORDER BY trace_at LIMIT $1 FOR UPDATE SKIP LOCKED)
            UPDATE runs SET trace_at = CASE WHEN trace_at = 0 OR ended_at > NOW_MS - $2 THEN NOW_MS + 60000 END
            WHERE id IN (SELECT id FROM due) RETURNING *");
        let rows = claim.int(i64::from(most)).int(DAY_MS).rows(self.on()).await?;
        rows.iter()
            .map(|row| summary(row, &Reader { accounts: Vec::new(), reach: Reach::Own }))
            .collect()
    }

    pub async fn mark_traced(&self, runs: &[Summary]) -> anyhow::Result<()> {
        let ids = Vec::from_iter(runs.iter().map(|run| &run.id));
        sql("UPDATE runs SET trace_at = NULL WHERE id AMONG_IDS")
            .json(&ids)?
            .run(self.on())
            .await?;
        Ok(())
    }

    /// By their number, counted in spans of 24 hours from `since`.
    pub async fn days(&self, since: Timestamp) -> anyhow::Result<BTreeMap<i64, Day>> {
        let mut days = BTreeMap::<i64, Day>::new();
        let runs = sql("SELECT day, COUNT(*) AS runs, COUNT(*) FILTER (WHERE outcome = 'answered') AS answered,
              COUNT(*) FILTER (WHERE outcome IN ('failed', 'halted')) AS failed,
              COALESCE(MIN(worked_ms) FILTER (WHERE nth * 100 >= total * 95), 0) AS p95
            FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY day ORDER BY worked_ms) AS nth, COUNT(*) OVER (PARTITION BY day) AS total
              FROM (SELECT (started_at - $1) / $2 AS day, outcome, worked_ms FROM runs
                WHERE started_at >= $1 AND parent IS NULL AND ended_at IS NOT NULL) AS ended) AS ranked GROUP BY day");
        for row in runs.int(since.as_millisecond()).int(DAY_MS).lengthy().rows(self.on()).await? {
            let day = days.entry(row.int("day")?).or_default();
            (day.runs, day.answered) = (row.int("runs")?, row.int("answered")?);
            (day.failed, day.p95_ms) = (row.int("failed")?, row.int("p95")?);
        }
        let spent = sql("SELECT day, CAST(SUM(input + output) AS BIGINT) AS tokens, CAST(COALESCE(SUM(microdollars), 0) AS BIGINT) AS microdollars
            FROM (SELECT (created_at - $1) / $2 AS day, usage.* FROM usage WHERE created_at >= $1) AS calls GROUP BY day");
        for row in spent.int(since.as_millisecond()).int(DAY_MS).lengthy().rows(self.on()).await? {
            let day = days.entry(row.int("day")?).or_default();
            (day.tokens, day.microdollars) = (row.int("tokens")?, row.int("microdollars")?);
        }
        Ok(days)
    }

    /// How many runs failed or were halted for each cause, the commonest first.
    pub async fn causes(&self, since: Timestamp) -> anyhow::Result<Vec<(String, i64)>> {
        let select = sql("SELECT cause, COUNT(*) AS runs FROM runs WHERE started_at >= $1 AND parent IS NULL AND cause IS NOT NULL
            GROUP BY cause ORDER BY runs DESC, cause");
        let rows = select.int(since.as_millisecond()).lengthy().rows(self.on()).await?;
        rows.iter().map(|row| Ok((row.text("cause")?.into(), row.int("runs")?))).collect()
    }
}

fn dated(row: &Row) -> anyhow::Result<Dated> {
    Ok((Timestamp::from_millisecond(row.int("created_at")?)?, row.json("event")?))
}
