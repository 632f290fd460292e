//! Stores and reports model spending, and the budget that calls under way have reserved. A charge
//! that nears a cap also writes the audit log and queues a warning for the person or the admins.
//!
//! Charge and reserve last in a transaction. They lock the person's row, then one of the team's
//! rows, then the `budget` lock.

use std::time::Duration;

use teamhand_protocol::{Content, Destination, PersonId};

use super::{Amount, Budgets, ReserveOutcome};
use crate::{
    domain::{Budget, Session},
    store::{AuditAction, Outgoing, Sql, SqlRow, Store, Tx, audit, millis, outbox},
};

/// The team's sum is kept in parts, so that not every commit waits for one row.
const TEAM_ROWS: i64 = 16;

/// Who has a call under way. Each has at most one.
#[derive(Clone, Copy)]
pub enum ReservationHolder {
    /// Its reservation counts for as long as the session is leased.
    Worker,
    Extraction,
}

impl ReservationHolder {
    fn key(self, session: &Session) -> String {
        match self {
            Self::Worker => format!("worker/{}", session.id.0),
            Self::Extraction => format!("extraction/{}", session.id.0),
        }
    }

    fn lifetime(self) -> Duration {
        Duration::from_secs(if let Self::Worker = self { 3_600 } else { 300 })
    }
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Grouping {
    Person,
    Room,
    Model,
}

#[derive(serde::Serialize)]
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

fn amount(row: &SqlRow) -> anyhow::Result<Amount> {
    Ok(Amount { tokens: row.int("tokens")?, microdollars: row.int("microdollars")? })
}

/// Adds up the rows of kind `spent`, and separately the others.
fn sums(rows: &[SqlRow]) -> anyhow::Result<(Amount, Amount)> {
    let mut sums = (Amount::default(), Amount::default());
    for row in rows {
        let sum = if row.text("kind")? == "spent" { &mut sums.0 } else { &mut sums.1 };
        *sum = *sum + amount(row)?;
    }
    Ok(sums)
}

pub async fn charge(
    tx: &mut Tx<'_>,
    budgets: &Budgets,
    session: &Session,
    cost: Amount,
) -> anyhow::Result<()> {
    let owner = &session.owner;
    let [day, month] = [Budget::Day, Budget::Month].map(|budget| budgets.period(budget));
    let (today, _) = add_to(tx, &owner.to_string(), &day, cost).await?;
    add_to(tx, &format!("team/{}", session.id.0 % TEAM_ROWS), &month, cost).await?;

    let is_crossed = |budget, spent: Amount| budgets.warning(budget, spent - cost).is_none();
    let warned = |on| AuditAction {
        act: "budget_warning",
        by: Some(owner),
        on,
        whose: Some(owner),
        run: None,
    };
    let private = Destination::private(owner, &session.place);
    if let Some(word) = budgets.warning(Budget::Day, today) {
        if is_crossed(Budget::Day, today) {
            audit::audit_action(tx, warned("day_budget")).await?;
        }
        let notice = Outgoing::new(private.clone(), Content::Notice(word));
        outbox::post(tx, owner, &session.place, &notice.once(format!("budget/{owner}/{day}")))
            .await?;
    }
    if budgets.has(Budget::Month)
        && let team = spent_by_team(tx, budgets).await?
        && let Some(word) = budgets.warning(Budget::Month, team)
    {
        if is_crossed(Budget::Month, team) {
            audit::audit_action(tx, warned("month_budget")).await?;
        }
        let admins = budgets.admins.iter().map(|it| (it, Destination::Person(it.clone())));
        let spender = budgets.admins.is_empty().then_some((owner, private));
        for (person, to) in admins.chain(spender) {
            let notice = Outgoing::new(to, Content::Notice(word.clone()));
            outbox::post(
                tx,
                person,
                &session.place,
                &notice.once(format!("budget/{person}/{month}")),
            )
            .await?;
        }
    }
    Ok(())
}

/// Adds the cost to a row, which locks it, and returns its sum and its largest call.
async fn add_to(
    tx: &mut Tx<'_>,
    owner: &str,
    period: &str,
    cost: Amount,
) -> anyhow::Result<(Amount, Amount)> {
    let upsert = Sql::write("INSERT INTO spending (owner, period, tokens, microdollars, most_tokens, most_microdollars)
         VALUES ($1, $2, $3, $4, $3, $4) ON CONFLICT (period, owner) DO UPDATE
         SET tokens = spending.tokens + $3, microdollars = spending.microdollars + $4,
           most_tokens = CASE WHEN spending.most_tokens < $3 THEN $3 ELSE spending.most_tokens END,
           most_microdollars = CASE WHEN spending.most_microdollars < $4 THEN $4 ELSE spending.most_microdollars END
         RETURNING tokens, microdollars, most_tokens, most_microdollars");
    let upsert = upsert.text(owner).text(period).int(cost.tokens).int(cost.microdollars);
    let Some(row) = upsert.row(tx.on()).await? else { return Ok(Default::default()) };
    let largest =
        Amount { tokens: row.int("most_tokens")?, microdollars: row.int("most_microdollars")? };
    Ok((amount(&row)?, largest))
}

/// What the team has spent this month, and what other holders have reserved. It is one statement,
/// so that a call which ends meanwhile counts once.
async fn team_totals(
    tx: &mut Tx<'_>,
    budgets: &Budgets,
    holder: &str,
) -> anyhow::Result<(Amount, Amount)> {
    let select =
        Sql::read("SELECT 'spent' AS kind, tokens, microdollars FROM spending WHERE period = $1
         UNION ALL SELECT 'reserved', CAST(COALESCE(SUM(tokens), 0) AS BIGINT),
           CAST(COALESCE(SUM(microdollars), 0) AS BIGINT)
         FROM reservations WHERE holder <> $2 AND expires_at > TIMER_MS
           AND (leased IS NULL OR EXISTS (SELECT 1 FROM sessions WHERE id = leased AND worker IS NOT NULL AND due_at > TIMER_MS))");
    let month = budgets.period(Budget::Month);
    sums(&select.text(month).text(holder).rows(tx.on()).await?)
}

pub async fn reserve(
    tx: &mut Tx<'_>,
    budgets: &Budgets,
    session: &Session,
    holder: ReservationHolder,
    estimate: Amount,
) -> anyhow::Result<ReserveOutcome> {
    let (owner, key) = (session.owner.to_string(), holder.key(session));
    let (spent, largest) =
        add_to(tx, &owner, &budgets.period(Budget::Day), Amount::default()).await?;
    let others = Sql::read("SELECT 'reserved' AS kind, tokens, microdollars FROM reservations
                      WHERE owner = $1 AND holder <> $2 AND expires_at > TIMER_MS
           AND (leased IS NULL OR EXISTS (SELECT 1 FROM sessions WHERE id = leased AND worker IS NOT NULL AND due_at > TIMER_MS))");
    let (_, reserved) = sums(&others.text(&owner).text(&key).rows(tx.on()).await?)?;
    let mut verdict = budgets.verdict(Budget::Day, spent, reserved);
    if verdict == ReserveOutcome::Reserved && budgets.has(Budget::Month) {
        Sql::read("SELECT name FROM locks WHERE name = 'budget' FOR UPDATE").rows(tx.on()).await?;
        let (spent, reserved) = team_totals(tx, budgets, &key).await?;
        verdict = budgets.verdict(Budget::Month, spent, reserved);
    }
    if verdict == ReserveOutcome::Reserved {
        // At least the day's largest call is reserved, since a provider may bill tokens that we
        // cannot see, such as hidden reasoning.
        Sql::write(
            "INSERT INTO reservations (holder, owner, tokens, microdollars, expires_at, leased)
             VALUES ($1, $2, $3, $4, TIMER_MS + $5, $6) ON CONFLICT (holder) DO UPDATE
             SET tokens = $3, microdollars = $4, expires_at = excluded.expires_at",
        )
        .text(key)
        .text(owner)
        .int(estimate.tokens.max(largest.tokens))
        .int(estimate.microdollars.max(largest.microdollars))
        .int(millis(holder.lifetime()))
        .int(matches!(holder, ReservationHolder::Worker).then_some(session.id.0))
        .run(tx.on())
        .await?;
    }
    Ok(verdict)
}

pub async fn end_reservation(
    tx: &mut Tx<'_>,
    session: &Session,
    holder: ReservationHolder,
) -> anyhow::Result<()> {
    Sql::write("DELETE FROM reservations WHERE holder = $1")
        .text(holder.key(session))
        .run(tx.on())
        .await?;
    Ok(())
}

pub async fn spent_by_team(tx: &mut Tx<'_>, budgets: &Budgets) -> anyhow::Result<Amount> {
    Ok(team_totals(tx, budgets, "").await?.0)
}

/// The reply to `!usage`.
pub async fn usage_report_for(
    tx: &mut Tx<'_>,
    budgets: &Budgets,
    person: &PersonId,
) -> anyhow::Result<String> {
    let select = Sql::read(
        "SELECT CASE WHEN period = $3 THEN 'spent' ELSE 'earlier' END AS kind, tokens, microdollars
                      FROM spending WHERE period AMONG_IDS AND owner = $2",
    );
    let month = budgets.period(Budget::Month);
    let days = Vec::from_iter((1..=31).map(|day| format!("{month}-{day:02}")));
    let select = select.json(&days)?.text(person).text(budgets.period(Budget::Day));
    let (today, earlier) = sums(&select.rows(tx.on()).await?)?;
    let team = spent_by_team(tx, budgets).await?;
    Ok(budgets.account(person, [today, today + earlier, team]))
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
    let by = match by {
        Grouping::Person => "person",
        Grouping::Room => "room",
        Grouping::Model => "model",
    };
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
    select.text(by).int(from).int(to).rows(store.on()).await?.iter().map(line).collect()
}
