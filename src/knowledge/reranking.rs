//! Has a reranking model put the best passages of a search in order.

use std::time::Duration;

use super::{Chunk, Passage, rest::Rest};
use crate::{
    config::Settings,
    model::{ModelError, RetrievalModel},
    text::tokens,
};

pub(super) const RERANKED: usize = 30;
const TIME_TO_RERANK: Duration = Duration::from_secs(15);

pub struct Reranker {
    pub(super) model: RetrievalModel,
    rest: Rest,
}

impl Reranker {
    pub fn configured(settings: &Settings) -> anyhow::Result<Option<Self>> {
        let Some(config) = settings.reranking_model() else { return Ok(None) };
        let model = RetrievalModel::new(settings.retrieval_endpoint("[model.reranker]", config)?)?;
        Ok(Some(Self { model, rest: Rest::default() }))
    }

    pub async fn probe(&self) -> Result<(), ModelError> {
        self.model.rerank("ping", &["ping", "pong"], self.model.endpoint.timeout).await.map(drop)
    }

    /// Those past the first few keep their order, behind them.
    pub(super) async fn sort(
        &self,
        query: &str,
        passages: &mut [Passage],
    ) -> Result<(), ModelError> {
        let (best, rest) = passages.split_at_mut(RERANKED.min(passages.len()));
        let texts =
            Vec::from_iter(best.iter().map(|it| Chunk::meaning(&it.chunk.heading, &it.chunk.text)));
        let texts = Vec::from_iter(texts.iter().map(|text| tokens::head(text, 340)));
        let scoring = self.model.rerank(tokens::head(query, 60), &texts, TIME_TO_RERANK);
        let scores = self.rest.unless_resting(scoring).await?;
        best.iter_mut().zip(scores).for_each(|(passage, score)| passage.score = score);
        best.sort_by(|a, b| b.score.total_cmp(&a.score));
        let lowest = best.last().map_or(0.0, |last| last.score);
        rest.iter_mut().for_each(|passage| passage.score = lowest);
        Ok(())
    }
}
