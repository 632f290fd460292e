//! The keyword index. There is no search without an [`Audience`], or the collections that are open to one.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::Context;
use teamhand_protocol::{PersonId, RoomId};

use super::{
    Store, Tx,
    sql::{Row, Sql, sql},
};
use crate::{
    gateway::Audience,
    search::{
        Document, Hit, Query, Shelf,
        bm25::{self, Segment},
        postings::{self, SLOTS},
    },
};

impl Store {
    /// The best matches among what the audience may read, best first.
    pub async fn search(
        &self,
        shelf: Shelf,
        audience: &Audience,
        query: &str,
        most: usize,
    ) -> anyhow::Result<Vec<Hit>> {
        self.search_in(shelf, |sql| sql.audience(audience), Query::new(query), most).await
    }

    /// `scope` binds the word `IN_AUDIENCE`.
    pub(super) async fn search_in(
        &self,
        shelf: Shelf,
        scope: impl FnOnce(Sql) -> anyhow::Result<Sql>,
        query: Query,
        most: usize,
    ) -> anyhow::Result<Vec<Hit>> {
        // A subquery for each term leaves a planner no choice but the key, whatever its statistics.
        let select = sql("SELECT id, documents, length, (
                SELECT string_agg(key || ' ' || (SELECT list FROM search_postings
                    WHERE segment = search_segments.id AND term = key), ' ')
                FROM json_each_text(CAST($5 AS JSON))) AS lists
            FROM search_segments WHERE IN_AUDIENCE AND shelf = $4");
        let select = scope(select)?.text(shelf.as_str()).json(query.terms())?;
        let rows = select.lengthy().rows(self.on()).await?;
        if rows.iter().all(|row| matches!(row.maybe_text("lists"), Ok(None))) {
            return Ok(Vec::new());
        }
        let scoring = move || {
            let segments = rows.iter().map(segment).collect::<anyhow::Result<Vec<_>>>();
            segments.map(|segments| bm25::best(&query, &segments, most))
        };
        let best = tokio::task::spawn_blocking(scoring).await??;

        let ids: Vec<_> = best.iter().map(|found| document_id(found.segment, found.slot)).collect();
        let select = sql("SELECT CAST(value AS BIGINT) AS id, (SELECT reference
                FROM search_documents WHERE id = CAST(value AS BIGINT)) AS reference
            FROM ID_LIST");
        let mut references = BTreeMap::new();
        for row in select.json(&ids)?.rows(self.on()).await? {
            // It is missing if the document was taken out meanwhile.
            if let Some(reference) = row.maybe_text("reference")? {
                references.insert(row.int("id")?, reference.to_owned());
            }
        }
        let hits = best.iter().zip(&ids).filter_map(|(found, id)| {
            let reference = references.remove(id)?;
            Some(Hit { reference, score: found.score, coverage: found.coverage })
        });
        Ok(hits.collect())
    }
}

