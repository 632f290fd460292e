//! An in-memory index of binary-quantized vectors (one sign bit for each dimension), loaded from
//! the database. Scanning 100,000 takes 1 ms here, against some 40 ms in SQLite or Postgres. A
//! search has the database compare only the few hundred that are nearest in it.

use std::collections::{HashMap, HashSet};

use teamhand_llm::Vector;

use super::vectors::{SpaceId, similarities};
use crate::{
    domain::ChunkId,
    features::knowledge::ReadableCollections,
    store::{Sql, Store},
};

const LOAD_BATCH: i64 = 5_000;
const MAX_EXACT_COMPARISONS: usize = 500;

/// The sign bits of one model's vectors. Deleted chunks stay until a search finds them missing.
#[derive(Default)]
pub struct BinaryIndex {
    space: Option<SpaceId>,
    /// The last chunk loaded. Vectors are stored in chunk order, so all that is new comes after it.
    last: i64,
    by_collection: HashMap<String, Vec<(ChunkId, Words)>>,
}

type Words = Box<[u64]>;

fn words(bytes: &[u8]) -> Words {
    let word = |bytes: &[u8]| bytes.iter().fold(0, |bits, byte| bits << 8 | u64::from(*byte));
    bytes.chunks(8).map(word).collect()
}

impl BinaryIndex {
    /// Returns the nearest chunks with their cosine similarity, nearest first.
    pub async fn search(
        &mut self,
        store: &Store,
        readable: &ReadableCollections,
        (space, vector): (SpaceId, &Vector),
        limit: usize,
    ) -> anyhow::Result<Vec<(ChunkId, f64)>> {
        self.catch_up(store, space).await?;
        loop {
            let near = self.nearest(readable, vector, MAX_EXACT_COMPARISONS.max(limit));
            let mut similar = similarities(store, (space, vector), &near).await?;
            let mut gone: HashSet<_> = near.iter().collect();
            similar.iter().for_each(|(chunk, _)| _ = gone.remove(chunk));
            for chunks in self.by_collection.values_mut().filter(|_| !gone.is_empty()) {
                chunks.retain(|(chunk, _)| !gone.contains(chunk));
            }
            if gone.len() * 10 <= near.len() {
                similar.sort_by(|a, b| b.1.total_cmp(&a.1).then(b.0.cmp(&a.0)));
                similar.truncate(limit);
                return Ok(similar);
            }
        }
    }

    async fn catch_up(&mut self, store: &Store, space: SpaceId) -> anyhow::Result<()> {
        if self.space != Some(space) {
            *self = Self { space: Some(space), ..Self::default() };
        }
        loop {
            let select = Sql::read(
                "SELECT chunk, collection, bits FROM knowledge_binary_vectors
                WHERE space = $1 AND chunk > $2 ORDER BY chunk LIMIT $3",
            );
            let select = select.int(space.0).int(self.last).int(LOAD_BATCH);
            let rows = select.lengthy().rows(store.on()).await?;
            for row in &rows {
                let entry = (ChunkId(row.int("chunk")?), words(&row.bytes("bits")?));
                self.last = entry.0.0;
                self.by_collection.entry(row.text("collection")?.into()).or_default().push(entry);
            }
            if rows.len() < LOAD_BATCH as usize {
                return Ok(());
            }
        }
    }

    /// Returns the chunks with the smallest Hamming distance, in no order.
    fn nearest(&self, readable: &ReadableCollections, to: &Vector, limit: usize) -> Vec<ChunkId> {
        let wanted = words(&to.binary_quantized());
        let distance = |bits: &[u64]| -> u32 {
            bits.iter().zip(&wanted).map(|(a, b)| (a ^ b).count_ones()).sum()
        };
        let open = readable.names().iter().filter_map(|name| self.by_collection.get(name));
        let mut all = Vec::from_iter(open.flatten().map(|(id, bits)| (distance(bits), *id)));
        if all.len() > limit {
            all.select_nth_unstable(limit);
        }
        all.into_iter().take(limit).map(|(_, chunk)| chunk).collect()
    }
}
