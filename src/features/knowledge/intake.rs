//! Ingests documents: skips what has not changed, and chunks and stores the rest in batches. It
//! deletes the versions that they replace, and may delete that of a document that fails to load.

use std::collections::HashMap;

use teamhand_documents::ReadError;
use tokio::task::spawn_blocking;

use super::{
    DocumentInfo, Knowledge, NewDocument, StoredDocument, chunks,
    reading::{self, SourceContent},
    storage,
};
use crate::engine::workspace::Unreadable;

#[derive(Debug)]
pub enum IntakeOutcome {
    Stored { is_new: bool, unread_pages: Vec<u32> },
    Unchanged,
    Failed(String),
}

/// A batch of documents being ingested. Nothing is sure to be stored before [`Self::finish`].
pub struct Intake<'k> {
    pub(super) knowledge: &'k Knowledge,
    /// The documents that are already stored, by source.
    pub(super) existing: HashMap<String, StoredDocument>,
    waiting: Vec<NewDocument>,
}

impl<'k> Intake<'k> {
    /// `existing` has to hold every stored document that a new one may replace.
    pub fn new(knowledge: &'k Knowledge, existing: Vec<StoredDocument>) -> Self {
        let existing =
            existing.into_iter().map(|it| (it.document_info.source.clone(), it)).collect();
        Self { knowledge, existing, waiting: Vec::new() }
    }

    pub fn collection_of(&self, source: &str) -> Option<&str> {
        self.existing.get(source).map(|existing| existing.document_info.collection.as_str())
    }

    /// Whether the document is stored already, with this content and in this collection.
    pub(super) fn has(&self, document_info: &DocumentInfo, digest: &str) -> bool {
        self.existing.get(&document_info.source).is_some_and(|existing| {
            existing.digest == digest
                && existing.document_info.collection == document_info.collection
                && existing.document_info.is_synced == document_info.is_synced
        })
    }

    /// Reads, chunks and queues one document. It fails only if the store does.
    pub async fn take(
        &mut self,
        document_info: DocumentInfo,
        content: Result<SourceContent, String>,
    ) -> anyhow::Result<IntakeOutcome> {
        let content = match content {
            Ok(content) if self.has(&document_info, &content.digest) => {
                return Ok(IntakeOutcome::Unchanged);
            }
            Ok(content) => content,
            Err(why) => return self.fail(&document_info, why, false).await,
        };
        let digest = content.digest.clone();
        let (text, unread_pages) = match content.read().await {
            Ok(read) => read,
            Err(why) => {
                let is_emptied = why == Unreadable::Document(ReadError::NoText);
                return self.fail(&document_info, reading::explain(why), is_emptied).await;
            }
        };
        let name = document_info.name.clone();
        let split = spawn_blocking(move || (chunks::split(&name, &text), text)).await;
        let Some((chunks, text)) = split.ok().filter(|(chunks, _)| !chunks.is_empty()) else {
            let why = "No text could be taken from it.".into();
            return self.fail(&document_info, why, false).await;
        };
        let is_new = !self.existing.contains_key(&document_info.source);
        self.waiting.push(NewDocument { document_info, digest, text, chunks });
        // The index is cheaper to extend by many chunks at once.
        let waiting: usize = self.waiting.iter().map(|it| it.chunks.len()).sum();
        if waiting >= storage::batch_size(&self.knowledge.store) {
            self.store_waiting().await?;
        }
        Ok(IntakeOutcome::Stored { is_new, unread_pages })
    }

    /// Handles a document that cannot be read. That may be temporary, so its last version stays,
    /// unless it is now empty or was to leave its collection.
    async fn fail(
        &self,
        document_info: &DocumentInfo,
        why: String,
        is_emptied: bool,
    ) -> anyhow::Result<IntakeOutcome> {
        let earlier = match self.collection_of(&document_info.source) {
            None => "",
            Some(collection) if collection == document_info.collection && !is_emptied => {
                " Its earlier version stays."
            }
            Some(_) => {
                storage::remove_documents(&self.knowledge.store, &[&document_info.source]).await?;
                " Its earlier version was removed."
            }
        };
        Ok(IntakeOutcome::Failed(why + earlier))
    }

    pub async fn finish(mut self) -> anyhow::Result<()> {
        self.store_waiting().await?;
        storage::purge_documents(&self.knowledge.store).await
    }

    async fn store_waiting(&mut self) -> anyhow::Result<()> {
        match std::mem::take(&mut self.waiting) {
            none if none.is_empty() => Ok(()),
            documents => storage::add_documents(&self.knowledge.store, &documents).await,
        }
    }
}
