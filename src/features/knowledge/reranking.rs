//! Sends a query and its best passages to the reranking model, and sorts them by its scores.

use std::time::Duration;

use teamhand_llm::{Endpoint, ModelError, RetrievalModel};

use super::{
    Passage,
    breaker::{ModelBreaker, with_breaker},
    chunks::Chunk,
};
use crate::text::tokens;

pub(super) const MAX_RERANKED: usize = 30;
const RERANK_TIMEOUT: Duration = Duration::from_secs(15);

pub struct Reranker {
    pub(super) model: RetrievalModel,
    breaker: ModelBreaker,
}

impl Reranker {
    pub fn new(endpoint: Endpoint) -> anyhow::Result<Self> {
        let model = RetrievalModel::new(endpoint)?;
        Ok(Self { model, breaker: ModelBreaker::default() })
    }

    pub async fn probe(&self) -> Result<(), ModelError> {
        self.model.rerank("ping", &["ping", "pong"], self.model.endpoint.timeout).await.map(drop)
    }

    /// Reranks the first [`MAX_RERANKED`] passages. The rest keep their order, behind them.
    pub(super) async fn sort(
        &self,
        query: &str,
        passages: &mut [Passage],
    ) -> Result<(), ModelError> {
        let (best, rest) = passages.split_at_mut(MAX_RERANKED.min(passages.len()));
        let texts = best.iter().map(|it| Chunk::embedding_text(&it.chunk.heading, &it.chunk.text));
        let texts = Vec::from_iter(texts);
        let texts = Vec::from_iter(texts.iter().map(|text| tokens::head(text, 340)));
        let scoring = self.model.rerank(tokens::head(query, 60), &texts, RERANK_TIMEOUT);
        let scores = with_breaker(&self.breaker, scoring).await?;
        best.iter_mut().zip(scores).for_each(|(passage, score)| passage.score = score);
        best.sort_by(|a, b| b.score.total_cmp(&a.score));
        let lowest = best.last().map_or(0.0, |last| last.score);
        rest.iter_mut().for_each(|passage| passage.score = lowest);
        Ok(())
    }
}
