//! Reads memory from the database and the cache. Every read takes an [`Audience`]: who is asking,
//! and in which room. A scope is one person's or one room's memory, and has a version. An entry's
//! `standing` is `active` (for the prompt), `archive` (only recalled) or `correction`.

mod forgotten;
mod notices;
mod writes;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use teamhand_protocol::{PersonId, RoomId};

pub use self::{
    forgotten::{forgotten, source_texts},
    notices::{find_notice, notice_of_run, offered_entries, save_notice, take_notice},
    writes::{delete_old_archive, erase, lock_for, remember},
};
use super::{Memory, MemoryEntry};
use crate::{
    domain::{EntryId, Preference, Preferences},
    store::{Audience, CacheKey, On, Sql, SqlRow, Store, Tx},
};

pub(super) fn person_scope(person: &PersonId) -> String {
    format!("person/{person}")
}

fn room_scope(room: &RoomId) -> String {
    format!("room/{room}")
}

fn scopes(audience: &Audience) -> Vec<String> {
    audience.accounts().iter().map(person_scope).chain([room_scope(audience.room())]).collect()
}

fn entries(rows: Vec<SqlRow>) -> anyhow::Result<Vec<MemoryEntry>> {
    let mut entries: Vec<MemoryEntry> = rows.iter().map(|row| row.json("entry")).try_collect()?;
    entries.sort_by_key(|entry| entry.at);
    Ok(entries)
}

/// A setting: when it was made in milliseconds, its name and its value.
pub type TimedSetting = (i64, Preference, String);

/// One scope's active entries and settings, from every room. This is the value cached in Redis.
#[derive(Default, Serialize, Deserialize)]
struct ScopeContents {
    entries: Vec<MemoryEntry>,
    settings: Vec<TimedSetting>,
    has_archive: bool,
}

/// Each scope of the audience that was ever written to, with its version.
#[derive(PartialEq, Eq)]
pub struct Versions(Vec<(String, String)>);

impl Versions {
    fn read(rows: Vec<SqlRow>) -> anyhow::Result<Self> {
        let pair = |row: &SqlRow| Ok((row.text("scope")?.into(), row.text("version")?.into()));
        rows.iter().map(pair).try_collect().map(Self)
    }

    pub fn joined(&self) -> String {
        self.0.iter().map(|(_, version)| version.as_str()).collect()
    }
}

/// Reads the versions from the database, never the cache, so no replica can serve a stale copy.
pub async fn versions(on: On<'_>, audience: &Audience) -> anyhow::Result<Versions> {
    let select = Sql::read(
        "SELECT scope, version FROM memory_versions WHERE scope IN (SELECT value FROM ID_LIST) ORDER BY scope",
    );
    Versions::read(select.json(&scopes(audience))?.rows(on).await?)
}

/// Locks the audience's memory. A transaction that writes memory does this before it locks anything
/// but its session.
pub async fn lock_versions(tx: &mut Tx<'_>, audience: &Audience) -> anyhow::Result<Versions> {
    let select = Sql::read(
        "SELECT scope, version FROM memory_versions WHERE scope IN (SELECT value FROM ID_LIST) ORDER BY scope FOR UPDATE",
    );
    Versions::read(select.json(&scopes(audience))?.rows(tx.on()).await?)
}

async fn settings(on: On<'_>, of: &[impl Serialize + Sync]) -> anyhow::Result<Vec<TimedSetting>> {
    let select = Sql::read(
        "SELECT name, value, changed_at FROM preferences WHERE owner IN (SELECT value FROM ID_LIST)",
    );
    let mut settings = Vec::new();
    for row in select.json(&of)?.rows(on).await? {
        let (at, value) = (row.int("changed_at")?, row.text("value")?);
        settings.extend(Preference::named(row.text("name")?).map(|name| (at, name, value.into())));
    }
    Ok(settings)
}

/// Merges linked accounts' settings. The later one wins.
fn latest(settings: &[TimedSetting]) -> Preferences {
    let mut preferences = Preferences::default();
    settings.iter().sorted().for_each(|(_, name, it)| preferences.set(*name, Some(it.clone())));
    preferences
}

/// Returns the audience's entries, oldest first. Room notes are everybody's in that room.
pub async fn memories(on: On<'_>, audience: &Audience) -> anyhow::Result<Vec<MemoryEntry>> {
    let select = Sql::read(
        "SELECT entry FROM memories WHERE IN_AUDIENCE OR scope = $4
        ORDER BY standing = 'active' DESC, changed_at DESC LIMIT 50000",
    );
    entries(select.audience(audience)?.text(room_scope(audience.room())).rows(on).await?)
}

pub async fn memory(
    store: &Store,
    audience: &Audience,
    versions: &Versions,
) -> anyhow::Result<Memory> {
    let mut memory = Memory { version: versions.joined(), ..Memory::default() };
    for (scope, version) in &versions.0 {
        let uncached = scope_contents(store, scope);
        let contents = store.cache.read(CacheKey::Memory(scope), version, uncached).await?;
        memory.entries.extend(contents.entries.into_iter().filter(|it| it.reaches(audience)));
        memory.has_archive |= contents.has_archive;
        memory.settings.extend(contents.settings);
    }
    memory.entries.sort_by_key(|entry| entry.at);
    Ok(Memory { preferences: latest(&memory.settings), ..memory })
}

async fn scope_contents(store: &Store, scope: &str) -> anyhow::Result<ScopeContents> {
    let active = Sql::read("SELECT entry FROM memories WHERE scope = $1 AND standing = 'active'");
    let archive =
        Sql::read("SELECT 1 FROM memories WHERE scope = $1 AND standing = 'archive' LIMIT 1");
    Ok(ScopeContents {
        entries: entries(active.text(scope).rows(store.on()).await?)?,
        settings: settings(store.on(), scope.strip_prefix("person/").as_slice()).await?,
        has_archive: archive.text(scope).row(store.on()).await?.is_some(),
    })
}

/// Those of the entries that exist and that the audience may read.
pub async fn memories_by_id(
    store: &Store,
    audience: &Audience,
    ids: &[EntryId],
) -> anyhow::Result<Vec<MemoryEntry>> {
    let select = Sql::read(
        "SELECT owner, room, scope, entry FROM memories WHERE id IN (SELECT value FROM ID_LIST)",
    );
    let mut found = entries(select.json(&ids)?.rows(store.on()).await?)?;
    found.retain(|entry| {
        entry.is_of_room() && entry.room == *audience.room()
            || audience.accounts().contains(&entry.by.id) && entry.reaches(audience)
    });
    Ok(found)
}

/// Returns the room's archived notes. They are everybody's there, and so in nobody's index.
pub async fn archived_room_notes(
    store: &Store,
    audience: &Audience,
) -> anyhow::Result<Vec<MemoryEntry>> {
    let select = Sql::read(
        "SELECT entry FROM memories WHERE scope = $1 AND standing = 'archive'
        ORDER BY changed_at DESC LIMIT 200",
    );
    entries(select.text(room_scope(audience.room())).rows(store.on()).await?)
}

pub async fn corrections(store: &Store, audience: &Audience) -> anyhow::Result<Vec<MemoryEntry>> {
    let select = Sql::read(
        "SELECT entry FROM memories WHERE IN_AUDIENCE AND standing = 'correction'
        ORDER BY changed_at DESC LIMIT 500",
    );
    entries(select.audience(audience)?.rows(store.on()).await?)
}

pub async fn preferences(tx: &mut Tx<'_>, audience: &Audience) -> anyhow::Result<Preferences> {
    Ok(latest(&settings(tx.on(), audience.accounts()).await?))
}
