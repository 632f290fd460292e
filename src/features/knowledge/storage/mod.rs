//! Reads the team's documents from the database. Reading their text takes [`ReadableCollections`].

mod binary_quantization;
pub mod vectors;
mod writes;

use std::collections::HashMap;

use teamhand_protocol::PersonId;

pub use self::{
    binary_quantization::BinaryIndex,
    vectors::enable_vectors,
    writes::{add_documents, batch_size, purge_documents, remove_documents},
};
use super::{
    DocumentId, DocumentInfo, Passage, StoredDocument, chunks::Chunk,
    collections::ReadableCollections,
};
use crate::{
    domain::ChunkId,
    store::{Corpus, SearchQuery, Sql, SqlRow, Store, index},
};

fn document_info_from(row: &SqlRow) -> anyhow::Result<DocumentInfo> {
    Ok(DocumentInfo {
        source: row.text("source")?.into(),
        name: row.text("name")?.into(),
        collection: row.text("collection")?.into(),
        added_by: row.maybe_text("added_by")?.map(|_| row.json("added_by")).transpose()?,
        is_synced: row.int("is_synced")? == 1,
    })
}

fn stored_document_from(row: &SqlRow) -> anyhow::Result<StoredDocument> {
    Ok(StoredDocument {
        document_info: document_info_from(row)?,
        digest: row.text("digest")?.into(),
        chunks: row.int("chunks")?,
    })
}

/// Lists the documents of every collection, with no check of who may read them.
pub async fn documents(store: &Store) -> anyhow::Result<Vec<StoredDocument>> {
    let select =
        Sql::read("SELECT * FROM knowledge_documents WHERE state = 'live' ORDER BY source");
    select.rows(store.on()).await?.iter().map(stored_document_from).collect()
}

pub async fn documents_added_by(
    store: &Store,
    accounts: &[PersonId],
) -> anyhow::Result<Vec<StoredDocument>> {
    let select = Sql::read(
        "SELECT * FROM knowledge_documents
                      WHERE state = 'live' AND owner AMONG_IDS ORDER BY source",
    );
    select.json(&accounts)?.rows(store.on()).await?.iter().map(stored_document_from).collect()
}

pub async fn has_documents(store: &Store, readable: &ReadableCollections) -> anyhow::Result<bool> {
    let select = Sql::read(
        "SELECT 1 FROM knowledge_documents
                      WHERE state = 'live' AND collection AMONG_IDS LIMIT 1",
    );
    Ok(select.json(readable)?.row(store.on()).await?.is_some())
}

/// Lists the documents that may be read, newest first.
pub async fn document_names(
    store: &Store,
    readable: &ReadableCollections,
) -> anyhow::Result<Vec<(DocumentId, String)>> {
    let select = Sql::read(
        "SELECT id, name FROM knowledge_documents WHERE state = 'live' AND collection AMONG_IDS ORDER BY id DESC",
    );
    let rows = select.json(readable)?.lengthy().rows(store.on()).await?;
    rows.iter().map(|row| Ok((DocumentId(row.int("id")?), row.text("name")?.into()))).collect()
}

/// The size of its text in bytes, and its digest.
pub async fn document_version(
    store: &Store,
    readable: &ReadableCollections,
    id: DocumentId,
) -> anyhow::Result<Option<(usize, String)>> {
    let select = Sql::read(
        "SELECT CAST(octet_length(text) AS BIGINT) AS size, digest
        FROM knowledge_documents JOIN knowledge_texts ON document = id
        WHERE id = $2 AND state = 'live' AND collection AMONG_IDS",
    );
    let row = select.json(readable)?.int(id.0).row(store.on()).await?;
    row.map(|row| Ok((row.int("size")?.try_into()?, row.text("digest")?.into()))).transpose()
}

/// Returns a document's text. None both if it does not exist and if it may not be read.
pub async fn document_text(
    store: &Store,
    readable: &ReadableCollections,
    id: DocumentId,
) -> anyhow::Result<Option<String>> {
    let select = Sql::read(
        "SELECT text FROM knowledge_documents JOIN knowledge_texts ON document = id
                      WHERE id = $2 AND state = 'live' AND collection AMONG_IDS",
    );
    let row = select.json(readable)?.int(id.0).lengthy().row(store.on()).await?;
    row.map(|row| Ok(row.text("text")?.into())).transpose()
}

/// Returns matching chunks with their BM25 scores, best first.
pub async fn chunks_by_keyword(
    store: &Store,
    readable: &ReadableCollections,
    query: SearchQuery,
    limit: usize,
) -> anyhow::Result<Vec<(ChunkId, f64)>> {
    let hits =
        index::search_in(store, Corpus::Knowledge, |sql| sql.collections(readable), query, limit);
    let hits = hits.await?.into_iter();
    hits.map(|hit| Ok((ChunkId(hit.reference.parse()?), hit.score))).collect()
}

/// Loads the chunks in the order given, without those whose document is unfinished or gone.
pub async fn passages(
    store: &Store,
    readable: &ReadableCollections,
    scored: &[(ChunkId, f64)],
) -> anyhow::Result<Vec<Passage>> {
    // CROSS JOIN keeps SQLite from starting at the documents.
    let select = Sql::read(
        "SELECT c.*, source, name, added_by, is_synced
         FROM knowledge_chunks AS c CROSS JOIN knowledge_documents AS d
         WHERE c.id IN (SELECT CAST(value AS BIGINT) FROM json_each_text(CAST($2 AS JSON)))
           AND d.id = c.document AND state = 'live' AND c.collection AMONG_IDS",
    );
    let ids = HashMap::<_, _>::from_iter(scored.iter().map(|(id, _)| (id.0, id.0)));
    let rows = select.json(readable)?.json(&ids)?.rows(store.on()).await?;
    let rows = rows.iter().map(|row| Ok((row.int("id")?, row)));
    let rows = rows.collect::<anyhow::Result<HashMap<_, _>>>()?;
    let found = scored.iter().filter_map(|(id, score)| Some((*id, *score, rows.get(&id.0)?)));
    let passage = |(id, score, row): (ChunkId, f64, &&SqlRow)| {
        let chunk = Chunk {
            heading: row.text("heading")?.into(),
            page: row.maybe_int("page")?.map(u32::try_from).transpose()?,
            first_line: row.int("first_line")?.try_into()?,
            line_count: row.int("line_count")?.try_into()?,
            text: row.text("text")?.into(),
        };
        let document = DocumentId(row.int("document")?);
        Ok(Passage { id, document, document_info: document_info_from(row)?, chunk, score })
    };
    found.map(passage).collect()
}