impl Tx<'_> {
    /// Replaces the shelf's document of that reference, if there is one.
    pub async fn index(
        &mut self,
        shelf: Shelf,
        owner: &PersonId,
        room: &RoomId,
        reference: &str,
        text: &str,
    ) -> anyhow::Result<()> {
        self.take_turn(shelf, owner.to_string()).await?;
        self.unindex(shelf, reference).await?;
        self.index_new(shelf, owner, room, &[Document::new(reference.into(), text)]).await
    }

    pub async fn unindex(&mut self, shelf: Shelf, reference: &str) -> anyhow::Result<()> {
        self.unindex_all(shelf, &[reference]).await
    }

    /// Takes everything of theirs off every shelf.
    pub async fn unindex_owner(&mut self, owner: &PersonId) -> anyhow::Result<()> {
        let select = sql("SELECT id FROM search_segments WHERE owner = $1 ORDER BY id FOR UPDATE");
        for row in select.text(owner).rows(self.on()).await? {
            self.drop_segment(row.int("id")?).await?;
        }
        Ok(())
    }

    /// For references that the shelf does not have yet.
    pub(super) async fn index_new(
        &mut self,
        shelf: Shelf,
        owner: &PersonId,
        room: &RoomId,
        documents: &[Document],
    ) -> anyhow::Result<()> {
        self.shelve(shelf, &owner.to_string(), room, documents).await
    }

    pub(super) async fn index_collection(
        &mut self,
        collection: &str,
        documents: &[Document],
    ) -> anyhow::Result<()> {
        self.shelve(Shelf::Knowledge, collection, &RoomId::new("*"), documents).await
    }

    async fn shelve(
        &mut self,
        shelf: Shelf,
        owner: &str,
        room: &RoomId,
        mut documents: &[Document],
    ) -> anyhow::Result<()> {
        self.take_turn(shelf, owner.to_string()).await?;
        while !documents.is_empty() {
            let (segment, used) = self.open_segment(shelf, owner, room).await?;
            let (fitting, rest) = documents.split_at(documents.len().min(SLOTS - used));
            self.fill(shelf, segment, used, fitting).await?;
            documents = rest;
        }
        Ok(())
    }

    pub(super) async fn unindex_all(
        &mut self,
        shelf: Shelf,
        references: &[&str],
    ) -> anyhow::Result<()> {
        let select = sql("SELECT DISTINCT
                (SELECT owner FROM search_segments WHERE id = search_documents.id / $3) AS owner
            FROM search_documents WHERE reference AMONG_IDS AND shelf = $2 ORDER BY owner");
        let select = select.json(&references)?.text(shelf.as_str()).int(SLOTS as i64);
        let owners = select.rows(self.on()).await?;
        if owners.is_empty() {
            return Ok(());
        }
        for row in &owners {
            self.take_turn(shelf, row.text("owner")?.into()).await?;
        }
        let delete = sql("DELETE FROM search_documents WHERE reference AMONG_IDS AND shelf = $2
            RETURNING id, length, terms");
        let mut by_segment: BTreeMap<i64, Vec<Row>> = BTreeMap::new();
        for row in delete.json(&references)?.text(shelf.as_str()).rows(self.on()).await? {
            by_segment.entry(row.int("id")? / SLOTS as i64).or_default().push(row);
        }
        for (segment, documents) in by_segment {
            self.thin_out(segment, &documents).await?;
        }
        Ok(())
    }

    /// Writers of one person's shelf queue at its oldest segment, so they cannot deadlock over the others.
    async fn take_turn(&mut self, shelf: Shelf, owner: String) -> anyhow::Result<()> {
        let lock = sql("SELECT id FROM search_segments WHERE owner = $1 AND shelf = $2
            ORDER BY id LIMIT 1 FOR UPDATE");
        lock.text(owner).text(shelf.as_str()).rows(self.on()).await?;
        Ok(())
    }

    /// A segment with a free slot, and how many of its slots are used.
    async fn open_segment(
        &mut self,
        shelf: Shelf,
        owner: &str,
        room: &RoomId,
    ) -> anyhow::Result<(i64, usize)> {
        let scoped = |text| sql(text).text(owner).text(shelf.as_str()).text(room);
        let select = scoped(
            "SELECT id, used FROM search_segments
            WHERE owner = $1 AND shelf = $2 AND room = $3 AND used < $4 ORDER BY id LIMIT 1 FOR UPDATE",
        );
        let insert = scoped(
            "INSERT INTO search_segments (owner, shelf, room) VALUES ($1, $2, $3) RETURNING id, used",
        );
        let row = match select.int(SLOTS as i64).row(self.on()).await? {
            Some(row) => row,
            None => insert.row(self.on()).await?.context("no segment was made")?,
        };
        Ok((row.int("id")?, row.int("used")?.try_into()?))
    }

    async fn fill(
        &mut self,
        shelf: Shelf,
        segment: i64,
        first_slot: usize,
        documents: &[Document],
    ) -> anyhow::Result<()> {
        let (mut lists, mut total) = (BTreeMap::<&str, String>::new(), 0);
        for (slot, document) in (first_slot..).zip(documents) {
            let length = document.length();
            total += i64::from(length);
            for (term, count) in &document.counts {
                postings::push(lists.entry(term).or_default(), slot, *count, length);
            }
            sql("INSERT INTO search_documents (id, reference, shelf, length, terms)
                VALUES ($1, $2, $3, $4, $5)")
            .int(document_id(segment, slot))
            .text(&document.reference)
            .text(shelf.as_str())
            .int(i64::from(length))
            .text(Vec::from_iter(document.counts.keys().map(String::as_str)).join(" "))
            .run(self.on())
            .await?;
        }
        let update = sql("UPDATE search_segments
            SET used = used + $2, documents = documents + $2, length = length + $3 WHERE id = $1");
        update.int(segment).int(i64::try_from(documents.len())?).int(total).run(self.on()).await?;
        self.append_postings(segment, &lists).await
    }

    async fn append_postings(
        &mut self,
        segment: i64,
        lists: &BTreeMap<&str, String>,
    ) -> anyhow::Result<()> {
        // Without a WHERE, SQLite would read the ON as that of a join.
        let upsert = sql(
            "INSERT INTO search_postings (segment, term, list)
            SELECT $1, key, value FROM json_each_text(CAST($2 AS JSON)) WHERE value <> ''
            ON CONFLICT (segment, term) DO UPDATE SET list = search_postings.list || excluded.list",
        );
        upsert.int(segment).json(lists)?.run(self.on()).await?;
        Ok(())
    }

    /// Takes documents whose rows are gone out of their segment's counts and postings.
    async fn thin_out(&mut self, segment: i64, documents: &[Row]) -> anyhow::Result<()> {
        let (mut slots, mut terms, mut length) = (HashSet::new(), BTreeSet::new(), 0);
        for document in documents {
            slots.insert(usize::try_from(document.int("id")? % SLOTS as i64)?);
            terms.extend(document.text("terms")?.split(' '));
            length += document.int("length")?;
        }
        let update =
            sql("UPDATE search_segments SET documents = documents - $2, length = length - $3
            WHERE id = $1 RETURNING documents");
        let update = update.int(segment).int(i64::try_from(documents.len())?).int(length);
        let left = update.row(self.on()).await?.map(|row| row.int("documents")).transpose()?;
        if left.unwrap_or_default() == 0 {
            return self.drop_segment(segment).await;
        }
        let delete = sql("DELETE FROM search_postings WHERE term AMONG_IDS AND segment = $2
            RETURNING term, list");
        let rows = delete.json(&terms)?.int(segment).rows(self.on()).await?;
        let mut lists = BTreeMap::new();
        for row in &rows {
            lists.insert(row.text("term")?, postings::without(row.text("list")?, &slots));
        }
        self.append_postings(segment, &lists).await
    }

    async fn drop_segment(&mut self, segment: i64) -> anyhow::Result<()> {
        let documents = sql("DELETE FROM search_documents WHERE id >= $1 AND id < $2");
        let (first, end) = (document_id(segment, 0), document_id(segment, SLOTS));
        documents.int(first).int(end).run(self.on()).await?;
        sql("DELETE FROM search_postings WHERE segment = $1").int(segment).run(self.on()).await?;
        sql("DELETE FROM search_segments WHERE id = $1").int(segment).run(self.on()).await?;
        Ok(())
    }
}

fn document_id(segment: i64, slot: usize) -> i64 {
    segment * SLOTS as i64 + slot as i64
}

fn segment(row: &Row) -> anyhow::Result<Segment<'_>> {
    let mut words = row.maybe_text("lists")?.unwrap_or_default().split(' ');
    Ok(Segment {
        id: row.int("id")?,
        documents: row.int("documents")?,
        length: row.int("length")?,
        lists: std::iter::from_fn(|| words.next().zip(words.next())).collect(),
    })
}
