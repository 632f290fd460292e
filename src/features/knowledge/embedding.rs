//! Calls the embedding model for search queries and document chunks, and stores the chunks'
//! vectors. A vector space is the set of stored vectors that came from one model.
//!
//! Every request also embeds one fixed sentence, the probe. Its vector says which model really
//! answered, so a server that was given another model under the same name cannot mix two kinds of
//! vectors.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use backon::Retryable;
use parking_lot::Mutex;
use teamhand_llm::{Endpoint, ErrorClass, ModelConfig, ModelError, RetrievalModel, Vector};
use teamhand_text::digest;

use super::{
    breaker::{ModelBreaker, with_breaker},
    storage::vectors::{self, SpaceId, Unembedded},
};
use crate::{domain::ChunkId, store::Store, text::tokens};

const PROBE: &str = "Which model turns this sentence into numbers?";
const BATCH_CHUNKS: usize = 31;
const MAX_QUERY_TOKENS: u64 = 200;
/// A text that is refused is halved until it is this short, and then goes without a vector.
const MIN_TOKENS: u64 = 30;

/// The probe's vector, and those of the texts.
type Embedded = (Vector, Vec<Vector>);

pub struct Embedder {
    pub(super) model: RetrievalModel,
    /// A digest of the settings that change the vectors of chunks.
    identity: String,
    query_prefix: String,
    document_prefix: String,
    /// The model's vector space. None until it has answered, and after a sign that it changed.
    space: Mutex<Option<SpaceId>>,
    /// The batch size. It shrinks to what the server accepts.
    batch_size: AtomicUsize,
    breaker: ModelBreaker,
}

impl Embedder {
    pub const QUERY_TIMEOUT: Duration = Duration::from_secs(5);

    pub fn new(endpoint: Endpoint, config: &ModelConfig) -> anyhow::Result<Self> {
        let model = RetrievalModel::new(endpoint)?;
        let (name, extra) = (&model.endpoint.name, serde_json::to_string(&config.extra_body)?);
        Ok(Self {
            identity: digest([name, &config.document_prefix, &extra]),
            model,
            query_prefix: config.query_prefix.clone(),
            document_prefix: config.document_prefix.clone(),
            space: Mutex::default(),
            batch_size: BATCH_CHUNKS.into(),
            breaker: ModelBreaker::default(),
        })
    }

    pub async fn probe(&self) -> Result<Vector, ModelError> {
        Ok(self.embed(&[], self.model.endpoint.timeout).await?.0)
    }

    async fn embed(&self, texts: &[&str], timeout: Duration) -> Result<Embedded, ModelError> {
        let mut vectors = self.model.embed(&[&[PROBE], texts].concat(), timeout).await?;
        Ok((vectors.remove(0), vectors))
    }

    /// Embeds a query. None while the chunks are still being embedded with this model.
    pub(super) async fn embed_query(
        &self,
        store: &Store,
        query: &str,
    ) -> anyhow::Result<Option<(SpaceId, Vector)>> {
        let query = format!("{}{}", self.query_prefix, tokens::head(query, MAX_QUERY_TOKENS));
        let (probe, mut embedded) =
            with_breaker(&self.breaker, self.embed(&[&query], Self::QUERY_TIMEOUT)).await?;
        let space = vectors::space_of(store, &self.identity, &probe).await?;
        self.space.lock().take_if(|known| space.is_none_or(|(space, _)| space != *known));
        Ok(space.filter(|(_, is_ready)| *is_ready).map(|(space, _)| space).zip(embedded.pop()))
    }

    /// Embeds every chunk that lacks a vector, and reports how many are done of how many. The model
    /// must answer the first probe within `probe_timeout`.
    pub async fn catch_up(
        &self,
        store: &Store,
        probe_timeout: Duration,
        mut report: impl FnMut(u64, u64),
    ) -> anyhow::Result<()> {
        let (mut done, mut total) = (0, None);
        loop {
            let Some(space) = self.space(store, probe_timeout).await? else { return Ok(()) };
            let limit = self.batch_size.load(Ordering::Relaxed);
            let (after, chunks) = match vectors::claim_unembedded(store, space, limit).await? {
                Unembedded::None => return Ok(()),
                Unembedded::Batch(after, chunks) => (after, chunks),
                Unembedded::Taken => {
                    tokio::time::sleep(Duration::from_millis(500)).await;
                    continue;
                }
                Unembedded::Unknown => {
                    *self.space.lock() = None;
                    continue;
                }
            };
            if total.is_none() {
                total = Some(vectors::count_unembedded(store, Some(space)).await?);
            }
            let embedded = self.embed_chunks(store, space, chunks).await;
            let finished = embedded.as_deref().unwrap_or_default();
            vectors::store_vectors(store, space, after, finished).await?;
            done += embedded?.len() as u64;
            report(done, total.unwrap_or_default().max(done));
        }
    }

