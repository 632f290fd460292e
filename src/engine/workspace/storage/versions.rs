//! The SQL for the versions of a thread's files. A thread is read under its [`ThreadKey`], which a
//! run has only for its own place, and a person's versions in other threads under an [`Audience`].

use std::collections::BTreeSet;

use itertools::Itertools;
use jiff::Timestamp;
use teamhand_protocol::{Mention, Mentioned, MessageId, Person, RoomId};

use super::{ContentId, NewFile, delete_contents};
use crate::{
    domain::{KnownFile, Session, ThreadKey, VersionKey},
    engine::{
        rooms::revisions,
        workspace::{
            kept::Provenance,
            tree::{FileSource, OpenFile},
        },
    },
    store::{Audience, On, Sql, SqlRow, Store, Tx},
};

/// What made a version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum FileAction {
    Written,
    Uploaded,
    Deleted,
}

/// One version of a thread's file, without its content.
#[derive(Clone, Debug)]
pub struct Version {
    /// Within a thread, a later version has a higher id.
    pub id: i64,
    pub key: VersionKey,
    pub thread: ThreadKey,
    pub room: RoomId,
    pub path: String,
    pub number: i64,
    pub author: Person,
    pub action: FileAction,
    pub size: u64,
    pub created_at: Timestamp,
    /// The time of the message that an upload came with, in milliseconds since 1970.
    pub uploaded_at: Option<i64>,
}

/// What makes a [`NewFile`] a version of a thread's file.
#[derive(Debug)]
pub struct NewVersion {
    pub thread: ThreadKey,
    pub key: VersionKey,
    pub author: Person,
    pub origin: Origin,
}

/// Where a new version comes from. A `base` is the version that the model knew, if any, and has to
/// be the newest when the change is stored.
#[derive(Debug)]
pub enum Origin {
    Written { base: Option<VersionKey> },
    Deleted { base: Option<VersionKey> },
    Uploaded(Upload),
}

/// An attachment of a chat message.
#[derive(Clone, Debug)]
pub struct Upload {
    pub message: MessageId,
    /// No other attachment of the message has it.
    pub name: String,
    /// The message's time, in milliseconds since 1970.
    pub at: i64,
}

/// The paths of a thread's files whose newest version is not the one that a change was based on.
#[derive(Debug, thiserror::Error)]
#[error("a change was not based on the newest version of a thread's file")]
pub struct FileConflict(pub Vec<String>);

impl Version {
    pub fn is_deletion(&self) -> bool {
        self.action == FileAction::Deleted
    }

    pub fn known(&self) -> KnownFile {
        KnownFile { path: self.path.clone(), version: self.key.clone() }
    }

    /// As in `version 2, written for <@slack:U0MEI|Mei>`. The name is untrusted text.
    pub fn label(&self) -> String {
        let Person { id, name } = &self.author;
        let author = Mention::new(Mentioned::Person(id.clone()), Some(name));
        let relation = if self.action == FileAction::Uploaded { "by" } else { "for" };
        format!("version {}, {} {relation} {author}", self.number, self.action)
    }

    fn from_row(row: &SqlRow) -> anyhow::Result<Self> {
        Ok(Self {
            id: row.int("id")?,
            key: VersionKey::new(row.text("key")?),
            thread: ThreadKey::new(row.text("thread")?),
            room: RoomId::new(row.text("room")?),
            path: row.text("path")?.into(),
            number: row.int("number")?,
            author: Person { id: row.person("owner")?, name: row.text("owner_name")?.into() },
            action: row.text("action")?.parse()?,
            size: row.int("size")?.try_into()?,
            created_at: Timestamp::from_millisecond(row.int("created_at")?)?,
            uploaded_at: row.maybe_int("uploaded_at")?,
        })
    }
}

impl Origin {
    pub fn action(&self) -> FileAction {
        match self {
            Self::Written { .. } => FileAction::Written,
            Self::Deleted { .. } => FileAction::Deleted,
            Self::Uploaded(_) => FileAction::Uploaded,
        }
    }

    /// Whether it can follow this version without losing anything unseen.
    fn may_follow(&self, newest: &Version) -> bool {
        match self {
            Self::Uploaded(_) => true,
            Self::Written { base } | Self::Deleted { base } => {
                base.as_ref().map_or(newest.is_deletion(), |base| *base == newest.key)
            }
        }
    }
}

