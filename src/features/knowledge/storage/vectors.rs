//! Stores, compares and deletes the chunks' embedding vectors, through sqlite-vec or pgvector. It
//! also enables pgvector, and lets processes claim batches of chunks to embed.

use anyhow::{Context, anyhow};
use teamhand_llm::Vector;

use super::writes;
use crate::{
    domain::ChunkId,
    features::knowledge::chunks::Chunk,
    store::{Dialect, Sql, Store},
};

/// How long a process's claim on a batch lasts.
const CLAIM_MS: i64 = 30_000;

/// Identifies a space: the vectors of one embedding model. Two spaces are never compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SpaceId(pub(super) i64);

/// The result of trying to claim chunks that have no vector yet.
pub enum Unembedded {
    None,
    /// Another process is at work on them.
    Taken,
    /// The space was deleted.
    Unknown,
    /// The next chunks after the one given, in order.
    Batch(ChunkId, Vec<(ChunkId, String)>),
}

/// Enables pgvector on Postgres. The error says what the operator has to do.
pub async fn enable_vectors(store: &Store) -> anyhow::Result<()> {
    let Dialect::Postgres = store.dialect() else { return Ok(()) };
    let enabling = async {
        let mut tx = writes::begin_locked(store).await?;
        Sql::write("CREATE EXTENSION IF NOT EXISTS vector").run(tx.on()).await?;
        tx.commit().await
    };
    enabling.await.map_err(|error| {
        anyhow!(
            "Postgres cannot compare vectors ({}). Install pgvector, and have a \
             superuser run CREATE EXTENSION vector in this database",
            error.root_cause()
        )
    })
}

/// Finds the model's space by `probe`, its vector for a fixed sentence, and says if it is complete.
pub async fn space_of(
    store: &Store,
    model: &str,
    probe: &Vector,
) -> anyhow::Result<Option<(SpaceId, bool)>> {
    let select =
        Sql::read("SELECT id, probe, is_ready FROM knowledge_spaces WHERE model = $1 ORDER BY id");
    for row in select.text(model).rows(store.on()).await? {
        if probe.is_close_to(&row.json("probe")?) {
            return Ok(Some((SpaceId(row.int("id")?), row.int("is_ready")? == 1)));
        }
    }
    Ok(None)
}

pub async fn open_space(store: &Store, model: &str, probe: &Vector) -> anyhow::Result<SpaceId> {
    if space_of(store, model, probe).await?.is_none() {
        let insert = Sql::write(
            "INSERT INTO knowledge_spaces (model, probe, used_at) VALUES ($1, $2, NOW_MS)",
        );
        insert.text(model).json(probe)?.run(store.on()).await?;
    }
    // If two processes inserted a space at once, both use the one with the lower id.
    Ok(space_of(store, model, probe).await?.context("the model's vectors were not stored")?.0)
}

pub async fn count_unembedded(store: &Store, space: Option<SpaceId>) -> anyhow::Result<u64> {
    let count = Sql::read(
        "SELECT COUNT(*) AS count FROM knowledge_chunks
         WHERE id > COALESCE((SELECT embedded_to FROM knowledge_spaces WHERE id = $1), 0)",
    );
    let row = count.int(space.map(|space| space.0)).row(store.on()).await?;
    Ok(row.map_or(Ok(0), |row| row.int("count"))?.try_into()?)
}

pub async fn claim_unembedded(
    store: &Store,
    space: SpaceId,
    limit: usize,
) -> anyhow::Result<Unembedded> {
    let select = Sql::read("SELECT embedded_to, is_ready FROM knowledge_spaces WHERE id = $1");
    let Some(state) = select.int(space.0).row(store.on()).await? else {
        return Ok(Unembedded::Unknown);
    };
    let after = state.int("embedded_to")?;
    let select = Sql::read(
        "SELECT id, heading, text FROM knowledge_chunks WHERE id > $1 ORDER BY id LIMIT $2",
    );
    let rows = select.int(after).int(i64::try_from(limit)?).rows(store.on()).await?;
    if rows.is_empty() {
        if state.int("is_ready")? == 0 {
            let ready = Sql::write("UPDATE knowledge_spaces SET is_ready = 1 WHERE id = $1");
            ready.int(space.0).run(store.on()).await?;
        }
        return Ok(Unembedded::None);
    }
    let claim = Sql::write(
        "UPDATE knowledge_spaces SET busy_until = TIMER_MS + $3, used_at = NOW_MS
                     WHERE id = $1 AND embedded_to = $2 AND busy_until < TIMER_MS",
    );
    if claim.int(space.0).int(after).int(CLAIM_MS).run(store.on()).await? == 0 {
        return Ok(Unembedded::Taken);
    }
    let texts = rows.iter().map(|row| {
        let text = Chunk::embedding_text(row.text("heading")?, row.text("text")?);
        Ok((ChunkId(row.int("id")?), text))
    });
    Ok(Unembedded::Batch(ChunkId(after), texts.collect::<anyhow::Result<_>>()?))
}

