//! Counts each person's tool calls in the store, for the policy rules that have a rate limit. The
//! count covers all chat rooms and all replicas.

use super::judging::{RatedRule, is_among};
use crate::{
    domain::{Session, random_code},
    store::{DAY_MS, On, Sql, Store, millis, retry_outages},
};

/// The first of the rules whose rate the session's owner has used up. It counts nothing.
pub async fn exhausted_rate<'r>(
    store: &Store,
    session: &Session,
    rules: &'r [RatedRule],
) -> anyhow::Result<Option<&'r RatedRule>> {
    for rule in rules {
        if is_exhausted(store.on(), session, rule, "").await? {
            return Ok(Some(rule));
        }
    }
    Ok(None)
}

/// Counts one call under all of the rules, or else returns a rule whose rate is used up.
pub async fn count_call<'r>(
    store: &Store,
    session: &Session,
    rules: &'r [RatedRule],
) -> anyhow::Result<Option<&'r RatedRule>> {
    if rules.is_empty() {
        return Ok(None);
    }
    // The key keeps a retry from counting the call twice.
    let call_key = &random_code(16);
    retry_outages(|| async move {
        let mut tx = store.begin().await?;
        tx.lock_name(&format!("rates/{}", session.owner)).await?;
        for rule in rules {
            if is_exhausted(tx.on(), session, rule, call_key).await? {
                return tx.commit().await.map(|()| Some(rule));
            }
        }
        for rule in rules {
            let insert = Sql::write(
                "INSERT INTO rated_calls (call_key, rule, owner, room, created_at)
                VALUES ($1, $2, $3, $4, NOW_MS) ON CONFLICT DO NOTHING",
            );
            let insert = insert.text(call_key).text(&rule.key).text(&session.owner);
            insert.text(session.place.room()).run(tx.on()).await?;
        }
        tx.commit().await.map(|()| None)
    })
    .await
}

/// Deletes calls older than a day, which is the longest period of any rate.
pub async fn prune_rated_calls(store: &Store) -> anyhow::Result<()> {
    let delete = Sql::write("DELETE FROM rated_calls WHERE created_at < NOW_MS - $1");
    delete.int(DAY_MS).run(store.on()).await.map(drop)
}

/// Whether the rule's rate is used up, not counting the call that has this key.
async fn is_exhausted(
    on: On<'_>,
    session: &Session,
    rule: &RatedRule,
    call_key: &str,
) -> anyhow::Result<bool> {
    let count = Sql::read(
        "SELECT rule, COUNT(*) AS calls FROM rated_calls
        WHERE owner = $1 AND created_at > NOW_MS - $2 AND call_key <> $3 GROUP BY rule",
    );
    let count = count.text(&session.owner).int(millis(rule.rate.period)).text(call_key);
    let mut calls = 0;
    for row in count.rows(on).await? {
        // The calls that a migration took from the audit log are under the rule's name.
        let counted_under = row.text("rule")?;
        if counted_under == rule.key || is_among(&rule.name, counted_under) {
            calls += row.int("calls")?;
        }
    }
    Ok(calls >= i64::from(rule.rate.calls))
}