/// The versions of one file or of all the thread's files, the oldest first.
pub async fn all(
    on: On<'_>,
    thread: &ThreadKey,
    path: Option<&str>,
) -> anyhow::Result<Vec<Version>> {
    let select = Sql::read(
        "SELECT id, key, thread, room, path, number, owner, owner_name, action, size, created_at, uploaded_at
        FROM thread_files WHERE thread = $1 AND ($2 = '' OR path = $2) ORDER BY id",
    );
    let rows = select.text(thread).text(path.unwrap_or_default()).rows(on).await?;
    rows.iter().map(Version::from_row).collect()
}

/// The newest version of one file or of each, which may be a deletion. The latest comes first.
pub async fn newest(
    on: On<'_>,
    thread: &ThreadKey,
    path: Option<&str>,
) -> anyhow::Result<Vec<Version>> {
    let select = Sql::read(
        "SELECT id, key, thread, room, path, number, owner, owner_name, action, size, created_at, uploaded_at
        FROM thread_files AS v WHERE thread = $1 AND ($2 = '' OR path = $2)
        AND NOT EXISTS (SELECT 1 FROM thread_files AS later
            WHERE later.thread = v.thread AND later.path = v.path AND later.number > v.number)
        ORDER BY id DESC",
    );
    let rows = select.text(thread).text(path.unwrap_or_default()).rows(on).await?;
    rows.iter().map(Version::from_row).collect()
}

/// The last version that the audience's person made of one file or of each, in any thread. The
/// latest comes first.
pub async fn last_own(
    store: &Store,
    audience: &Audience,
    path: Option<&str>,
) -> anyhow::Result<Vec<Version>> {
    let select = Sql::read(
        "SELECT id, key, thread, room, path, number, owner, owner_name, action, size, created_at, uploaded_at
        FROM thread_files AS v WHERE IN_AUDIENCE AND ($4 = '' OR path = $4) AND action <> 'deleted'
        AND NOT EXISTS (SELECT 1 FROM thread_files AS later WHERE later.thread = v.thread
            AND later.path = v.path AND later.number > v.number AND later.owner = v.owner)
        ORDER BY id DESC LIMIT 10000",
    );
    let rows = select.audience(audience)?.text(path.unwrap_or_default()).rows(store.on()).await?;
    rows.iter().map(Version::from_row).collect()
}

/// None if the version has gone since it was found.
pub async fn open(store: &Store, version: &Version) -> anyhow::Result<Option<OpenFile>> {
    let select = Sql::read("SELECT content_id, content FROM thread_files WHERE key = $1");
    let Some(row) = select.text(&version.key).row(store.on()).await? else { return Ok(None) };
    let size = version.size.try_into()?;
    Ok(Some(match row.maybe_text("content_id")? {
        Some(id) => {
            let source = FileSource::Chunks(ContentId::new(id));
            OpenFile { size, version: Some(id.into()), source }
        }
        None => OpenFile::loaded(row.bytes("content")?),
    }))
}

/// Locks the threads' files until the transaction ends, in one order, so that writers cannot deadlock.
pub async fn lock_threads(tx: &mut Tx<'_>, threads: Vec<&ThreadKey>) -> anyhow::Result<()> {
    for thread in BTreeSet::from_iter(threads.into_iter().map(ThreadKey::as_str)) {
        tx.lock_name(&format!("thread-files/{thread}")).await?;
    }
    Ok(())
}

/// Locks the threads of these versions, and fails with [`FileConflict`] unless each is based on its
/// file's newest.
pub(super) async fn lock_and_check(tx: &mut Tx<'_>, files: &[NewFile]) -> anyhow::Result<()> {
    let versions = || files.iter().filter_map(|file| Some((&file.path, file.version.as_ref()?)));
    let threads = Vec::from_iter(versions().map(|(_, version)| &version.thread).unique());
    lock_threads(tx, threads.clone()).await?;
    let mut stored = Vec::new();
    for thread in threads {
        stored.extend(newest(tx.on(), thread, None).await?);
    }
    let stale = versions().filter(|(path, version)| {
        stored.iter().any(|it| {
            it.thread == version.thread && it.path == **path && !version.origin.may_follow(it)
        })
    });
    let paths = Vec::from_iter(stale.map(|(path, _)| path.clone()));
    if paths.is_empty() { Ok(()) } else { Err(FileConflict(paths).into()) }
}