/// Stores the vectors and ends the claim on the chunks that follow `after`. Chunks that are not
/// given are left for a retry.
pub async fn store_vectors(
    store: &Store,
    space: SpaceId,
    after: ChunkId,
    vectors: &[(ChunkId, Option<Vector>)],
) -> anyhow::Result<()> {
    let mut tx = writes::begin_locked(store).await?;
    let advance = Sql::write(
        "UPDATE knowledge_spaces SET embedded_to = $3, busy_until = 0
                       WHERE id = $1 AND embedded_to = $2",
    );
    let last = vectors.last().map_or(after, |(chunk, _)| *chunk);
    if advance.int(space.0).int(after.0).int(last.0).run(tx.on()).await? == 0 {
        return Ok(());
    }
    let insert = match store.dialect() {
        Dialect::Sqlite => {
            "INSERT INTO knowledge_vectors (chunk, space, numbers)
             SELECT id, $2, vec_f32($3) FROM knowledge_chunks WHERE id = $1"
        }
        Dialect::Postgres => {
            "INSERT INTO knowledge_vectors (chunk, space, numbers)
             SELECT id, $2, CAST(CAST($3 AS vector) AS REAL[]) FROM knowledge_chunks WHERE id = $1"
        }
    };
    for (chunk, vector) in vectors {
        let Some(vector) = vector else { continue };
        Sql::write(insert).int(chunk.0).int(space.0).json(vector)?.run(tx.on()).await?;
        let bits = Sql::write(
            "INSERT INTO knowledge_binary_vectors (chunk, space, collection, bits)
                         SELECT id, $2, collection, $3 FROM knowledge_chunks WHERE id = $1",
        );
        bits.int(chunk.0).int(space.0).bytes(vector.binary_quantized()).run(tx.on()).await?;
    }
    tx.commit().await
}

/// Has the database compare the vector with those of the chunks, and returns each one's cosine
/// similarity. Deleted chunks are missing from the result.
pub(super) async fn similarities(
    store: &Store,
    (space, vector): (SpaceId, &Vector),
    chunks: &[ChunkId],
) -> anyhow::Result<Vec<(ChunkId, f64)>> {
    let select = Sql::read(match store.dialect() {
        Dialect::Sqlite => {
            "SELECT chunk, CAST(1e6 * vec_distance_l2(numbers, vec_f32($3)) AS BIGINT) AS distance
             FROM knowledge_vectors
             WHERE space = $2 AND chunk IN (SELECT CAST(value AS BIGINT) FROM ID_LIST)"
        }
        Dialect::Postgres => {
            "SELECT chunk, CAST(1e6 * (CAST(numbers AS vector) <-> (SELECT CAST($3 AS vector))) AS BIGINT) AS distance
             FROM knowledge_vectors
             WHERE space = $2 AND chunk = ANY (ARRAY(SELECT CAST(value AS BIGINT) FROM ID_LIST))"
        }
    });
    let rows = select.json(&chunks)?.int(space.0).json(vector)?.lengthy().rows(store.on()).await?;
    let similarities = rows.iter().map(|row| {
        // Both are unit vectors, so cosine similarity follows from Euclidean distance.
        let distance = row.int("distance")? as f64 / 1e6;
        Ok((ChunkId(row.int("chunk")?), 1.0 - distance * distance / 2.0))
    });
    similarities.collect()
}

/// Deletes the vectors of other models, once no process has used them for a day.
pub async fn delete_unused_spaces(store: &Store, space: SpaceId) -> anyhow::Result<()> {
    let touch = Sql::write("UPDATE knowledge_spaces SET used_at = NOW_MS WHERE id = $1");
    touch.int(space.0).run(store.on()).await?;
    let delete = Sql::write("DELETE FROM knowledge_spaces WHERE used_at < NOW_MS - 86400000");
    delete.run(store.on()).await?;
    let orphans = [
        "DELETE FROM knowledge_binary_vectors WHERE (chunk, space) IN (SELECT chunk, space FROM knowledge_binary_vectors
           WHERE space NOT IN (SELECT id FROM knowledge_spaces) LIMIT 1000)",
        "DELETE FROM knowledge_vectors WHERE (chunk, space) IN (SELECT chunk, space FROM knowledge_vectors
           WHERE space NOT IN (SELECT id FROM knowledge_spaces) LIMIT 1000)",
    ];
    for statement in orphans {
        while Sql::write(statement).run(store.on()).await? > 0 {}
    }
    Ok(())
}
