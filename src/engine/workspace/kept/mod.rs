//! The files that runs have deleted or overwritten. Each is kept for a week as it was before the
//! request, counts against the quota meanwhile, and can be restored or purged only by a person.
//!
//! A person's own file moves to the table `kept_files`. A thread's version stays in `thread_files`,
//! marked as kept, so that it still goes with its author, its message or its thread.

mod notice;
mod purging;
mod recording;
mod restoring;

use anyhow::Context;
use jiff::Timestamp;
use teamhand_protocol::{PersonId, Place, RoomId};

pub(super) use self::recording::{Provenance, first_run, keep_replaced};
pub use self::{
    notice::{Readers, describe, undo_command},
    purging::{expire, purge_room, purge_run},
    restoring::{Restoration, mark_told, restore, untold},
};
use crate::{
    domain::{RunId, ThreadKey, VersionKey},
    store::{Audience, Sql, SqlRow, Tx},
};

const KEPT_FOR_MS: i64 = 7 * 24 * 3_600_000;

/// What a request did to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
enum Change {
    Deleted,
    Replaced,
    /// Nearly all of it is still there.
    Edited,
    /// It is what a request wrote, and made way for the earlier file when a person pressed Undo.
    Undone,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
enum State {
    Kept,
    Restored,
    /// Its content is gone.
    Purged,
}

/// One file as it was before a request changed it, without its content.
#[derive(Debug)]
pub struct KeptFile {
    id: i64,
    /// For whom the request ran, and where.
    owner: PersonId,
    place: Place,
    /// The request's first run.
    pub run: RunId,
    path: String,
    size: u64,
    change: Change,
    lost_bytes: u64,
    state: State,
    restored_as: Option<String>,
    pub kept_at: Timestamp,
    /// None for a file of the person's own.
    version: Option<(ThreadKey, VersionKey)>,
    /// Whose quota it counts against.
    author: Option<PersonId>,
    is_private: bool,
}

/// Selects the rows that have not expired and that meet a condition.
macro_rules! select_kept {
    ($condition:literal) => {
        concat!(
            "SELECT id, owner, place, run_id, path, size, change, lost_bytes, state, restored_as,
                created_at, thread, version_key, private_to,
                CASE WHEN version_key IS NULL THEN owner ELSE
                    (SELECT v.owner FROM thread_files AS v WHERE v.key = version_key) END AS author
            FROM kept_files WHERE kept_until > NOW_MS AND ",
            $condition
        )
    };
}

impl KeptFile {
    fn from_row(row: &SqlRow) -> anyhow::Result<Self> {
        let author = row.maybe_text("author")?.map(|_| row.person("author")).transpose()?;
        let thread = row.maybe_text("thread")?.map(ThreadKey::new);
        Ok(Self {
            id: row.int("id")?,
            owner: row.person("owner")?,
            place: row.json("place")?,
            run: RunId::new(row.text("run_id")?),
            path: row.text("path")?.into(),
            size: row.int("size")?.try_into()?,
            change: row.text("change")?.parse()?,
            lost_bytes: row.int("lost_bytes")?.try_into()?,
            state: match row.text("state")?.parse()? {
                State::Kept if author.is_none() => State::Purged,
                state => state,
            },
            restored_as: row.maybe_text("restored_as")?.map(Into::into),
            kept_at: Timestamp::from_millisecond(row.int("created_at")?)?,
            version: thread.zip(row.maybe_text("version_key")?.map(VersionKey::new)),
            author,
            is_private: row.maybe_text("private_to")?.is_some(),
        })
    }

    fn thread(&self) -> Option<&ThreadKey> {
        self.version.as_ref().map(|(thread, _)| thread)
    }

    fn is_kept(&self) -> bool {
        self.state == State::Kept
    }
}

/// The files that one request changed, the earliest first.
async fn of_run(tx: &mut Tx<'_>, run: &RunId) -> anyhow::Result<Vec<KeptFile>> {
    let select = Sql::read(select_kept!("run_id = $1 ORDER BY id"));
    select.text(run).rows(tx.on()).await?.iter().map(KeptFile::from_row).collect()
}

/// The files that are kept from the audience's requests, the latest first.
pub async fn list(tx: &mut Tx<'_>, audience: &Audience) -> anyhow::Result<Vec<KeptFile>> {
    let select = Sql::read(select_kept!("IN_AUDIENCE AND state = 'kept' ORDER BY id DESC"));
    let rows = select.audience(audience)?.lengthy().rows(tx.on()).await?;
    let files: Vec<_> = rows.iter().map(KeptFile::from_row).collect::<Result<_, _>>()?;
    Ok(files.into_iter().filter(KeptFile::is_kept).collect())
}

/// The bytes of one person's quota in one room.
pub struct Space {
    pub quota: u64,
    pub used: u64,
    /// The part of `used` that a purge would free.
    pub kept: u64,
}

pub async fn space(tx: &mut Tx<'_>, owner: &PersonId, room: &RoomId) -> anyhow::Result<Space> {
    let select = Sql::read(
        "SELECT CAST(COALESCE(SUM(size), 0) AS BIGINT) AS used,
            CAST(COALESCE(SUM(size * is_kept), 0) AS BIGINT) AS kept
        FROM (SELECT size, 0 AS is_kept FROM files WHERE owner = $1 AND room = $2
            UNION ALL SELECT size, CASE WHEN kept_until > NOW_MS THEN 1 ELSE 0 END
            FROM thread_files WHERE owner = $1 AND room = $2
            UNION ALL SELECT size, 1 FROM kept_files WHERE owner = $1 AND room = $2
                AND state = 'kept' AND version_key IS NULL AND kept_until > NOW_MS) AS sizes",
    );
    let row = select.text(owner).text(room).row(tx.on()).await?.context("no row was counted")?;
    Ok(Space {
        quota: u64::from(tx.store.limits.workspace_megabytes.get()) << 20,
        used: row.int("used")?.try_into()?,
        kept: row.int("kept")?.try_into()?,
    })
}

/// Locks a person's own files in a room until the transaction ends. It comes before any thread's lock.
async fn lock(tx: &mut Tx<'_>, owner: &PersonId, room: &RoomId) -> anyhow::Result<()> {
    tx.lock_name(&format!("own-files/{owner}/{room}")).await
}