    /// Deletes the vectors of earlier models.
    pub async fn delete_old_vectors(&self, store: &Store) -> anyhow::Result<()> {
        let Some(space) = *self.space.lock() else { return Ok(()) };
        vectors::delete_unused_spaces(store, space).await
    }

    /// Finds or creates the model's vector space. None if there is nothing to embed, so that the
    /// model need not be asked.
    async fn space(&self, store: &Store, timeout: Duration) -> anyhow::Result<Option<SpaceId>> {
        let known = *self.space.lock();
        if known.is_some() || vectors::count_unembedded(store, None).await? == 0 {
            return Ok(known);
        }
        vectors::enable_vectors(store).await?;
        let (probe, _) = with_breaker(&self.breaker, self.embed(&[], timeout)).await?;
        let space = vectors::open_space(store, &self.identity, &probe).await?;
        Ok(Some(*self.space.lock().insert(space)))
    }

    /// Embeds a batch, halving a failed request as long as the probe alone is answered. Servers
    /// refuse too many texts, or too long a text, with errors that cannot be told apart.
    async fn embed_chunks(
        &self,
        store: &Store,
        space: SpaceId,
        chunks: Vec<(ChunkId, String)>,
    ) -> anyhow::Result<Vec<(ChunkId, Option<Vector>)>> {
        let (asked, mut done, mut waiting) = (chunks.len(), Vec::new(), vec![chunks]);
        let (mut largest_accepted, mut is_batch_too_large) = (0, true);
        while let Some(mut chunks) = waiting.pop() {
            let error = match self.embed_with_retry(&chunks).await {
                Ok((probe, embedded)) => {
                    let answered = vectors::space_of(store, &self.identity, &probe).await?;
                    if answered.is_none_or(|(answered, _)| answered != space) {
                        *self.space.lock() = None;
                        anyhow::bail!("the embedding model has changed, so the work starts over");
                    }
                    largest_accepted = largest_accepted.max(chunks.len());
                    done.extend(chunks.iter().zip(embedded).map(|((id, _), it)| (*id, Some(it))));
                    continue;
                }
                Err(error) if may_be_about_size(&error) => error,
                Err(error) => return Err(error.into()),
            };
            self.probe().await?;
            let is_transient = error.class == ErrorClass::Overloaded;
            is_batch_too_large &= chunks.len() > 1 && !is_transient;
            match &mut chunks[..] {
                [(_, text)] if tokens::in_text(text) > MIN_TOKENS => {
                    text.truncate(tokens::head(text, tokens::in_text(text) / 2).len());
                    waiting.push(chunks);
                }
                [_] if is_transient => return Err(error.into()),
                [(id, _)] => done.push((*id, None)),
                _ => {
                    let later = chunks.split_off(chunks.len() / 2);
                    waiting.extend([later, chunks]);
                }
            }
        }
        if is_batch_too_large && largest_accepted < asked {
            self.batch_size.store(largest_accepted.max(1), Ordering::Relaxed);
        }
        Ok(done)
    }

    async fn embed_with_retry(&self, chunks: &[(ChunkId, String)]) -> Result<Embedded, ModelError> {
        let prefix = &self.document_prefix;
        let texts = Vec::from_iter(chunks.iter().map(|(_, text)| format!("{prefix}{text}")));
        let texts = Vec::from_iter(texts.iter().map(String::as_str));
        let delay = |error: &ModelError, planned: Option<Duration>| {
            planned.map(|it| error.retry_after.unwrap_or(it).min(Duration::from_secs(60)))
        };
        (|| self.embed(&texts, self.model.endpoint.timeout))
            .retry([1, 5, 20].map(Duration::from_secs).into_iter())
            .when(|error| error.class == ErrorClass::RateLimit)
            .adjust(delay)
            .await
    }
}

/// Whether a smaller request might succeed. llama.cpp answers too long a text with status 500.
fn may_be_about_size(error: &ModelError) -> bool {
    use ErrorClass::{BadRequest, ContentFilter, Overflow, Overloaded};
    matches!(error.class, BadRequest | ContentFilter | Overflow | Overloaded)
}
