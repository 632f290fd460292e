//! Stores, loads and deletes the large files of outbox messages. They are kept in chunks, so that
//! no statement and no connection's buffer holds a whole one.

use anyhow::Context;
use teamhand_protocol::{PersonId, RoomId};

use super::OutboxMessage;
use crate::store::{Sql, Store, Tx};

/// A file up to this size stays in its message's row, and is loaded with the claim.
pub const MAX_INLINE_BYTES: usize = 256 * 1024;
const CHUNK_BYTES: usize = 1 << 20;

pub async fn load_large_file(message: &OutboxMessage) -> anyhow::Result<Vec<u8>> {
    let (store, id) = (message.store.clone(), message.id);
    // Spawned, since the caller can be left unpolled and must not hold a reader meanwhile.
    tokio::spawn(async move { read_chunks(&store, id).await }).await?
}

async fn read_chunks(store: &Store, id: i64) -> anyhow::Result<Vec<u8>> {
    const GONE: &str = "the file was deleted while it was being sent";
    let count =
        Sql::read("SELECT MAX(number) + 1 AS chunks FROM outbox_chunks WHERE message_id = $1");
    let count = count.int(id).row(store.on()).await?.context(GONE)?;
    let chunks = count.maybe_int("chunks")?.context(GONE)?;
    let mut file = Vec::with_capacity(usize::try_from(chunks)? * CHUNK_BYTES);
    for number in 0..chunks {
        let select =
            Sql::read("SELECT bytes FROM outbox_chunks WHERE message_id = $1 AND number = $2");
        let chunk = select.int(id).int(number).lengthy().row(store.on()).await?.context(GONE)?;
        file.extend(chunk.bytes("bytes")?);
    }
    Ok(file)
}

pub async fn insert_chunks(
    tx: &mut Tx<'_>,
    message_id: i64,
    (owner, room): (&PersonId, &RoomId),
    file: &[u8],
) -> anyhow::Result<()> {
    for (number, chunk) in (0..).zip(file.chunks(CHUNK_BYTES)) {
        let insert = Sql::write(
            "INSERT INTO outbox_chunks (message_id, number, owner, room, bytes) VALUES ($1, $2, $3, $4, $5)",
        );
        let insert = insert.int(message_id).int(number).text(owner).text(room);
        insert.bytes(chunk.to_vec()).run(tx.on()).await?;
    }
    Ok(())
}

pub async fn delete_chunks(tx: &mut Tx<'_>, message: &OutboxMessage) -> anyhow::Result<()> {
    if message.is_large {
        let delete = Sql::write("DELETE FROM outbox_chunks WHERE message_id = $1");
        delete.int(message.id).lengthy().run(tx.on()).await?;
    }
    Ok(())
}
