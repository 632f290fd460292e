//! Tells the model that a person has restored files that it deleted or overwrote.

use std::collections::HashSet;

use async_trait::async_trait;

use crate::{
    domain::{Event, Session, fence},
    engine::{
        feature::{NewTask, SessionState, TaskContext, TaskOrigin},
        session::ActiveSession,
        tools::FeatureWrite,
        workspace::kept,
    },
    store::Tx,
};

const MAX_FILES_NAMED: usize = 20;
const HEADING: &str = "A person pressed Undo, so these files are back as they were before you \
    deleted or changed them. Do not repeat that change unless they ask.";

#[derive(Default)]
pub struct RestoreNews {
    /// The kept files that this worker has told of. The store learns that only with the next commit.
    told: HashSet<i64>,
}

#[async_trait]
impl SessionState for RestoreNews {
    async fn add_context(
        &mut self,
        session: &mut ActiveSession<'_>,
        task: &NewTask<'_>,
        context: &mut TaskContext,
    ) -> anyhow::Result<()> {
        if let TaskOrigin::Person(_) = task.origin {
            context.background.extend(self.take_news(session).await?);
        }
        Ok(())
    }

    /// Undo can be pressed while the run goes on.
    async fn before_request(
        &mut self,
        session: &mut ActiveSession<'_>,
    ) -> anyhow::Result<Option<String>> {
        let is_under_way = session.state().run.as_ref().is_some_and(|run| run.steps > 0);
        if is_under_way
            && session.journal.is_watched()
            && let Some(text) = self.take_news(session).await?
        {
            session.journal.record(Event::ContextAdded { text });
        }
        Ok(None)
    }
}

impl RestoreNews {
    async fn take_news(
        &mut self,
        session: &mut ActiveSession<'_>,
    ) -> anyhow::Result<Option<String>> {
        let mut restored = kept::untold(session.journal.store(), session.journal.session()).await?;
        restored.retain(|(id, ..)| self.told.insert(*id));
        if restored.is_empty() {
            return Ok(None);
        }
        let line = |(_, path, now): &(i64, String, String)| match path == now {
            true => path.clone(),
            false => format!("{now}, since {path} has changed meanwhile and stays as it is"),
        };
        let mut lines = Vec::from_iter(restored.iter().take(MAX_FILES_NAMED).map(line));
        if restored.len() > MAX_FILES_NAMED {
            lines.push(format!("And {} more.", restored.len() - MAX_FILES_NAMED));
        }
        let mut text = lines.join("\n");
        session.hooks.after_tool(&mut text);
        let told = MarkTold(restored.into_iter().map(|(id, ..)| id).collect());
        session.journal.pending.of_features.push(Box::new(told));
        Ok(Some(format!("{}\n{}", fence::note(HEADING), fence::data("restored_files", &text))))
    }
}

#[derive(Debug)]
struct MarkTold(Vec<i64>);

#[async_trait]
impl FeatureWrite for MarkTold {
    async fn store(&self, tx: &mut Tx<'_>, _: &Session) -> anyhow::Result<()> {
        kept::mark_told(tx, &self.0).await
    }
}
