//! Searches the stored documents by keyword and by vector similarity. The query goes to the
//! embedding model, and with the best passages to the reranking model, if those are configured.

use std::collections::BTreeMap;

use teamhand_llm::ModelError;

use super::{
    Knowledge, Passage, collections::ReadableCollections, reranking::MAX_RERANKED, storage,
};
use crate::{domain::ChunkId, store::SearchQuery};

/// How many chunks to take from each of the two searches.
const CANDIDATES: usize = 100;

pub struct KnowledgeResults {
    pub passages: Vec<Passage>,
    pub degradations: Vec<Degradation>,
}

/// Why a search was degraded: a configured model was not used.
#[derive(Debug, thiserror::Error)]
pub enum Degradation {
    #[error("searched by keyword only, since the documents are still being embedded")]
    Unembedded,
    #[error("searched by keyword only, since [model.embedding] failed: {0:#}")]
    Embedding(anyhow::Error),
    #[error("did not rerank, since [model.reranker] failed: {0}")]
    Reranking(ModelError),
}

impl Degradation {
    /// Logs a warning without the provider's error text, which can quote the query.
    pub fn log(&self) {
        match self {
            Self::Reranking(error) => {
                tracing::warn!(class = ?error.class, "[model.reranker] failed")
            }
            Self::Embedding(error) if let Some(error) = error.downcast_ref::<ModelError>() => {
                tracing::warn!(class = ?error.class, "[model.embedding] failed, so keywords were used");
            }
            Self::Embedding(_) | Self::Unembedded => tracing::warn!("{self}"),
        }
    }
}

impl Knowledge {
    /// Returns up to `limit` passages, best first. It fails only if the store does.
    pub async fn search(
        &self,
        readable: &ReadableCollections,
        text: &str,
        limit: usize,
    ) -> anyhow::Result<KnowledgeResults> {
        let (query, mut degradations) = (SearchQuery::new(text), Vec::new());
        if query.terms.is_empty() {
            return Ok(KnowledgeResults { passages: Vec::new(), degradations });
        }
        // Keywords weigh more for identifiers: vectors cannot tell ERR_CONN_42 from ERR_CONN_43.
        let weight = if query.has_identifier { 0.85 } else { 0.5 };
        let candidates = limit.max(CANDIDATES);
        let (by_keyword, by_meaning) = tokio::join!(
            storage::chunks_by_keyword(&self.store, readable, query, candidates),
            self.by_meaning(readable, text, candidates),
        );
        let mut scored = match by_meaning.map_err(|why| degradations.push(why)) {
            Ok(by_meaning) if !by_meaning.is_empty() => fuse(&by_keyword?, &by_meaning, weight),
            _ => by_keyword?,
        };

        // Chunks of a document that is being replaced are dropped here, so more may be read.
        let wanted = if self.reranker.is_some() { limit.max(MAX_RERANKED) } else { limit };
        let mut passages = Vec::new();
        while passages.len() < wanted && !scored.is_empty() {
            let next = Vec::from_iter(scored.drain(..wanted.min(scored.len())));
            passages.extend(storage::passages(&self.store, readable, &next).await?);
        }
        if let Some(reranker) = self.reranker.as_ref().filter(|_| passages.len() > 1) {
            let sorted = reranker.sort(text, &mut passages).await;
            degradations.extend(sorted.err().map(Degradation::Reranking));
        }
        passages.truncate(limit);
        Ok(KnowledgeResults { passages, degradations })
    }

    async fn by_meaning(
        &self,
        readable: &ReadableCollections,
        text: &str,
        limit: usize,
    ) -> Result<Vec<(ChunkId, f64)>, Degradation> {
        let Some(embedder) = &self.embedder else { return Ok(Vec::new()) };
        let embedded =
            embedder.embed_query(&self.store, text).await.map_err(Degradation::Embedding)?;
        let (space, vector) = embedded.ok_or(Degradation::Unembedded)?;
        let mut index = self.binary_index.lock().await;
        let nearest = index.search(&self.store, readable, (space, &vector), limit);
        nearest.await.map_err(Degradation::Embedding)
    }
}

/// Scales each list's scores to between 0 and 1, and takes the weighted mean. Unlike a fusion of
/// ranks, that lets one very good match beat several middling ones. Both lists come best first.
fn fuse(
    by_keyword: &[(ChunkId, f64)],
    by_meaning: &[(ChunkId, f64)],
    weight: f64,
) -> Vec<(ChunkId, f64)> {
    let mut sums = BTreeMap::<ChunkId, f64>::new();
    let farthest = by_meaning.last().map_or(0.0, |(_, score)| *score);
    for (list, floor, weight) in [(by_keyword, 0.0, weight), (by_meaning, farthest, 1.0 - weight)] {
        let range = list.first().map_or(0.0, |(_, best)| best - floor).max(f64::EPSILON);
        for (chunk, score) in list {
            *sums.entry(*chunk).or_default() += weight * (score - floor) / range;
        }
    }
    let mut scored = Vec::from_iter(sums.into_iter().rev());
    scored.sort_by(|a, b| b.1.total_cmp(&a.1));
    scored
}
