//! An in-memory index of binary-quantized vectors (one sign bit for each dimension), loaded from
//! the database. Scanning 100,000 takes 1 ms here, against some 40 ms in SQLite or Postgres.

use std::collections::{HashMap, HashSet};

use super::vectors::SpaceId;
use crate::{
    domain::ChunkId,
    features::knowledge::collections::ReadableCollections,
    store::{Sql, Store},
};

const LOAD_BATCH: i64 = 5_000;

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
    bytes
        .chunks(8)
        .map(|word| word.iter().fold(0, |bits, byte| bits << 8 | u64::from(*byte)))
        .collect()
}

impl BinaryIndex {
    pub async fn catch_up(&mut self, store: &Store, space: SpaceId) -> anyhow::Result<()> {
        if self.space != Some(space) {
            *self = Self { space: Some(space), ..Self::default() };
        }
        loop {
            let select = Sql::read(
                "SELECT chunk, collection, signs FROM knowledge_signs
                              WHERE space = $1 AND chunk > $2 ORDER BY chunk LIMIT $3",
            );
            let rows = select
                .int(space.0)
                .int(self.last)
                .int(LOAD_BATCH)
                .lengthy()
                .rows(store.on())
                .await?;
            for row in &rows {
                let entry = (ChunkId(row.int("chunk")?), words(&row.bytes("signs")?));
                self.last = entry.0.0;
                self.by_collection.entry(row.text("collection")?.into()).or_default().push(entry);
            }
            if rows.len() < LOAD_BATCH as usize {
                return Ok(());
            }
        }
    }

    /// Returns the chunks with the smallest Hamming distance, in no order.
    pub fn nearest(
        &self,
        readable: &ReadableCollections,
        signs: &[u8],
        limit: usize,
    ) -> Vec<ChunkId> {
        let wanted = words(signs);
        let differences =
            |signs: &[u64]| signs.iter().zip(&wanted).map(|(a, b)| (a ^ b).count_ones()).sum();
        let open =
            readable.names().iter().filter_map(|name| self.by_collection.get(name)).flatten();
        let mut all: Vec<(u32, _)> =
            open.map(|(chunk, signs)| (differences(signs), *chunk)).collect();
        if all.len() > limit {
            all.select_nth_unstable(limit);
        }
        all.into_iter().take(limit).map(|(_, chunk)| chunk).collect()
    }

    pub fn forget(&mut self, gone: &HashSet<ChunkId>) {
        for chunks in self.by_collection.values_mut().filter(|_| !gone.is_empty()) {
            chunks.retain(|(chunk, _)| !gone.contains(chunk));
        }
    }
}