/// Adds the version, unless it is an upload that another run has stored, or whose message has been
/// deleted since it was fetched.
pub(super) async fn add(
    tx: &mut Tx<'_>,
    session: &Session,
    (file, NewVersion { thread, key, author, origin }): (&NewFile, &NewVersion),
    provenance: &Provenance,
) -> anyhow::Result<()> {
    let room = session.place.room();
    let upload = if let Origin::Uploaded(upload) = origin { Some(upload) } else { None };
    let insert = Sql::write(
        "INSERT INTO thread_files (key, thread, path, number, owner, owner_name, room, action,
            message, upload_name, uploaded_at, size, created_at, content_id, content, made_in, made_for)
        SELECT $1, $2, $3,
            (SELECT COALESCE(MAX(number), 0) + 1 FROM thread_files WHERE thread = $2 AND path = $3),
            $4, $5, $6, $7, $8, $9, $10, $11, NOW_MS, $12, $13, $15, $16
        WHERE NOT EXISTS (SELECT 1 FROM message_revisions WHERE key = $14 AND is_deleted = 1)
        ON CONFLICT (key) DO NOTHING",
    );
    insert
        .text(key)
        .text(thread)
        .text(&file.path)
        .text(&author.id)
        .text(&author.name)
        .text(&room)
        .text(origin.action())
        .maybe_text(upload.map(|it| &it.message))
        .maybe_text(upload.map(|it| &it.name))
        .int(upload.map(|it| it.at))
        .int(i64::try_from(file.size)?)
        .maybe_text(file.content_id.as_ref())
        .bytes(file.content.clone())
        .maybe_text(upload.map(|it| revisions::key(&room, &it.message)))
        .maybe_text(provenance.made_in.as_ref())
        .maybe_text(provenance.made_for(&file.path))
        .run(tx.on())
        .await?;
    if let Some(id) = file.content_id.as_ref().filter(|_| author.id != session.owner) {
        // They are erased with their author, and not with the person whose run fetched them.
        let update = Sql::write("UPDATE file_chunks SET owner = $2 WHERE content_id = $1");
        update.text(id).text(&author.id).lengthy().run(tx.on()).await?;
    }
    if origin.action() == FileAction::Deleted {
        delete_own(tx, session, thread, &file.path).await?;
    }
    Ok(())
}

/// Deletes the person's versions of a file for good, except those that are kept. The record of the
/// deletion stays only where it hides kept versions, or other people's.
async fn delete_own(
    tx: &mut Tx<'_>,
    session: &Session,
    thread: &ThreadKey,
    path: &str,
) -> anyhow::Result<()> {
    let delete = Sql::write(
        "DELETE FROM thread_files WHERE thread = $1 AND path = $2 AND owner = $3 AND kept_until <= NOW_MS
            AND (action <> 'deleted' OR NOT EXISTS (SELECT 1 FROM thread_files AS other
            WHERE other.thread = $1 AND other.path = $2 
                    AND (other.owner <> $3 OR other.kept_until > NOW_MS)))
        RETURNING content_id",
    );
    let deleted = delete.text(thread).text(path).text(&session.owner).rows(tx.on()).await?;
    delete_contents(tx, &deleted).await
}

/// Deletes versions that the session's person made. One that has been marked as kept since it was
/// chosen stays.
pub(super) async fn evict(
    tx: &mut Tx<'_>,
    session: &Session,
    keys: &[VersionKey],
) -> anyhow::Result<()> {
    if keys.is_empty() {
        return Ok(());
    }
    let delete = Sql::write(
        "DELETE FROM thread_files WHERE key AMONG_IDS AND owner = $2 AND kept_until <= NOW_MS
        RETURNING content_id",
    );
    let deleted = delete.json(&keys)?.text(&session.owner).lengthy().rows(tx.on()).await?;
    delete_contents(tx, &deleted).await
}

/// Deletes the uploads that came with a message, except those of these names.
pub async fn delete_uploads(
    store: &Store,
    room: &RoomId,
    message: &MessageId,
    kept_names: &[String],
) -> anyhow::Result<()> {
    // Few messages have uploads, and a read does not wait for SQLite's one writer.
    let select =
        Sql::read("SELECT key, upload_name FROM thread_files WHERE room = $1 AND message = $2");
    for row in select.text(room).text(message).rows(store.on()).await? {
        if !kept_names.contains(&row.text("upload_name")?.to_owned()) {
            let delete = Sql::write("DELETE FROM thread_files WHERE key = $1 RETURNING content_id");
            let mut tx = store.begin().await?;
            let deleted = delete.text(row.text("key")?).rows(tx.on()).await?;
            delete_contents(&mut tx, &deleted).await?;
            tx.commit().await?;
        }
    }
    Ok(())
}

/// Deletes every version of every file of the thread.
pub async fn delete_thread_files(tx: &mut Tx<'_>, thread: &ThreadKey) -> anyhow::Result<()> {
    let delete = Sql::write("DELETE FROM thread_files WHERE thread = $1 RETURNING content_id");
    let deleted = delete.text(thread).lengthy().rows(tx.on()).await?;
    delete_contents(tx, &deleted).await
}
