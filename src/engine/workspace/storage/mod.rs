//! The SQL that saves, reads, deletes and reserves space for workspace files. Finding or listing
//! files takes an [`Audience`], which says whose files, from which chat rooms, a run may see.

mod chunks;
mod types;

use std::ops::Range;

use self::types::{ContentId, StoredContent};
pub use self::{
    chunks::{stage_files, sweep_files},
    types::{NewFile, StoredFile, WorkspaceUsage},
};
use super::{quota::FileChanges, tree::RESULTS};
use crate::{
    domain::Session,
    store::{Audience, Sql, SqlRow, Store, Tx},
};

/// A file of the workspace, with its content.
pub type WorkspaceFile = teamhand_sandbox::File;

/// A larger file is kept in [chunks].
const MAX_INLINE_BYTES: usize = 256 * 1024;

pub struct FileInfo {
    pub path: String,
    pub size: u64,
    /// It is from the room that the run is in.
    pub is_here: bool,
}

pub async fn save_file(tx: &mut Tx<'_>, session: &Session, file: &NewFile) -> anyhow::Result<()> {
    delete_file(tx, session, &file.path).await?;
    Sql::write("INSERT INTO files (owner, room, path, size, content, content_id, changed_at)
        VALUES ($1, $2, $3, $4, $5, $6, NOW_MS)
        ON CONFLICT (owner, path, room) DO UPDATE SET size = excluded.size, content = excluded.content,
            content_id = excluded.content_id, changed_at = excluded.changed_at")
    .text(&session.owner)
    .text(session.place.room())
    .text(&file.path)
    .int(i64::try_from(file.size)?)
    .bytes(file.content.clone())
    .maybe_text(file.content_id.as_ref())
    .run(tx.on())
    .await?;
    Ok(())
}

/// Deletes all but the newest saved tool results, which pile up unasked. It also releases the
/// session's reserved space, which the change's rows now take.
pub async fn trim_results(tx: &mut Tx<'_>, session: &Session) -> anyhow::Result<()> {
    let trimmed = Sql::write(
        "DELETE FROM files WHERE owner = $1 AND room = $2 AND path IN (
        SELECT path FROM (
            SELECT path, SUM(size) OVER newest AS so_far, COUNT(*) OVER newest AS nth FROM files
            WHERE owner = $1 AND room = $2 AND path LIKE $3
            WINDOW newest AS (ORDER BY changed_at DESC, path)) AS results
        WHERE so_far > 100 * 1024 * 1024 OR nth > 500) RETURNING content_id",
    )
    .text(&session.owner)
    .text(session.place.room())
    .text(format!("{RESULTS}/%"))
    .rows(tx.on())
    .await?;
    delete_contents(tx, &trimmed).await?;
    let release = Sql::write("DELETE FROM file_reservations WHERE session_id = $1");
    release.int(session.id.0).run(tx.on()).await.map(drop)
}

pub async fn delete_file(tx: &mut Tx<'_>, session: &Session, path: &str) -> anyhow::Result<()> {
    let delete = Sql::write(
        "DELETE FROM files WHERE owner = $1 AND room = $2 AND path = $3 RETURNING content_id",
    );
    let delete = delete.text(&session.owner).text(session.place.room()).text(path).lengthy();
    let deleted = delete.rows(tx.on()).await?;
    delete_contents(tx, &deleted).await
}

async fn delete_contents(tx: &mut Tx<'_>, deleted_files: &[SqlRow]) -> anyhow::Result<()> {
    for row in deleted_files {
        if let Some(id) = row.maybe_text("content_id")? {
            chunks::delete_file_chunks(tx, &ContentId::new(id)).await?;
        }
    }
    Ok(())
}

