//! Types of the knowledge base: the team's documents, split into chunks for search and citation.

mod breaker;
mod chunks;
mod cited;
mod collections;
mod context;
mod edit_tools;
mod embedding;
mod false_citations;
mod feature;
mod file_walk;
mod folders;
mod intake;
mod placement;
mod reading;
mod reranking;
mod search;
mod search_tool;
mod storage;

use parking_lot::Mutex;
use teamhand_protocol::Person;
use teamhand_text::{clip, one_line};

use self::{chunks::Chunk, storage::BinaryIndex};
pub use self::{
    collections::{CollectionConfig, Collections, ReadableCollections, TEAM},
    embedding::Embedder,
    feature::KnowledgeFeature,
    file_walk::{FoundFiles, absolute},
    intake::{Intake, IntakeOutcome},
    placement::PlacementCheck,
    reading::{SourceContent, public_address},
    reranking::Reranker,
    storage::{documents, enable_vectors, has_documents, purge_documents, remove_documents},
};
use crate::{
    domain::{ChunkId, Citation},
    store::Store,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DocumentId(pub i64);

/// Where a document comes from, and where it belongs.
#[derive(Clone, Debug, PartialEq)]
pub struct DocumentInfo {
    /// An absolute path, a URL, or `chat:OWNER/COLLECTION/NAME`. A document replaces one of the
    /// same source.
    pub source: String,
    /// What readers are shown. It tells nothing of the server's folders.
    pub name: String,
    pub collection: String,
    /// Who added it in chat.
    pub added_by: Option<Person>,
    /// It comes from a configured folder, and is removed when its file is.
    pub is_synced: bool,
}

/// A stored document, without its text.
pub struct StoredDocument {
    pub document_info: DocumentInfo,
    pub digest: String,
    pub chunks: i64,
}

pub struct NewDocument {
    pub document_info: DocumentInfo,
    pub digest: String,
    pub text: String,
    pub chunks: Vec<Chunk>,
}

/// A chunk that a search found.
pub struct Passage {
    pub id: ChunkId,
    pub document: DocumentId,
    pub document_info: DocumentInfo,
    pub chunk: Chunk,
    /// Comparable only within one search.
    pub score: f64,
}

/// The knowledge base: its store, collections and retrieval models.
pub struct Knowledge {
    pub store: Store,
    pub collections: Collections,
    pub embedder: Option<Embedder>,
    pub reranker: Option<Reranker>,
    seen: Mutex<folders::SeenFiles>,
    binary_index: tokio::sync::Mutex<BinaryIndex>,
}

impl Knowledge {
    pub fn new(
        store: Store,
        collections: Collections,
        embedder: Option<Embedder>,
        reranker: Option<Reranker>,
    ) -> Self {
        Self {
            store,
            collections,
            embedder,
            reranker,
            seen: Mutex::default(),
            binary_index: Default::default(),
        }
    }
}

impl Passage {
    pub fn citation(&self) -> Citation {
        let Self { id, document_info, chunk, .. } = self;
        Citation {
            id: *id,
            name: document_info.name.clone(),
            heading: clip(&chunk.heading, 200).into(),
            page: chunk.page,
            added_by: document_info.added_by.as_ref().map(|person| one_line(&person.name, 60)),
        }
    }
}
