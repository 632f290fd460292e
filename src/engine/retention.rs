//! Deletes the stored history and files that are older than the `[retention]` settings allow, and
//! expired bookkeeping rows, from the store's, the engine's and every feature's tables.

use crate::{
    engine::{budgets::Budgets, feature::Features, tools, workspace},
    store::{Cutoffs, DAY_MS, RetentionConfig, Sql, Store, retention},
};

const OLD_HISTORY: [&str; 3] = [
    "DELETE FROM runs WHERE id IN (SELECT id FROM runs WHERE started_at < $1 AND COALESCE(ended_at, 0) < $1 LIMIT 1000)",
    "DELETE FROM subagents WHERE state IN ('done', 'failed', 'cancelled') AND $1 > 0
        AND (SELECT last_seq - base_seq FROM sessions WHERE id = session_id) < 0",
    "DELETE FROM approvals WHERE id IN (SELECT id FROM approvals
        WHERE closed_at < $1 OR expires_at IS NULL AND created_at < $1 LIMIT 1000)",
];
const OLD_FILES: &str = "DELETE FROM files WHERE (owner, path, room) IN (
    SELECT owner, path, room FROM files WHERE changed_at < $1 LIMIT 100)";
const OLD_RESERVATIONS: &str = "DELETE FROM reservations WHERE expires_at < $1";
/// The `concerns` table lists the people who made or may decide each approval request.
const OLD_PARTICIPANTS: &str =
    "DELETE FROM concerns WHERE (SELECT closed_at FROM approvals WHERE id = approval_id) < $1";

pub async fn apply_retention(
    store: &Store,
    features: &Features,
    budgets: &Budgets,
    config: &RetentionConfig,
) -> anyhow::Result<()> {
    let cutoffs = Cutoffs::new(store, config).await?;
    retention::apply(store, &cutoffs).await?;
    // Reservations expire by the timer, which can be far from the wall clock.
    retention::prune(store, &[OLD_RESERVATIONS], store.timer_now().as_millisecond() - 7 * DAY_MS)
        .await?;
    // The console lists a request for a few minutes after it is closed.
    retention::prune(store, &[OLD_PARTICIPANTS], cutoffs.now - 3_600_000).await?;
    retention::prune(store, &[OLD_FILES], cutoffs.files).await?;
    retention::prune(store, &OLD_HISTORY, cutoffs.history).await?;
    let past = budgets.now().date().saturating_sub(jiff::Span::new().months(2));
    Sql::write("DELETE FROM spending WHERE period < $1").text(past).run(store.on()).await?;
    for feature in features.iter() {
        feature.apply_retention(store, &cutoffs).await?;
    }
    tools::prune_rated_calls(store).await?;
    workspace::kept::expire(store, &cutoffs).await?;
    workspace::sweep_files(store).await
}
