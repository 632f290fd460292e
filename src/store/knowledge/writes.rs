//! Adds and deletes documents in short transactions, since a turn may be waiting behind each. A
//! search sees the old version of a document until the new one is whole.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};

use crate::{
    knowledge::{Chunk, DocumentId, NewDocument},
    search::{Document, Shelf, postings::SLOTS},
    store::{Pool, Store, Tx, sql::sql},
};

const CHUNKS_AT_ONCE: usize = 256;

impl Store {
    /// How many are best added together. Postgres holds no turn up meanwhile, and leaves a dead copy
    /// of a list of postings behind each time it is appended to, which spreads searches over more pages.
    pub fn chunks_at_once(&self) -> usize {
        match self.pool {
            Pool::Sqlite(_) => CHUNKS_AT_ONCE,
            Pool::Postgres(_) => SLOTS,
        }
    }

    /// Each takes the place of the document that has its source. Then [sweep](Self::sweep_knowledge).
    pub async fn add_documents(&self, documents: &[NewDocument]) -> anyhow::Result<()> {
        let (mut tx, mut ids) = (self.begin().await?, Vec::new());
        for document in documents {
            ids.push(tx.begin_document(document).await?);
        }
        tx.commit().await?;

        let chunks = ids.iter().zip(documents).flat_map(|(id, document)| {
            document.chunks.iter().map(move |chunk| (*id, document, chunk))
        });
        for batch in Vec::from_iter(chunks).chunks(self.chunks_at_once()) {
            self.add_chunks(batch).await?;
        }

        let mut tx = self.take_knowledge_turn().await?;
        for (id, document) in ids.iter().zip(documents) {
            tx.retire_document(&document.filing.source).await?;
            let publish = sql("UPDATE knowledge_documents SET state = 'live', changed_at = NOW_MS
                               WHERE id = $1 AND state = 'adding'");
            let is_published = publish.int(id.0).run(tx.on()).await? == 1;
            ensure!(is_published, "a document was deleted while it was being added");
        }
        tx.commit().await
    }

    /// No search finds them afterwards. Then [sweep](Self::sweep_knowledge).
    pub async fn remove_documents(&self, sources: &[&str]) -> anyhow::Result<()> {
        let mut tx = self.take_knowledge_turn().await?;
        for source in sources {
            tx.retire_document(source).await?;
        }
        tx.commit().await
    }

    /// Deletes what was replaced or removed, and what a process that died had begun to add.
    pub async fn sweep_knowledge(&self) -> anyhow::Result<()> {
        loop {
            let select = sql("SELECT id FROM knowledge_documents WHERE state <> 'live'
                              AND (state = 'gone' OR changed_at < NOW_MS - 3600000) ORDER BY id LIMIT $1");
            let rows = select.int(CHUNKS_AT_ONCE as i64).rows(self.on()).await?;
            if rows.is_empty() {
                return Ok(());
            }
            let ids = rows.iter().map(|row| row.int("id")).collect::<Result<Vec<_>, _>>()?;
            let mut tx = self.take_knowledge_turn().await?;
            tx.delete_part_of(&ids).await?;
            tx.commit().await?;
        }
    }

    /// Writers take turns, so chunks become visible in the order of their ids.
    pub(super) async fn take_knowledge_turn(&self) -> anyhow::Result<Tx<'_>> {
        let mut tx = self.begin().await?;
        sql("SELECT name FROM locks WHERE name = 'knowledge' FOR UPDATE").rows(tx.on()).await?;
        Ok(tx)
    }

    async fn add_chunks(&self, batch: &[(DocumentId, &NewDocument, &Chunk)]) -> anyhow::Result<()> {
        let texts = Vec::from_iter(batch.iter().map(|(_, of, chunk)| chunk.keywords(&of.filing)));
        let analyse =
            move || Vec::from_iter(texts.iter().map(|it| Document::new(String::new(), it)));
        let analysed = tokio::task::spawn_blocking(analyse).await?;

        let mut tx = self.take_knowledge_turn().await?;
        let mut by_collection = BTreeMap::<&str, Vec<Document>>::new();
        for ((id, of, chunk), terms) in batch.iter().zip(analysed) {
            let insert = sql(
                "INSERT INTO knowledge_chunks (document, collection, heading, page, first_line, line_count, text)
                 VALUES ($1, $2, $3, $4, $5, $6, $7) RETURNING id",
            )
            .int(id.0)
            .text(&of.filing.collection)
            .text(&chunk.heading)
            .int(chunk.page.map(i64::from))
            .int(i64::try_from(chunk.first_line)?)
            .int(i64::try_from(chunk.line_count)?)
            .text(&chunk.text);
            let row = insert.row(tx.on()).await?.context("a chunk was not stored")?;
            let document = Document { reference: row.int("id")?.to_string(), ..terms };
            by_collection.entry(&of.filing.collection).or_default().push(document);
        }
        for (collection, documents) in by_collection {
            tx.index_collection(collection, &documents).await?;
        }
        tx.commit().await
    }
}

impl Tx<'_> {
    async fn begin_document(&mut self, document: &NewDocument) -> anyhow::Result<DocumentId> {
        let NewDocument { filing, digest, text, chunks } = document;
        let insert =
            sql("INSERT INTO knowledge_documents (source, name, collection, owner, added_by,
                            is_synced, digest, chunks, state, changed_at)
                          VALUES ($1, $2, $3, $4, $5, $6, $7, $8, 'adding', NOW_MS) RETURNING id")
            .text(&filing.source)
            .text(&filing.name)
            .text(&filing.collection)
            .maybe_text(filing.added_by.as_ref().map(|person| &person.id))
            .maybe_text(filing.added_by.as_ref().map(serde_json::to_string).transpose()?)
            .int(i64::from(filing.is_synced))
            .text(digest)
            .int(i64::try_from(chunks.len())?);
        let id = insert.row(self.on()).await?.context("a document was not stored")?.int("id")?;
        let insert = sql("INSERT INTO knowledge_texts (document, text) VALUES ($1, $2)");
        insert.int(id).text(text).run(self.on()).await?;
        Ok(DocumentId(id))
    }

