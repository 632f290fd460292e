//! The SQL that saves, reads, deletes and reserves space for workspace files. Finding or listing
//! files takes an [`Audience`], which says whose files, from which chat rooms, a run may see.

mod chunks;
pub mod versions;

use teamhand_text::digest;

pub use self::{
    chunks::{ContentId, read_file_chunks, sweep_files},
    versions::{FileAction, FileConflict, NewVersion, Origin, Upload, Version},
};
use super::{
    changes::FileChanges,
    entries::{Entry, Holder},
    kept::{self, Provenance},
    tree::{FileSource, OpenFile, RESULTS},
};
use crate::{
    domain::{RunId, Session, ThreadKey, VersionKey},
    store::{Audience, Sql, SqlRow, Store, Tx},
};

/// A file of the workspace, with its content.
pub type WorkspaceFile = teamhand_sandbox::File;

/// A larger file is kept in [chunks].
const MAX_INLINE_BYTES: usize = 256 * 1024;

/// A file whose row is still to be written.
#[derive(Debug)]
pub struct NewFile {
    pub path: String,
    pub size: usize,
    /// Empty if it has a `content_id`.
    content: Vec<u8>,
    content_id: Option<ContentId>,
    /// None for a file of the person's own.
    pub(super) version: Option<NewVersion>,
}

impl From<WorkspaceFile> for NewFile {
    fn from(WorkspaceFile { path, content }: WorkspaceFile) -> Self {
        Self { path, size: content.len(), content, content_id: None, version: None }
    }
}

/// What takes up a workspace's quota.
#[derive(Default)]
pub struct WorkspaceUsage {
    /// The person's own files, the newest first.
    pub files: Vec<StoredFile>,
    /// The person's versions of the files of the room's threads, the newest first.
    pub versions: Vec<StoredVersion>,
    /// What the person's other runs in the room are about to store.
    pub reserved_bytes: u64,
    pub reserved_files: usize,
    /// The person's own files that are kept since a run deleted or overwrote them.
    pub kept_bytes: u64,
    pub kept_files: usize,
}

pub struct StoredFile {
    pub path: String,
    pub size: u64,
    pub is_from_this_request: bool,
}

/// Identifies one version of a large file that is in its row, as release 0.1.0 wrote every file.
pub struct FileRow {
    owner: String,
    room: String,
    path: String,
    changed_at: i64,
}

pub struct StoredVersion {
    pub key: VersionKey,
    pub thread: ThreadKey,
    pub path: String,
    pub size: u64,
    pub is_from_this_request: bool,
    /// A run has deleted or replaced it within the last week, so it must not be evicted.
    pub is_kept: bool,
    /// Its file has been deleted since or, unless it is an upload, has a later version.
    pub is_outdated: bool,
}

async fn save_file(
    tx: &mut Tx<'_>,
    session: &Session,
    file: &NewFile,
    is_private: bool,
    provenance: &Provenance,
) -> anyhow::Result<()> {
    delete_file(tx, session, &file.path).await?;
    Sql::write("INSERT INTO files (owner, room, path, size, content, content_id, private_to, made_in, made_for, changed_at)
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, NOW_MS)
        ON CONFLICT (owner, path, room) DO UPDATE SET size = excluded.size, content = excluded.content,
            content_id = excluded.content_id, private_to = excluded.private_to, made_in = excluded.made_in,
            made_for = excluded.made_for, changed_at = excluded.changed_at")
    .text(&session.owner)
    .text(session.place.room())
    .text(&file.path)
    .int(i64::try_from(file.size)?)
    .bytes(file.content.clone())
    .maybe_text(file.content_id.as_ref())
    .maybe_text(ThreadKey::of(&session.place).filter(|_| is_private))
        .maybe_text(provenance.made_in.as_ref())
        .maybe_text(provenance.made_for(&file.path))
    .run(tx.on())
    .await?;
    Ok(())
}

/// Deletes all but the newest saved tool results, which pile up unasked. It also releases the
/// session's reserved space, which the change's rows now take.
async fn trim_results(tx: &mut Tx<'_>, session: &Session) -> anyhow::Result<()> {
    let trim = Sql::write(
        "DELETE FROM files WHERE owner = $1 AND room = $2 AND path IN (
        SELECT path FROM (
            SELECT path, SUM(size) OVER newest AS so_far, COUNT(*) OVER newest AS nth FROM files
            WHERE owner = $1 AND room = $2 AND path LIKE $3
            WINDOW newest AS (ORDER BY changed_at DESC, path)) AS results
        WHERE so_far > 100 * 1024 * 1024 OR nth > 500) RETURNING content_id",
    );
    let trim = trim.text(&session.owner).text(session.place.room()).text(format!("{RESULTS}/%"));
    let trimmed = trim.rows(tx.on()).await?;
    delete_contents(tx, &trimmed).await?;
    let release = Sql::write("DELETE FROM file_reservations WHERE session_id = $1");
    release.int(session.id.0).run(tx.on()).await.map(drop)
}

