//! Stores what each person and the team have spent, and what calls under way have reserved. A
//! charge that nears a cap also writes the audit log and queues a warning for the person or admins.
//!
//! Charge and reserve last in a transaction. They lock the person's row, then one of the team's
//! rows, then the `budget` lock.

use std::time::Duration;

use rust_i18n::t;
use teamhand_protocol::{Content, Destination, PersonId};

use super::{Amount, Budgets, ReserveOutcome};
use crate::{
    domain::{Budget, Session},
    store::{AuditAction, Outgoing, Sql, SqlRow, Tx, audit, millis, outbox},
};

/// The share of a budget at which people are warned.
const WARNING_SHARE: f64 = 0.8;
/// The team's sum is kept in parts, so that not every commit waits for one row.
const TEAM_ROWS: i64 = 16;

/// Who has a call under way. Each has at most one.
#[derive(Clone, Copy)]
pub enum ReservationHolder {
    /// Its reservation counts for as long as the session is leased.
    Worker,
    /// The background job that extracts memories from a session.
    Extraction,
    /// The background job that screens a room's messages.
    Screening,
}

impl ReservationHolder {
    fn key(self, session: &Session) -> String {
        match self {
            Self::Worker => format!("worker/{}", session.id.0),
            Self::Extraction => format!("extraction/{}", session.id.0),
            Self::Screening => format!("screening/{}", session.id.0),
        }
    }

    fn lifetime(self) -> Duration {
        Duration::from_secs(if let Self::Worker = self { 3_600 } else { 300 })
    }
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

/// Adds a call's cost to both budgets, and warns once a period when most of one is spent.
pub async fn charge(
    tx: &mut Tx<'_>,
    budgets: &Budgets,
    session: &Session,
    cost: Amount,
) -> anyhow::Result<()> {
    let Session { owner, place, .. } = session;
    let [day, month] = [Budget::Day, Budget::Month].map(|budget| budgets.period(budget));
    let (today, _) = add_to(tx, &owner.to_string(), &day, cost).await?;
    add_to(tx, &format!("team/{}", session.id.0 % TEAM_ROWS), &month, cost).await?;

    for (budget, period) in [(Budget::Day, day), (Budget::Month, month)] {
        let (spent, admins) = match budget {
            Budget::Month if !budgets.has(budget) => continue,
            Budget::Month => (spent_by_team(tx, budgets).await?, budgets.admins.lock().clone()),
            _ => (today, Vec::new()),
        };
        if budgets.share(budget, spent) < WARNING_SHARE {
            continue;
        }
        let microdollars = spent.microdollars - cost.microdollars;
        let before = Amount { tokens: spent.tokens - cost.tokens, microdollars };
        if budgets.share(budget, before) < WARNING_SHARE {
            let act = "budget_warning";
            let on = if budget == Budget::Day { "day_budget" } else { "month_budget" };
            let warned = AuditAction { act, by: Some(owner), on, whose: Some(owner), run: None };
            audit::audit_action(tx, warned).await?;
        }
        let warning = Content::Notice(budgets.status_line(budget, spent));
        let spender = admins.is_empty().then(|| (owner, Destination::private(owner, place)));
        let admins = admins.iter().map(|admin| (admin, Destination::Person(admin.clone())));
        for (person, to) in admins.chain(spender) {
            let notice =
                Outgoing::new(to, warning.clone()).once(format!("budget/{person}/{period}"));
            outbox::post(tx, person, place, &notice).await?;
        }
    }
    Ok(())
}

/// Adds the cost to a row, which locks it, and returns its sum and its largest call.
pub(super) async fn add_to(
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
    let delete = Sql::write("DELETE FROM reservations WHERE holder = $1");
    delete.text(holder.key(session)).run(tx.on()).await.map(drop)
}

pub async fn spent_by_team(tx: &mut Tx<'_>, budgets: &Budgets) -> anyhow::Result<Amount> {
    Ok(team_totals(tx, budgets, "").await?.0)
}

/// The reply to `!usage`. The team's figure is for admins, and for all where it can stop them.
pub async fn usage_report_for(
    tx: &mut Tx<'_>,
    budgets: &Budgets,
    person: &PersonId,
    is_admin: bool,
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
    let own_month = t!("budget.own_month", used = (today + earlier).describe());
    let mut lines = vec![budgets.status_line(Budget::Day, today), own_month.into()];
    if budgets.has(Budget::Month) {
        lines.push(budgets.status_line(Budget::Month, team));
    } else if is_admin {
        lines.push(t!("budget.team_used", used = team.describe()).into());
    }
    Ok(lines.join("\n\n"))
}
