//! Writes, reads and deletes the chunks that hold large workspace files. They are written in short
//! transactions before the file's row is added, so that nobody waits long for SQLite's one writer.
//! A chunk's `fence` names the session lease that wrote it, and keeps it while that lease lasts.

use std::ops::Range;

use teamhand_protocol::string_id;

use super::{MAX_INLINE_BYTES, NewFile, WorkspaceFile};
use crate::{
    domain::random_code,
    engine::workspace::{FileTree, store_failed},
    store::{Sql, Store, Tx, retry_outages},
};

/// Stored contents are cut at this size, so it cannot change without a migration.
const CHUNK_BYTES: usize = 256 * 1024;
/// About the most that one transaction writes or one statement reads.
const BATCH_BYTES: usize = 4 * CHUNK_BYTES;

string_id!(ContentId);

struct Chunk<'a> {
    id: ContentId,
    seq: i64,
    bytes: &'a [u8],
}

impl FileTree<'_> {
    /// Writes large files' chunks ahead of the change that names them, without looking at the
    /// quota. Small files stay with their rows, as long as they come to no more than one batch.
    pub async fn stage(&self, files: &[WorkspaceFile]) -> Result<Vec<NewFile>, String> {
        let (mut staged, mut chunks, mut inline_bytes) = (Vec::new(), Vec::new(), 0);
        for file in files {
            let size = file.content.len();
            if size <= MAX_INLINE_BYTES && inline_bytes + size <= BATCH_BYTES {
                inline_bytes += size;
                staged.push(file.clone().into());
                continue;
            }
            let id = ContentId::new(random_code(24));
            let parts = (0..).zip(file.content.chunks(CHUNK_BYTES));
            chunks.extend(parts.map(|(seq, bytes)| Chunk { id: id.clone(), seq, bytes }));
            let (path, content) = (file.path.clone(), Vec::new());
            staged.push(NewFile { path, size, content, content_id: Some(id), version: None });
        }
        let mut rest = chunks.as_slice();
        while !rest.is_empty() {
            let (mut count, mut bytes) = (0, 0);
            while count < rest.len() && bytes < BATCH_BYTES {
                (count, bytes) = (count + 1, bytes + rest[count].bytes.len());
            }
            let batch;
            (batch, rest) = rest.split_at(count);
            retry_outages(|| self.write_chunks(batch)).await.map_err(store_failed)?;
        }
        Ok(staged)
    }

    async fn write_chunks(&self, chunks: &[Chunk<'_>]) -> anyhow::Result<()> {
        let mut tx = self.store.begin().await?;
        for Chunk { id, seq, bytes } in chunks {
            // The owner is read from the session's row, so nothing is stored for an erased person.
            Sql::write("INSERT INTO file_chunks (content_id, seq, owner, room, session_id, fence, content)
            SELECT $2, $3, owner, $4, id, fencing_token, $5 FROM sessions WHERE id = $1 ON CONFLICT DO NOTHING")
            .int(self.session.id.0)
            .text(id)
            .int(*seq)
            .text(self.session.place.room())
            .bytes(bytes.to_vec())
            .run(tx.on())
            .await?;
        }
        tx.commit().await
    }
}

/// Reads a range of a content's bytes. None if the content is gone.
pub async fn read_file_chunks(
    store: &Store,
    id: &ContentId,
    range: Range<usize>,
) -> anyhow::Result<Option<Vec<u8>>> {
    let (first, end) = (range.start / CHUNK_BYTES, range.end.div_ceil(CHUNK_BYTES));
    let mut bytes = Vec::with_capacity((end - first) * CHUNK_BYTES);
    let batch = BATCH_BYTES / CHUNK_BYTES;
    for from in (first..end).step_by(batch) {
        let to = end.min(from + batch);
        let select = Sql::read(
            "SELECT content FROM file_chunks
            WHERE content_id = $1 AND seq >= $2 AND seq < $3 ORDER BY seq",
        );
        let select = select.text(id).int(i64::try_from(from)?).int(i64::try_from(to)?).lengthy();
        let rows = select.rows(store.on()).await?;
        if rows.len() != to - from {
            return Ok(None);
        }
        for row in rows {
            bytes.append(&mut row.bytes("content")?);
        }
    }
    bytes.drain(..(range.start % CHUNK_BYTES).min(bytes.len()));
    bytes.truncate(range.len());
    Ok(Some(bytes))
}

/// Deletes the chunks that no file has and no run can still use, and reservations that have lapsed.
pub async fn sweep_files(store: &Store) -> anyhow::Result<()> {
    let unused = Sql::read(
        "SELECT DISTINCT content_id FROM file_chunks AS c
        WHERE NOT EXISTS (SELECT 1 FROM files WHERE files.content_id = c.content_id)
        AND NOT EXISTS (SELECT 1 FROM thread_files AS v WHERE v.content_id = c.content_id)
            AND NOT EXISTS (SELECT 1 FROM kept_files AS k WHERE k.content_id = c.content_id)
        AND NOT EXISTS (SELECT 1 FROM sessions AS s
            WHERE s.id = c.session_id AND s.fencing_token = c.fence AND s.worker IS NOT NULL)",
    );
    for row in unused.lengthy().rows(store.on()).await? {
        let mut tx = store.begin().await?;
        delete_file_chunks(&mut tx, &ContentId::new(row.text("content_id")?)).await?;
        tx.commit().await?;
    }
    let lapsed = Sql::write(
        "DELETE FROM file_reservations WHERE NOT EXISTS (SELECT 1 FROM sessions AS s
        WHERE s.id = session_id AND s.worker IS NOT NULL)",
    );
    lapsed.run(store.on()).await.map(drop)
}

pub async fn delete_file_chunks(tx: &mut Tx<'_>, id: &ContentId) -> anyhow::Result<()> {
    let delete = Sql::write("DELETE FROM file_chunks WHERE content_id = $1");
    delete.text(id).lengthy().run(tx.on()).await.map(drop)
}
