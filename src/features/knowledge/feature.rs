//! Registers the knowledge base with the engine: its tools, erasure of a person's documents, and
//! jobs that sync folders from disk, call the embedding model and delete old vectors.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::future::LocalBoxFuture;
use teamhand_llm::ModelError;
use teamhand_protocol::PersonId;

use super::{Knowledge, context::SessionKnowledge, edit_tools, search_tool, storage};
use crate::{
    engine::{
        access::AccessConfig,
        feature::{Feature, SessionState},
        jobs::{JobContext, every},
        session::ActiveSession,
        tools::Tool,
    },
    store::{Store, Tx, erasure},
};

const EMBED_INTERVAL: Duration = Duration::from_secs(5);
const VECTOR_CLEANUP_INTERVAL: Duration = Duration::from_secs(3_600);

/// `access` tells who may be a guest, and so may not read the team's collections.
pub struct KnowledgeFeature {
    /// None in a process that runs no agent.
    pub knowledge: Option<Arc<Knowledge>>,
    pub access: AccessConfig,
}

#[async_trait]
impl Feature for KnowledgeFeature {
    fn tools(&self) -> Vec<Tool> {
        [search_tool::tool()].into_iter().chain(edit_tools::tools()).collect()
    }

    async fn session_state(
        &self,
        session: &ActiveSession<'_>,
    ) -> anyhow::Result<Option<Box<dyn SessionState>>> {
        let Some(knowledge) = self.knowledge.clone() else { return Ok(None) };
        Ok(Some(Box::new(SessionKnowledge::new(knowledge, &self.access, session).await?)))
    }

    fn jobs<'a>(&'a self, context: &'a JobContext<'a>) -> Vec<LocalBoxFuture<'a, ()>> {
        let Some(knowledge @ Knowledge { store, embedder, .. }) = self.knowledge.as_deref() else {
            return Vec::new();
        };
        let sync_interval =
            Duration::from_secs(context.store.limits.seconds_between_syncs.get().into());
        let mut jobs = vec![every(sync_interval, "read the knowledge folders", async || {
            knowledge.sync_folders_and_log().await.map(|()| false)
        })];
        if let Some(embedder) = embedder {
            jobs.push(every(EMBED_INTERVAL, "embed the knowledge", async || {
                let embedded = embedder.catch_up(store, Duration::from_secs(60), |_, _| {}).await;
                embedded.map(|()| false).map_err(without_detail)
            }));
            jobs.push(every(VECTOR_CLEANUP_INTERVAL, "delete old vectors", async || {
                embedder.delete_old_vectors(store).await.map(|()| false)
            }));
        }
        jobs
    }

    async fn erase(&self, tx: &mut Tx<'_>, person: &PersonId) -> anyhow::Result<u64> {
        let retire = "UPDATE knowledge_documents SET state = 'gone' WHERE owner = $1";
        erasure::delete_rows(tx, &[retire], person).await
    }

    async fn after_erasure(&self, store: &Store, _: &[PersonId]) -> anyhow::Result<()> {
        storage::purge_documents(store).await
    }
}

/// Drops the provider's error text, which can quote a document.
fn without_detail(error: anyhow::Error) -> anyhow::Error {
    let Some(ModelError { class, .. }) = error.downcast_ref() else { return error };
    anyhow::anyhow!("[model.embedding] failed ({class:?}). `teamhand doctor` says more")
}
