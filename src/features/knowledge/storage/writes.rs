//! Adds and deletes documents and their search index entries, in short transactions since a chat
//! turn may be waiting. A search sees the old version of a document until the new one is whole.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};

use crate::{
    features::knowledge::{DocumentId, DocumentInfo, NewDocument, chunks::Chunk},
    store::{Corpus, Dialect, IndexedText, SEGMENT_SLOTS, Sql, Store, Tx, index},
};

const BATCH_CHUNKS: usize = 256;

/// How many chunks are best added together. Postgres takes more: it blocks no turn meanwhile, and
/// each append to a postings list leaves a dead copy, which spreads searches over more pages.
pub fn batch_size(store: &Store) -> usize {
    match store.dialect() {
        Dialect::Sqlite => BATCH_CHUNKS,
        Dialect::Postgres => SEGMENT_SLOTS,
    }
}

/// Adds documents, each replacing the one with its source. Call [`purge_documents`] afterwards.
pub async fn add_documents(store: &Store, documents: &[NewDocument]) -> anyhow::Result<()> {
    let (mut tx, mut ids) = (store.begin().await?, Vec::new());
    for document in documents {
        ids.push(begin_document(&mut tx, document).await?);
    }
    tx.commit().await?;

    let chunks = ids.iter().zip(documents).flat_map(|(id, document)| {
        document.chunks.iter().map(move |chunk| (*id, &document.document_info, chunk))
    });
    for batch in Vec::from_iter(chunks).chunks(batch_size(store)) {
        add_chunks(store, batch).await?;
    }

    let mut tx = begin_locked(store).await?;
    for (id, document) in ids.iter().zip(documents) {
        retire_document(&mut tx, &document.document_info.source).await?;
        let publish = Sql::write(
            "UPDATE knowledge_documents SET state = 'live', changed_at = NOW_MS
                           WHERE id = $1 AND state = 'adding'",
        );
        let is_published = publish.int(id.0).run(tx.on()).await? == 1;
        ensure!(is_published, "a document was deleted while it was being added");
    }
    tx.commit().await
}

/// Hides documents from every search. Call [`purge_documents`] afterwards.
pub async fn remove_documents(store: &Store, sources: &[&str]) -> anyhow::Result<()> {
    let mut tx = begin_locked(store).await?;
    for source in sources {
        retire_document(&mut tx, source).await?;
    }
    tx.commit().await
}

/// Deletes what was replaced or removed, and what a process that died had begun to add.
pub async fn purge_documents(store: &Store) -> anyhow::Result<()> {
    loop {
        let select = Sql::read("SELECT id FROM knowledge_documents WHERE state <> 'live'
                          AND (state = 'gone' OR changed_at < NOW_MS - 3600000) ORDER BY id LIMIT $1");
        let rows = select.int(BATCH_CHUNKS as i64).rows(store.on()).await?;
        if rows.is_empty() {
            return Ok(());
        }
        let ids = rows.iter().map(|row| row.int("id")).collect::<Result<Vec<_>, _>>()?;
        let mut tx = begin_locked(store).await?;
        delete_part_of(&mut tx, &ids).await?;
        tx.commit().await?;
    }
}

/// Begins a transaction that holds the writers' lock, so chunks become visible in order of id.
pub async fn begin_locked(store: &Store) -> anyhow::Result<Tx<'_>> {
    let mut tx = store.begin().await?;
    Sql::read("SELECT name FROM locks WHERE name = 'knowledge' FOR UPDATE").rows(tx.on()).await?;
    Ok(tx)
}

