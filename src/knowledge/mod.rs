//! The team's documents: taking them in, finding passages, and citing them.

mod chunks;
pub mod citations;
mod collections;
mod embedding;
mod finds;
mod folders;
mod intake;
mod inventions;
mod placing;
mod reading;
mod reranking;
mod rest;
mod search;

use std::fmt::{self, Display};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use teamhand_protocol::Person;

pub use self::{
    chunks::Chunk,
    collections::{CollectionConfig, Collections, Readable, TEAM},
    embedding::Embedder,
    finds::{Finds, absolute},
    intake::{Intake, Outcome},
    inventions::without_inventions,
    placing::Caution,
    reading::{Content, public_address},
    reranking::Reranker,
    search::Shortfall,
};
use crate::{config::Settings, store::Store};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DocumentId(pub i64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ChunkId(pub i64);

/// Where a document comes from, and where it belongs.
#[derive(Clone, Debug, PartialEq)]
pub struct Filing {
    /// An absolute path, a URL, or `chat:OWNER/COLLECTION/NAME`. A document replaces one of the same source.
    pub source: String,
    /// What readers are shown. It tells nothing of the server's folders.
    pub name: String,
    pub collection: String,
    /// Who added it in chat.
    pub added_by: Option<Person>,
    /// It comes of a folder in the configuration, and goes when its file does.
    pub is_synced: bool,
}

/// A stored document, without its text.
pub struct Filed {
    pub id: DocumentId,
    pub filing: Filing,
    pub digest: String,
    pub chunks: i64,
}

pub struct NewDocument {
    pub filing: Filing,
    pub digest: String,
    pub text: String,
    pub chunks: Vec<Chunk>,
}

/// A chunk that a search found.
pub struct Passage {
    pub id: ChunkId,
    pub document: DocumentId,
    pub filing: Filing,
    pub chunk: Chunk,
    /// Comparable only within one search.
    pub score: f64,
}

/// The model's name for a chunk.
impl Display for ChunkId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[kb:{}]", self.0)
    }
}

pub struct Knowledge {
    pub store: Store,
    pub collections: Collections,
    pub embedder: Option<Embedder>,
    pub reranker: Option<Reranker>,
    seen: Mutex<folders::Seen>,
}

impl Knowledge {
    pub fn new(settings: &Settings, store: Store) -> anyhow::Result<Self> {
        Ok(Self {
            store,
            collections: Collections::new(settings)?,
            embedder: Embedder::configured(settings)?,
            reranker: Reranker::configured(settings)?,
            seen: Mutex::default(),
        })
    }

    /// Its models' keys, for scrubbing.
    pub fn keys(&self) -> impl Iterator<Item = String> {
        let embedding = self.embedder.iter().map(|it| &it.model);
        let models = embedding.chain(self.reranker.iter().map(|it| &it.model));
        models.filter_map(|model| model.endpoint.key_to_scrub())
    }
}
