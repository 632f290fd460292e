//! Erases everything of one person's.

use anyhow::{Context, ensure};
use teamhand_protocol::PersonId;

use super::{Deed, Pool, Store, memories::person_scope, sql::sql};

/// What refers to a row goes before it.
const ERASE: &[&str] = &[
    "DELETE FROM concerns WHERE person = $1 OR approval_id IN (SELECT id FROM approvals WHERE owner = $1)",
    "DELETE FROM edits WHERE owner = $1 OR approval_id IN (SELECT id FROM approvals WHERE owner = $1)",
    "DELETE FROM approvals WHERE owner = $1",
    "DELETE FROM subagents WHERE session_id IN (SELECT id FROM sessions WHERE owner = $1)",
    "DELETE FROM firings WHERE owner = $1",
    "DELETE FROM schedules WHERE owner = $1",
    "DELETE FROM journal WHERE session_id IN (SELECT id FROM sessions WHERE owner = $1)",
    "DELETE FROM inbox WHERE owner = $1",
    "DELETE FROM sessions WHERE owner = $1",
    "DELETE FROM clicks WHERE owner = $1",
    "DELETE FROM outbox WHERE owner = $1",
    "DELETE FROM refusals WHERE owner = $1",
    "DELETE FROM floors WHERE owner = $1",
    "DELETE FROM files WHERE owner = $1",
    "DELETE FROM file_chunks WHERE owner = $1",
    "DELETE FROM file_reservations WHERE owner = $1",
    "DELETE FROM rated_calls WHERE owner = $1",
    "DELETE FROM history WHERE owner = $1",
    "DELETE FROM memories WHERE owner = $1",
    "DELETE FROM forgotten WHERE owner = $1",
    "DELETE FROM preferences WHERE owner = $1",
    r#"DELETE FROM undos WHERE owner = $1 OR change LIKE '%"' || $1 || '"%'"#,
    "DELETE FROM skills WHERE owner = $1",
    "UPDATE knowledge_documents SET state = 'gone' WHERE owner = $1",
    "DELETE FROM links WHERE owner = $1",
    "DELETE FROM link_requests WHERE owner = $1",
    "DELETE FROM mcp_accounts WHERE owner = $1",
    "DELETE FROM mcp_sign_ins WHERE owner = $1",
    "DELETE FROM runs WHERE owner = $1",
    "DELETE FROM passes WHERE owner = $1",
    "DELETE FROM web_posts WHERE owner = $1",
    "DELETE FROM audit WHERE owner = $1",
    "DELETE FROM usage WHERE owner = $1",
    "DELETE FROM reservations WHERE owner = $1",
    "DELETE FROM spending WHERE owner = $1",
];

impl Store {
    /// Returns how many rows went. A run of theirs that is under way can store nothing more.
    pub async fn erase(&self, accounts: &[PersonId]) -> anyhow::Result<u64> {
        let redis = "Redis cannot be reached, and may hold copies of theirs. Run this again when it is back";
        if let Some(answer) = self.cache.ping().await {
            answer.context(redis)?;
        }
        let (mut tx, mut rows) = (self.begin().await?, 0);
        let lock = sql(
            "SELECT id FROM sessions WHERE owner IN (SELECT value FROM ID_LIST) ORDER BY id FOR UPDATE",
        );
        lock.json(&accounts)?.rows(tx.on()).await?;
        for account in accounts {
            let scopes = sql("SELECT DISTINCT scope FROM memories WHERE owner = $1 ORDER BY scope");
            for row in scopes.text(account).rows(tx.on()).await? {
                tx.outdate(row.text("scope")?.into(), false).await?;
            }
            sql("DELETE FROM memory_versions WHERE scope = $1")
                .text(person_scope(account))
                .run(tx.on())
                .await?;
            tx.ignore_events_of(account).await?;
            for statement in ERASE {
                rows += sql(statement).text(account).run(tx.on()).await?;
            }
            tx.unindex_owner(account).await?;
        }
        if rows > 0 {
            tx.audit_deed(Deed {
                act: "person_erased",
                by: None,
                on: "store",
                whose: None,
                run: None,
            })
            .await?;
        }
        tx.commit().await?;
        self.sweep_knowledge().await?;

        for account in accounts {
            self.cache.drop_memory(&[person_scope(account)]).await.context(redis)?;
            self.cache.drop_summaries(account).await.context(redis)?;
        }
        // SQLite leaves deleted bytes in its free pages and in its log.
        if let Pool::Sqlite(sqlite) = &self.pool {
            ensure!(
                sqlite.rewrite().await?,
                "their rows are deleted, but a reader such as `teamhand export` keeps the bytes in the \
                 database's files. Run this again when it has ended."
            );
        }
        Ok(rows)
    }
}