async fn delete_file(tx: &mut Tx<'_>, session: &Session, path: &str) -> anyhow::Result<()> {
    let delete = Sql::write(
        "DELETE FROM files WHERE owner = $1 AND room = $2 AND path = $3 RETURNING content_id",
    );
    let delete = delete.text(&session.owner).text(session.place.room()).text(path).lengthy();
    let deleted = delete.rows(tx.on()).await?;
    delete_contents(tx, &deleted).await
}

pub async fn delete_contents(tx: &mut Tx<'_>, deleted_files: &[SqlRow]) -> anyhow::Result<()> {
    for row in deleted_files {
        if let Some(id) = row.maybe_text("content_id")? {
            chunks::delete_file_chunks(tx, &ContentId::new(id)).await?;
        }
    }
    Ok(())
}

async fn workspace_usage(
    tx: &mut Tx<'_>,
    session: &Session,
    run: Option<&RunId>,
) -> anyhow::Result<WorkspaceUsage> {
    let request = match run {
        Some(run) => Some(kept::first_run(tx, run).await?),
        None => None,
    };
    // One statement, so that what moves from one table to another meanwhile is counted exactly once.
    let select = Sql::read(
        "SELECT 'file' AS kind, path, size, 0 AS files, changed_at, made_in, NULL AS key, NULL AS thread,
            CAST(0 AS BIGINT) AS is_outdated, CAST(0 AS BIGINT) AS is_kept
        FROM files WHERE owner = $1 AND room = $2
        UNION ALL SELECT 'version', path, size, 0, id, made_in, key, thread,
            CASE WHEN EXISTS (SELECT 1 FROM thread_files AS later
                WHERE later.thread = v.thread AND later.path = v.path AND later.number > v.number
                    AND (later.action = 'deleted' OR v.action <> 'uploaded')) THEN 1 ELSE 0 END,
            CASE WHEN kept_until > NOW_MS THEN 1 ELSE 0 END
        FROM thread_files AS v WHERE owner = $1 AND room = $2 AND action <> 'deleted'
        UNION ALL SELECT 'kept', NULL, CAST(COALESCE(SUM(size), 0) AS BIGINT), COUNT(*), 0, NULL, NULL, NULL, 0, 0
        FROM kept_files
        WHERE owner = $1 AND room = $2 AND state = 'kept' AND version_key IS NULL AND kept_until > NOW_MS
        UNION ALL SELECT 'reserved', NULL, r.bytes, r.files, 0, NULL, NULL, NULL, 0, 0
        FROM file_reservations AS r
        JOIN sessions AS s ON s.id = r.session_id AND s.fencing_token = r.fence AND s.worker IS NOT NULL
        WHERE r.owner = $1 AND r.room = $2 AND r.session_id <> $3
        ORDER BY changed_at DESC");
    let select = select.text(&session.owner).text(session.place.room()).int(session.id.0);
    let mut usage = WorkspaceUsage::default();
    for row in select.rows(tx.on()).await? {
        let (size, files) = (row.int("size")?.try_into()?, usize::try_from(row.int("files")?)?);
        let is_from_this_request =
            request.is_some() && row.maybe_text("made_in")? == request.as_ref().map(RunId::as_str);
        match row.text("kind")? {
            "file" => usage.files.push(StoredFile {
                path: row.text("path")?.into(),
                size,
                is_from_this_request,
            }),
            "version" => usage.versions.push(StoredVersion {
                key: VersionKey::new(row.text("key")?),
                thread: ThreadKey::new(row.text("thread")?),
                path: row.text("path")?.into(),
                size,
                is_from_this_request,
                is_kept: row.flag("is_kept")?,
                is_outdated: row.flag("is_outdated")?,
            }),
            "kept" => (usage.kept_bytes, usage.kept_files) = (size, files),
            _ => {
                usage.reserved_bytes += size;
                usage.reserved_files += files;
            }
        }
    }
    Ok(usage)
}

/// Reserves so many bytes and files for the session's current lease, if `fit` finds space for them.
/// One workspace's reservations are made one at a time.
pub async fn reserve_workspace<T, E>(
    store: &Store,
    (session, run): (&Session, Option<&RunId>),
    (bytes, files): (u64, usize),
    fit: impl FnOnce(WorkspaceUsage) -> Result<T, E>,
) -> anyhow::Result<Result<T, E>> {
    let (mut tx, room) = (store.begin().await?, session.place.room());
    tx.lock_name(&format!("workspace/{}/{room}", session.owner)).await?;
    let fitted = fit(workspace_usage(&mut tx, session, run).await?);
    if fitted.is_ok() {
        let reserve = Sql::write(
            "INSERT INTO file_reservations (session_id, fence, owner, room, bytes, files)
            SELECT id, fencing_token, owner, $2, $3, $4 FROM sessions WHERE id = $1
            ON CONFLICT (session_id) DO UPDATE
            SET fence = excluded.fence, bytes = excluded.bytes, files = excluded.files",
        );
        let reserve = reserve.int(session.id.0).text(room).int(i64::try_from(bytes)?);
        reserve.int(i64::try_from(files)?).run(tx.on()).await?;
    }
    tx.commit().await.map(|()| fitted)
}

/// Finds a file. One outside the audience looks the same as one that does not exist. Where a DM can
/// see several of one name, its own wins, and then the newest.
pub async fn find_file(
    store: &Store,
    audience: &Audience,
    path: &str,
) -> anyhow::Result<Option<OpenFile>> {
    let select = Sql::read("SELECT owner, room, size, changed_at, content_id, CASE WHEN size <= $5 THEN content END AS content
        FROM files WHERE IN_AUDIENCE AND path = $4 ORDER BY room = $2 DESC, changed_at DESC LIMIT 1")
    .audience(audience)?
    .text(path)
    .int(i64::try_from(MAX_INLINE_BYTES)?);
    let Some(row) = select.row(store.on()).await? else { return Ok(None) };
    let size = row.int("size")?.try_into()?;
    let (source, version) = match row.maybe_text("content_id")? {
        Some(id) => (FileSource::Chunks(ContentId::new(id)), Some(id.into())),
        None if size <= MAX_INLINE_BYTES => (FileSource::Loaded(row.bytes("content")?), None),
        None => {
            let (owner, room) = (row.text("owner")?, row.text("room")?);
            let changed_at = row.int("changed_at")?;
            let version = digest([owner, room, path, &changed_at.to_string()]);
            let (owner, room, path) = (owner.into(), room.into(), path.into());
            (FileSource::Row(FileRow { owner, room, path, changed_at }), Some(version))
        }
    };
    Ok(Some(OpenFile { size, version, source }))
}

/// Reads a large file from its row. None if it was replaced or deleted since it was found.
pub async fn read_file_row(store: &Store, file: &FileRow) -> anyhow::Result<Option<Vec<u8>>> {
    let select = Sql::read(
        "SELECT content FROM files WHERE owner = $1 AND room = $2 AND path = $3 AND changed_at = $4",
    );
    let select = select.text(&file.owner).text(&file.room).text(&file.path).int(file.changed_at);
    select.lengthy().row(store.on()).await?.map(|row| row.bytes("content")).transpose()
}

/// Lists the audience's own files, or those at one path: this room's first, and then the newest.
pub async fn list_files(
    store: &Store,
    audience: &Audience,
    path: Option<&str>,
) -> anyhow::Result<Vec<Entry>> {
    let select = Sql::read(
        "SELECT path, size, room, changed_at, private_to FROM files
        WHERE IN_AUDIENCE AND ($4 = '' OR path = $4) ORDER BY room = $2 DESC, changed_at DESC LIMIT 10000",
    );
    let entry = |row: &SqlRow| {
        Ok(Entry {
            path: row.text("path")?.into(),
            size: row.int("size")?.try_into()?,
            changed_at: row.int("changed_at")?,
            is_here: row.text("room")? == audience.room().as_str(),
            holder: Holder::Person {
                private_to: row.maybe_text("private_to")?.map(ThreadKey::new),
            },
        })
    };
    let select = select.audience(audience)?.text(path.unwrap_or_default());
    select.rows(store.on()).await?.iter().map(entry).collect()
}

/// Applies the changes of one commit, trims old tool results, and renews the session's lease. Every
/// change by a run passes here, and what it deletes or overwrites is [kept].
/// Fails with [`FileConflict`] if a change to a thread's file was not based on its newest version.
pub async fn change_files(
    tx: &mut Tx<'_>,
    session: &Session,
    all: &[FileChanges],
) -> anyhow::Result<()> {
    for changes in all {
        let provenance = kept::keep_replaced(tx, session, changes).await?;
        versions::lock_and_check(tx, &changes.written).await?;
        for path in &changes.deleted {
            delete_file(tx, session, path).await?;
        }
        for file in &changes.written {
            match &file.version {
                Some(version) => versions::add(tx, session, (file, version), &provenance).await?,
                None => save_file(tx, session, file, changes.is_private, &provenance).await?,
            }
        }
        // Last, so that a new version's number is higher than that of one which makes way for it.
        versions::evict(tx, session, &changes.evicted_versions).await?;
    }
    trim_results(tx, session).await?;
    // Many files can take a good part of the lease to write.
    let renew = Sql::write("UPDATE sessions SET due_at = TIMER_MS + $1 WHERE id = $2");
    renew.int(tx.store.lease_ms()).int(session.id.0).run(tx.on()).await.map(drop)
}