    async fn retire_document(&mut self, source: &str) -> anyhow::Result<()> {
        let retire = sql(
            "UPDATE knowledge_documents SET state = 'gone' WHERE source = $1 AND state = 'live'",
        );
        retire.text(source).run(self.on()).await?;
        Ok(())
    }

    /// A batch of their chunks, and with the last of those the documents themselves.
    async fn delete_part_of(&mut self, ids: &[i64]) -> anyhow::Result<()> {
        let retire = sql("UPDATE knowledge_documents SET state = 'gone'
             WHERE id IN (SELECT CAST(value AS BIGINT) FROM ID_LIST) AND state <> 'live' RETURNING id");
        let rows = retire.json(&ids)?.rows(self.on()).await?;
        let ids = rows.iter().map(|row| row.int("id")).collect::<Result<Vec<_>, _>>()?;
        let delete =
            sql("DELETE FROM knowledge_chunks WHERE id IN (SELECT id FROM knowledge_chunks
                            WHERE document IN (SELECT CAST(value AS BIGINT) FROM ID_LIST) LIMIT $2)
                          RETURNING CAST(id AS TEXT) AS reference");
        let rows = delete.json(&ids)?.int(CHUNKS_AT_ONCE as i64).rows(self.on()).await?;
        let references = rows.iter().map(|row| row.text("reference"));
        let references = references.collect::<anyhow::Result<Vec<_>>>()?;
        self.unindex_all(Shelf::Knowledge, &references).await?;
        let rest = [
            "DELETE FROM knowledge_texts WHERE document IN (SELECT CAST(value AS BIGINT) FROM ID_LIST)",
            "DELETE FROM knowledge_documents WHERE id IN (SELECT CAST(value AS BIGINT) FROM ID_LIST)",
        ];
        for statement in rest.into_iter().filter(|_| rows.len() < CHUNKS_AT_ONCE) {
            sql(statement).json(&ids)?.run(self.on()).await?;
        }
        Ok(())
    }
}
