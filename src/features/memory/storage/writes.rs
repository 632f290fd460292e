//! Writes memory entries and preferences, and updates the search index. A scope is
//! one person's or one room's memory. Each write gives the scopes that it changes a new version.

use std::collections::BTreeSet;

use teamhand_protocol::{PersonId, RoomId};

use super::{forgotten, person_scope, room_scope};
use crate::{
    domain::random_code,
    features::memory::{
        EntryKind, MemoryEntry,
        change::{MemoryChange, PreferenceChange},
    },
    store::{Corpus, Sql, Store, Tx, audience::accounts, erasure, index},
};

pub(super) fn scope_of(entry: &MemoryEntry) -> String {
    if entry.is_of_room() { room_scope(&entry.room) } else { person_scope(&entry.by.id) }
}

/// Locks the scopes that a change touches, and gives each a new version.
pub async fn lock_for(
    tx: &mut Tx<'_>,
    person: &PersonId,
    change: &MemoryChange,
) -> anyhow::Result<()> {
    let accounts = accounts(tx.on(), person).await?;
    let own =
        accounts.iter().map(person_scope).filter(|_| change.forgets || !change.settings.is_empty());
    // Scopes are locked in sorted order and before any entry, so that writers cannot deadlock.
    for scope in change.touched().map(scope_of).chain(own).collect::<BTreeSet<_>>() {
        bump_version(tx, scope, change.forgets).await?;
    }
    Ok(())
}

