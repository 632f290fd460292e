//! Deletes what is older than the operator wants to keep, a batch at a time.

use std::num::NonZeroU32;

use serde::Deserialize;

use super::{DAY_MS, Store, outages::clock, sql::sql};

/// Each but the last is for ever unless it is set.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RetentionConfig {
    history_days: Option<NonZeroU32>,
    archive_days: Option<NonZeroU32>,
    files_days: Option<NonZeroU32>,
    delivery_days: Option<NonZeroU32>,
}

const DELIVERY_DAYS: NonZeroU32 = NonZeroU32::new(90).unwrap();

const OLD_WEB_POSTS: &str =
    "DELETE FROM web_posts WHERE id IN (SELECT id FROM web_posts WHERE created_at < $1 LIMIT 1000)";
/// Each statement takes the time before which things are too old, and is repeated until it changes nothing.
const HISTORY: [&str; 7] = [
    "DELETE FROM runs WHERE id IN (SELECT id FROM runs WHERE started_at < $1 AND COALESCE(ended_at, 0) < $1 LIMIT 1000)",
    OLD_WEB_POSTS,
    // A conversation that has been at rest for all that time starts afresh.
    "UPDATE sessions SET base_seq = last_seq + 1, summary_version = NULL WHERE due_at IS NULL AND id IN (
        SELECT id FROM sessions AS s WHERE base_seq <= last_seq AND due_at IS NULL
        AND (SELECT created_at FROM journal WHERE session_id = s.id AND seq = s.last_seq) < $1
        AND NOT EXISTS (SELECT 1 FROM approvals WHERE (root_id = s.id OR session_id = s.id)
            AND closed_at IS NULL AND expires_at IS NOT NULL)
        AND NOT EXISTS (SELECT 1 FROM subagents WHERE (parent_id = s.id OR session_id = s.id)
            AND state IN ('queued', 'running', 'waiting'))
        ORDER BY id LIMIT 500 FOR UPDATE SKIP LOCKED)",
    "DELETE FROM subagents WHERE state IN ('done', 'failed', 'cancelled') AND $1 > 0
        AND (SELECT last_seq - base_seq FROM sessions WHERE id = session_id) < 0",
    "DELETE FROM journal WHERE (session_id, seq) IN (
        SELECT session_id, seq FROM sessions CROSS JOIN journal
        WHERE id = session_id AND base_seq > 1 AND seq < base_seq AND journal.created_at < $1 LIMIT 1000)",
    "DELETE FROM approvals WHERE id IN (SELECT id FROM approvals
        WHERE closed_at < $1 OR expires_at IS NULL AND created_at < $1 LIMIT 1000)",
    // The row stays, since it says which message a later version of a card replaces.
    r#"UPDATE outbox SET content = '"nothing"', kind = 'other', attachment = NULL WHERE id IN (
        SELECT id FROM outbox WHERE due_at IS NULL AND created_at < $1 AND content <> '"nothing"' LIMIT 1000)"#,
];
const FILES: [&str; 2] = [
    "UPDATE web_posts SET attachment = NULL WHERE created_at < $1 AND attachment IS NOT NULL",
    "DELETE FROM files WHERE (owner, path, room) IN (
    SELECT owner, path, room FROM files WHERE changed_at < $1 LIMIT 100)",
];
const OLD_INBOX_KEYS: &str = "DELETE FROM inbox WHERE id IN (SELECT id FROM inbox WHERE created_at < $1 AND input IS NULL LIMIT 1000)";
/// What has been dealt with. The latest version of a card says which message its next one replaces.
/// A notice that is given once in a month stays for 32 days.
const DELIVERIES: [&str; 2] = [
    OLD_WEB_POSTS,
    "DELETE FROM outbox WHERE id IN (SELECT id FROM outbox AS o WHERE created_at < $1 AND due_at IS NULL
         AND (once IS NULL OR created_at < NOW_MS - 2764800000)
         AND (slot IS NULL OR kind = 'answer' OR posted IS NULL OR created_at < NOW_MS - 2 * 31536000000
           OR EXISTS (SELECT 1 FROM outbox AS later WHERE later.slot = o.slot AND later.lane = o.lane
                      AND later.id > o.id AND later.due_at IS NULL AND later.failure IS NULL))
         ORDER BY created_at, id LIMIT 1000)",
];