async fn add_chunks(
    store: &Store,
    batch: &[(DocumentId, &DocumentInfo, &Chunk)],
) -> anyhow::Result<()> {
    let texts = Vec::from_iter(batch.iter().map(|(_, of, chunk)| chunk.keywords(of)));
    let analyse =
        move || Vec::from_iter(texts.iter().map(|it| IndexedText::new(String::new(), it)));
    let analysed = tokio::task::spawn_blocking(analyse).await?;

    let mut tx = begin_locked(store).await?;
    let mut by_collection = BTreeMap::<&str, Vec<IndexedText>>::new();
    for ((id, of, chunk), terms) in batch.iter().zip(analysed) {
        let insert = Sql::write(
            "INSERT INTO knowledge_chunks (document, collection, heading, page, first_line, line_count, text)
             VALUES ($1, $2, $3, $4, $5, $6, $7) RETURNING id",
        )
        .int(id.0)
        .text(&of.collection)
        .text(&chunk.heading)
        .int(chunk.page.map(i64::from))
        .int(i64::try_from(chunk.first_line)?)
        .int(i64::try_from(chunk.line_count)?)
        .text(&chunk.text);
        let row = insert.row(tx.on()).await?.context("a chunk was not stored")?;
        let document = IndexedText { reference: row.int("id")?.to_string(), ..terms };
        by_collection.entry(&of.collection).or_default().push(document);
    }
    for (collection, documents) in by_collection {
        index::index_new(&mut tx, Corpus::Knowledge, collection, "*", &documents).await?;
    }
    tx.commit().await
}

/// Stores a document without its chunks, hidden from searches.
async fn begin_document(tx: &mut Tx<'_>, document: &NewDocument) -> anyhow::Result<DocumentId> {
    let NewDocument { document_info, digest, text, chunks } = document;
    let insert = Sql::write(
        "INSERT INTO knowledge_documents (source, name, collection, owner, added_by,
                        is_synced, digest, chunks, state, changed_at)
                      VALUES ($1, $2, $3, $4, $5, $6, $7, $8, 'adding', NOW_MS) RETURNING id",
    )
    .text(&document_info.source)
    .text(&document_info.name)
    .text(&document_info.collection)
    .maybe_text(document_info.added_by.as_ref().map(|person| &person.id))
    .maybe_text(document_info.added_by.as_ref().map(serde_json::to_string).transpose()?)
    .int(i64::from(document_info.is_synced))
    .text(digest)
    .int(i64::try_from(chunks.len())?);
    let id = insert.row(tx.on()).await?.context("a document was not stored")?.int("id")?;
    let insert = Sql::write("INSERT INTO knowledge_texts (document, text) VALUES ($1, $2)");
    insert.int(id).text(text).run(tx.on()).await?;
    Ok(DocumentId(id))
}

async fn retire_document(tx: &mut Tx<'_>, source: &str) -> anyhow::Result<()> {
    let retire = Sql::write(
        "UPDATE knowledge_documents SET state = 'gone' WHERE source = $1 AND state = 'live'",
    );
    retire.text(source).run(tx.on()).await.map(drop)
}

/// Deletes a batch of the documents' chunks, and with the last batch the documents themselves.
async fn delete_part_of(tx: &mut Tx<'_>, ids: &[i64]) -> anyhow::Result<()> {
    let retire = Sql::write(
        "UPDATE knowledge_documents SET state = 'gone'
         WHERE id IN (SELECT CAST(value AS BIGINT) FROM ID_LIST) AND state <> 'live' RETURNING id",
    );
    let rows = retire.json(&ids)?.rows(tx.on()).await?;
    let ids = rows.iter().map(|row| row.int("id")).collect::<Result<Vec<_>, _>>()?;
    let delete = Sql::write(
        "DELETE FROM knowledge_chunks WHERE id IN (SELECT id FROM knowledge_chunks
                        WHERE document IN (SELECT CAST(value AS BIGINT) FROM ID_LIST) LIMIT $2)
                      RETURNING CAST(id AS TEXT) AS reference",
    );
    let rows = delete.json(&ids)?.int(BATCH_CHUNKS as i64).rows(tx.on()).await?;
    let references = rows.iter().map(|row| row.text("reference"));
    let references = references.collect::<anyhow::Result<Vec<_>>>()?;
    index::unindex(tx, Corpus::Knowledge, &references).await?;
    let rest = [
        "DELETE FROM knowledge_texts WHERE document IN (SELECT CAST(value AS BIGINT) FROM ID_LIST)",
        "DELETE FROM knowledge_documents WHERE id IN (SELECT CAST(value AS BIGINT) FROM ID_LIST)",
    ];
    for statement in rest.into_iter().filter(|_| rows.len() < BATCH_CHUNKS) {
        Sql::write(statement).json(&ids)?.run(tx.on()).await?;
    }
    Ok(())
}