async fn workspace_usage(tx: &mut Tx<'_>, session: &Session) -> anyhow::Result<WorkspaceUsage> {
    // One statement, so that a reservation that becomes files meanwhile is counted exactly once.
    let select = Sql::read("SELECT path, size, 0 AS files, changed_at FROM files WHERE owner = $1 AND room = $2
        UNION ALL SELECT NULL, r.bytes, r.files, 0 FROM file_reservations AS r
            JOIN sessions AS s ON s.id = r.session_id AND s.fencing_token = r.fence AND s.worker IS NOT NULL
            WHERE r.owner = $1 AND r.room = $2 AND r.session_id <> $3
        ORDER BY changed_at DESC");
    let select = select.text(&session.owner).text(session.place.room()).int(session.id.0);
    let mut usage = WorkspaceUsage::default();
    for row in select.rows(tx.on()).await? {
        let size = row.int("size")?.try_into()?;
        match row.maybe_text("path")? {
            Some(path) => usage.files.push((path.into(), size)),
            None => {
                usage.reserved_bytes += size;
                usage.reserved_files += usize::try_from(row.int("files")?)?;
            }
        }
    }
    Ok(usage)
}

/// Reserves so many bytes and files for the session's current lease, if `fit` finds space for them.
/// One workspace's reservations are made one at a time.
pub async fn reserve_workspace<T, E>(
    store: &Store,
    session: &Session,
    (bytes, files): (u64, usize),
    fit: impl FnOnce(WorkspaceUsage) -> Result<T, E>,
) -> anyhow::Result<Result<T, E>> {
    let (mut tx, room) = (store.begin().await?, session.place.room());
    tx.lock_name(&format!("workspace/{}/{room}", session.owner)).await?;
    let fitted = fit(workspace_usage(&mut tx, session).await?);
    if fitted.is_ok() {
        Sql::write(
            "INSERT INTO file_reservations (session_id, fence, owner, room, bytes, files)
            SELECT id, fencing_token, owner, $2, $3, $4 FROM sessions WHERE id = $1
            ON CONFLICT (session_id) DO UPDATE
            SET fence = excluded.fence, bytes = excluded.bytes, files = excluded.files",
        )
        .int(session.id.0)
        .text(room)
        .int(i64::try_from(bytes)?)
        .int(i64::try_from(files)?)
        .run(tx.on())
        .await?;
    }
    tx.commit().await.map(|()| fitted)
}

/// Finds a file. One outside the audience looks the same as one that does not exist. Where a DM can
/// see several of one name, its own wins, and then the newest.
pub async fn find_file(
    store: &Store,
    audience: &Audience,
    path: &str,
) -> anyhow::Result<Option<StoredFile>> {
    let select = Sql::read("SELECT owner, room, size, changed_at, content_id, CASE WHEN size <= $5 THEN content END AS content
        FROM files WHERE IN_AUDIENCE AND path = $4 ORDER BY room = $2 DESC, changed_at DESC LIMIT 1")
    .audience(audience)?
    .text(path)
    .int(i64::try_from(MAX_INLINE_BYTES)?);
    let Some(row) = select.row(store.on()).await? else { return Ok(None) };
    let size = row.int("size")?.try_into()?;
    let content = match row.maybe_text("content_id")? {
        Some(id) => StoredContent::Chunks(ContentId::new(id)),
        None if size <= MAX_INLINE_BYTES => StoredContent::Small(row.bytes("content")?),
        None => StoredContent::InRow {
            owner: row.text("owner")?.into(),
            room: row.text("room")?.into(),
            path: path.into(),
            changed_at: row.int("changed_at")?,
        },
    };
    Ok(Some(StoredFile { size, content }))
}

/// Reads a range of a file. None if the file was replaced or deleted since it was found.
pub async fn file_bytes(
    store: &Store,
    file: &StoredFile,
    range: Range<usize>,
) -> anyhow::Result<Option<Vec<u8>>> {
    match &file.content {
        StoredContent::Small(bytes) => Ok(bytes.get(range).map(Vec::from)),
        StoredContent::Chunks(id) => chunks::read_file_chunks(store, id, range).await,
        StoredContent::InRow { owner, room, path, changed_at } => {
            let select = Sql::read(
                "SELECT content FROM files
                WHERE owner = $1 AND room = $2 AND path = $3 AND changed_at = $4",
            );
            let select = select.text(owner).text(room).text(path).int(*changed_at).lengthy();
            let Some(row) = select.row(store.on()).await? else { return Ok(None) };
            let mut bytes = row.bytes("content")?;
            bytes.truncate(range.end);
            bytes.drain(..range.start.min(bytes.len()));
            Ok(Some(bytes))
        }
    }
}

pub async fn read_file(
    store: &Store,
    audience: &Audience,
    path: &str,
) -> anyhow::Result<Option<Vec<u8>>> {
    let Some(file) = find_file(store, audience, path).await? else { return Ok(None) };
    file_bytes(store, &file, 0..file.size).await
}

/// Lists the audience's files: this room's first, and then the newest first.
pub async fn list_files(store: &Store, audience: &Audience) -> anyhow::Result<Vec<FileInfo>> {
    let select = Sql::read(
        "SELECT path, size, room FROM files WHERE IN_AUDIENCE
        ORDER BY room = $2 DESC, changed_at DESC LIMIT 10000",
    )
    .audience(audience)?;
    let rows = select.rows(store.on()).await?;
    rows.iter()
        .map(|row| {
            let is_here = row.text("room")? == audience.room().as_str();
            Ok(FileInfo {
                path: row.text("path")?.into(),
                size: row.int("size")?.try_into()?,
                is_here,
            })
        })
        .collect()
}

/// Applies the changes of one commit.
pub async fn change_files(
    tx: &mut Tx<'_>,
    session: &Session,
    all: &[FileChanges],
) -> anyhow::Result<()> {
    for changes in all {
        for path in &changes.deleted {
            delete_file(tx, session, path).await?;
        }
        for file in &changes.written {
            save_file(tx, session, file).await?;
        }
    }
    trim_results(tx, session).await?;
    // Many files can take a good part of the lease to write.
    let renew = Sql::write("UPDATE sessions SET due_at = TIMER_MS + $1 WHERE id = $2");
    renew.int(tx.store.lease_ms()).int(session.id.0).run(tx.on()).await.map(drop)
}