/// Stores a change that `person` made to memory entries and preferences. One that `forgets` also
/// takes its entries out of the undo records, and records them so that searches hide their sources.
pub async fn remember(
    tx: &mut Tx<'_>,
    person: &PersonId,
    change: &MemoryChange,
) -> anyhow::Result<()> {
    lock_for(tx, person, change).await?;
    forgotten::record_forgotten(tx, change).await?;
    for pair in &change.entries {
        match pair {
            (None, Some(added)) => write_entry(tx, added).await?,
            (Some(before), Some(after)) => change_entry(tx, before, after).await?,
            (Some(removed), None) => {
                delete_entry(tx, removed.id.as_str()).await?;
                if change.forgets {
                    super::notices::remove_from_notices(tx, &removed.id).await?;
                }
            }
            (None, None) => {}
        }
    }
    for PreferenceChange { name, after, at, .. } in &change.settings {
        let statement = match after {
            Some(value) => Sql::write("INSERT INTO preferences (value, owner, changed_at, name) VALUES ($1, $2, $3, $4)
                ON CONFLICT (owner, name) DO UPDATE SET value = excluded.value, changed_at = excluded.changed_at")
            .text(value)
            .text(person)
            .int(at.as_millisecond()),
            None => Sql::write("DELETE FROM preferences WHERE owner IN (SELECT value FROM ID_LIST) AND name = $2")
                .json(&accounts(tx.on(), person).await?)?,
        };
        statement.text(name.as_str()).run(tx.on()).await?;
    }
    Ok(())
}

/// Gives the scope a new version, and evicts it from the cache on commit. With `forgets`, it also
/// records the time at which something was forgotten.
async fn bump_version(tx: &mut Tx<'_>, scope: String, forgets: bool) -> anyhow::Result<()> {
    let upsert = Sql::write("INSERT INTO memory_versions (scope, version, forgot_at) VALUES ($1, $2, NOW_MS * $3)
        ON CONFLICT (scope) DO UPDATE SET version = excluded.version,
            forgot_at = CASE WHEN $3 = 1 THEN excluded.forgot_at ELSE memory_versions.forgot_at END");
    upsert.text(&scope).text(random_code(16)).int(i64::from(forgets)).run(tx.on()).await?;
    tx.stale_memory.push(scope);
    Ok(())
}

/// Applies only the flags that differ between `before` and `after` to the stored entry, so that a
/// stale write cannot restore a deleted entry or share one that was made private again.
async fn change_entry(
    tx: &mut Tx<'_>,
    before: &MemoryEntry,
    after: &MemoryEntry,
) -> anyhow::Result<()> {
    let select = Sql::read("SELECT entry FROM memories WHERE id = $1").text(&before.id);
    let Some(row) = select.row(tx.on()).await? else { return Ok(()) };
    let mut entry: MemoryEntry = row.json("entry")?;
    if before.archived != after.archived {
        entry.archived = after.archived;
    }
    if before.everywhere != after.everywhere {
        entry.everywhere = after.everywhere;
    }
    write_entry(tx, &entry).await
}

async fn write_entry(tx: &mut Tx<'_>, entry: &MemoryEntry) -> anyhow::Result<()> {
    let room = if entry.everywhere { &RoomId::new("*") } else { &entry.room };
    let is_correction = matches!(entry.kind, EntryKind::Correction(_));
    let inactive = if is_correction { "correction" } else { "archive" };
    // The standing says how an entry is used: only active ones lead the prompt.
    let standing = if entry.is_active() { "active" } else { inactive };
    let insert = Sql::write(
        "INSERT INTO memories (owner, scope, id, room, standing, entry, changed_at)
        VALUES ($1, $2, $3, $4, $5, $6, NOW_MS) ON CONFLICT (id) DO UPDATE SET room = excluded.room,
            standing = excluded.standing, entry = excluded.entry, changed_at = excluded.changed_at",
    );
    let insert = insert.text(&entry.by.id).text(scope_of(entry)).text(&entry.id).text(room);
    insert.text(standing).json(entry)?.run(tx.on()).await?;
    if !is_correction && !entry.is_of_room() {
        index::index(tx, Corpus::Memory, &entry.by.id, room, entry.id.as_str(), &entry.text)
            .await?;
    }
    Ok(())
}

async fn delete_entry(tx: &mut Tx<'_>, id: &str) -> anyhow::Result<()> {
    Sql::write("DELETE FROM memories WHERE id = $1").text(id).run(tx.on()).await?;
    index::unindex(tx, Corpus::Memory, &[id]).await
}

/// Deletes a batch of archived entries and corrections from before this time, and says how many.
pub async fn delete_old_archive(store: &Store, before: i64) -> anyhow::Result<usize> {
    let mut tx = store.begin().await?;
    let old = Sql::read(
        "SELECT id, scope FROM memories WHERE standing <> 'active' AND changed_at < $1 ORDER BY scope LIMIT 100",
    );
    let rows = old.int(before).rows(tx.on()).await?;
    for row in &rows {
        bump_version(&mut tx, row.text("scope")?.into(), false).await?;
        delete_entry(&mut tx, row.text("id")?).await?;
    }
    tx.commit().await.map(|()| rows.len())
}

/// Deletes all of a person's memory, and what they wrote in rooms. Returns how many rows went.
/// The engine's erasure deletes their part of the search index.
pub async fn erase(tx: &mut Tx<'_>, person: &PersonId) -> anyhow::Result<u64> {
    const ERASE: &[&str] = &[
        "DELETE FROM memories WHERE owner = $1",
        "DELETE FROM forgotten WHERE owner = $1",
        "DELETE FROM preferences WHERE owner = $1",
        r#"DELETE FROM undos WHERE owner = $1 OR change LIKE '%"' || $1 || '"%'"#,
    ];
    let scopes = Sql::read("SELECT DISTINCT scope FROM memories WHERE owner = $1 ORDER BY scope");
    for row in scopes.text(person).rows(tx.on()).await? {
        bump_version(tx, row.text("scope")?.into(), false).await?;
    }
    let delete = Sql::write("DELETE FROM memory_versions WHERE scope = $1");
    delete.text(person_scope(person)).run(tx.on()).await?;
    erasure::delete_rows(tx, ERASE, person).await
}