/// These are of no use after a week, whatever is configured.
const LEFTOVERS: [&str; 6] = [
    "DELETE FROM ignored_events WHERE digest IN (SELECT digest FROM ignored_events WHERE created_at < $1 LIMIT 1000)",
    "DELETE FROM passes WHERE expires_at < $1",
    "UPDATE web_posts SET attachment = NULL WHERE is_own = 1 AND created_at < $1 AND attachment IS NOT NULL",
    "DELETE FROM undos WHERE created_at < $1",
    "DELETE FROM link_requests WHERE expires_at < $1",
    "DELETE FROM clicks WHERE key IN (SELECT key FROM clicks WHERE created_at < $1 LIMIT 1000)",
];

/// These expire by the timer, which can be far from the wall clock.
const RESERVATIONS: &str = "DELETE FROM reservations WHERE expires_at < $1";

/// The console lists a request for a few minutes after it is closed.
const CONCERNS: &str =
    "DELETE FROM concerns WHERE (SELECT closed_at FROM approvals WHERE id = approval_id) < $1";

impl Store {
    pub async fn apply_retention(&self, config: &RetentionConfig) -> anyhow::Result<()> {
        let now = clock(self.on()).await?;
        let before = |days: NonZeroU32| now - i64::from(days.get()) * DAY_MS;
        self.repeat(&LEFTOVERS, now - 7 * DAY_MS).await?;
        self.repeat(&[RESERVATIONS], self.timer.now() - 7 * DAY_MS).await?;
        self.repeat(&[CONCERNS], now - 3_600_000).await?;
        let days = config.delivery_days.unwrap_or(DELIVERY_DAYS);
        // Catching up reaches back a week, and must find the keys of what was answered.
        self.repeat(&[OLD_INBOX_KEYS], before(days).min(now - 8 * DAY_MS)).await?;
        self.repeat(&DELIVERIES, before(days).min(now - 2 * DAY_MS)).await?;
        let past = self.budgets.now().date().saturating_sub(jiff::Span::new().months(2));
        sql("DELETE FROM spending WHERE period < $1").text(past).run(self.on()).await?;
        if let Some(before) = config.files_days.map(before) {
            self.repeat(&FILES, before).await?;
        }
        if let Some(before) = config.history_days.map(before) {
            self.repeat(&HISTORY, before).await?;
            while self.unindex_old_history(before).await? > 0 {}
            // By now the exchanges that these hid are gone, those that repeated them later too.
            let forgotten = ["DELETE FROM forgotten WHERE created_at < $1"];
            self.repeat(&forgotten, before - 30 * DAY_MS).await?;
        }
        if let Some(before) = config.archive_days.map(before) {
            while self.delete_old_archive(before).await? > 0 {}
        }
        Ok(())
    }

    async fn repeat(&self, statements: &[&'static str], before: i64) -> anyhow::Result<()> {
        for statement in statements {
            while sql(statement).int(before).run(self.on()).await? > 0 {}
        }
        Ok(())
    }

    async fn unindex_old_history(&self, before: i64) -> anyhow::Result<usize> {
        let mut tx = self.begin().await?;
        let count = tx.forget_history(before).await?;
        tx.commit().await.map(|()| count)
    }

    async fn delete_old_archive(&self, before: i64) -> anyhow::Result<usize> {
        let mut tx = self.begin().await?;
        let old = sql(
            "SELECT id, scope FROM memories WHERE standing <> 'active' AND changed_at < $1 ORDER BY scope LIMIT 100",
        );
        let rows = old.int(before).rows(tx.on()).await?;
        for row in &rows {
            tx.outdate(row.text("scope")?.into(), false).await?;
            tx.delete_entry(row.text("id")?).await?;
        }
        tx.commit().await.map(|()| rows.len())
    }
}
