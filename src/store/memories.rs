//! People's and rooms' memory. There is no read without an [`Audience`].

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use teamhand_protocol::{PersonId, Place, RoomId};

use super::{
    Store, Tx,
    cache::Key,
    links::accounts,
    sql::{On, Row, sql},
};
use crate::{
    gateway::Audience,
    memory::{Change, Entry, EntryId, Kind, Memory, Preference, Preferences, Setting},
    search::Shelf,
    session::{Session, random_code},
};

pub(super) fn person_scope(person: &PersonId) -> String {
    format!("person/{person}")
}

fn room_scope(room: &RoomId) -> String {
    format!("room/{room}")
}

fn scope_of(entry: &Entry) -> String {
    if entry.is_of_room() { room_scope(&entry.room) } else { person_scope(&entry.by.id) }
}

fn scopes(audience: &Audience) -> Vec<String> {
    audience.accounts().iter().map(person_scope).chain([room_scope(audience.room())]).collect()
}

fn entries(rows: Vec<Row>) -> anyhow::Result<Vec<Entry>> {
    let mut entries =
        rows.iter().map(|row| row.json("entry")).collect::<anyhow::Result<Vec<Entry>>>()?;
    entries.sort_by_key(|entry| entry.at);
    Ok(entries)
}

/// A setting, with when it was made.
type Stamped = (i64, Preference, String);

/// All that one scope has in its stores, from every room. This is what Redis holds.
#[derive(Default, Serialize, Deserialize)]
struct Holdings {
    entries: Vec<Entry>,
    settings: Vec<Stamped>,
    has_archive: bool,
}

/// Each scope of the audience that was ever written to, with its version.
#[derive(PartialEq, Eq)]
pub struct Versions(Vec<(String, String)>);

impl Versions {
    pub fn joined(&self) -> String {
        self.0.iter().map(|(_, version)| version.as_str()).collect()
    }
}

pub(super) async fn versions(
    on: On<'_>,
    audience: &Audience,
    lock: bool,
) -> anyhow::Result<Versions> {
    let select = sql(match lock {
        true => {
            "SELECT scope, version FROM memory_versions WHERE scope IN (SELECT value FROM ID_LIST) ORDER BY scope FOR UPDATE"
        }
        false => {
            "SELECT scope, version FROM memory_versions WHERE scope IN (SELECT value FROM ID_LIST) ORDER BY scope"
        }
    });
    let rows = select.json(&scopes(audience))?.rows(on).await?;
    let pairs = rows.iter().map(|row| Ok((row.text("scope")?.into(), row.text("version")?.into())));
    pairs.collect::<anyhow::Result<_>>().map(Versions)
}

async fn settings(on: On<'_>, owners: &[impl Serialize + Sync]) -> anyhow::Result<Vec<Stamped>> {
    let select = sql(
        "SELECT name, value, changed_at FROM preferences WHERE owner IN (SELECT value FROM ID_LIST)",
    );
    let mut settings = Vec::new();
    for row in select.json(&owners)?.rows(on).await? {
        let (at, value) = (row.int("changed_at")?, row.text("value")?);
        settings.extend(Preference::named(row.text("name")?).map(|name| (at, name, value.into())));
    }
    Ok(settings)
}

/// Of linked accounts' settings, the later holds.
fn latest(mut settings: Vec<Stamped>) -> Preferences {
    settings.sort();
    let mut preferences = Preferences::default();
    settings.into_iter().for_each(|(_, name, value)| preferences.set(name, Some(value)));
    preferences
}

/// Oldest first. Room notes are everybody's in that room.
async fn all(on: On<'_>, audience: &Audience) -> anyhow::Result<Vec<Entry>> {
    let select = sql("SELECT entry FROM memories WHERE IN_AUDIENCE OR scope = $4
        ORDER BY standing = 'active' DESC, created_at DESC LIMIT 50000");
    entries(select.audience(audience)?.text(room_scope(audience.room())).rows(on).await?)
}

impl Store {
    /// Always asked of the database, which is how no replica can serve a stale copy.
    pub async fn memory_versions(&self, audience: &Audience) -> anyhow::Result<Versions> {
        versions(self.on(), audience, false).await
    }

    pub async fn memory(&self, audience: &Audience, versions: &Versions) -> anyhow::Result<Memory> {
        let (mut memory, mut settings) =
            (Memory { version: versions.joined(), ..Memory::default() }, Vec::new());
        for (scope, version) in &versions.0 {
            let holdings =
                self.cache.read(Key::Memory(scope), version, self.holdings(scope)).await?;
            let may_read = |it: &Entry| {
                it.everywhere || audience.sees_other_rooms() || it.room == *audience.room()
            };
            memory.entries.extend(holdings.entries.into_iter().filter(may_read));
            memory.has_archive |= holdings.has_archive;
            settings.extend(holdings.settings);
        }
        memory.entries.sort_by_key(|entry| entry.at);
        let when = |(at, name, _): &Stamped| Some((*name, Timestamp::from_millisecond(*at).ok()?));
        memory.set_at = settings.iter().filter_map(when).collect();
        Ok(Memory { preferences: latest(settings), ..memory })
    }

    async fn holdings(&self, scope: &str) -> anyhow::Result<Holdings> {
        let active = sql("SELECT entry FROM memories WHERE scope = $1 AND standing = 'active'");
        let archive =
            sql("SELECT 1 FROM memories WHERE scope = $1 AND standing = 'archive' LIMIT 1");
        Ok(Holdings {
            entries: entries(active.text(scope).rows(self.on()).await?)?,
            settings: settings(self.on(), scope.strip_prefix("person/").as_slice()).await?,
            has_archive: archive.text(scope).row(self.on()).await?.is_some(),
        })
    }

    pub async fn memories(&self, audience: &Audience) -> anyhow::Result<Vec<Entry>> {
        all(self.on(), audience).await
    }

    /// Those of the entries that exist and that the audience may read.
    pub async fn memories_by_id(
        &self,
        audience: &Audience,
        ids: &[EntryId],
    ) -> anyhow::Result<Vec<Entry>> {
        let select = sql(
            "SELECT owner, room, scope, entry FROM memories WHERE id IN (SELECT value FROM ID_LIST)",
        );
        let mut found = entries(select.json(&ids)?.rows(self.on()).await?)?;
        found.retain(|entry| {
            let is_here = entry.room == *audience.room();
            let is_own = audience.accounts().contains(&entry.by.id);
            is_here && entry.is_of_room()
                || is_own && (is_here || entry.everywhere || audience.sees_other_rooms())
        });
        Ok(found)
    }

    pub async fn corrections(&self, audience: &Audience) -> anyhow::Result<Vec<Entry>> {
        let select = sql("SELECT entry FROM memories WHERE IN_AUDIENCE AND standing = 'correction'
            ORDER BY created_at DESC LIMIT 500");
        entries(select.audience(audience)?.rows(self.on()).await?)
    }
}

impl Tx<'_> {
    pub async fn memories(&mut self, audience: &Audience) -> anyhow::Result<Vec<Entry>> {
        all(self.on(), audience).await
    }

    pub async fn preferences(&mut self, audience: &Audience) -> anyhow::Result<Preferences> {
        settings(self.on(), audience.accounts()).await.map(latest)
    }

    /// Writes what `person` did to memory.
    pub async fn remember(&mut self, person: &PersonId, change: &Change) -> anyhow::Result<()> {
        let accounts = accounts(self.on(), person).await?;
        let touched = change.entries.iter().flat_map(|(before, after)| before.iter().chain(after));
        let own = accounts
            .iter()
            .map(person_scope)
            .filter(|_| change.forgets || !change.settings.is_empty());
        // In order, and before any entry, so that two writers cannot deadlock.
        for scope in touched.map(scope_of).chain(own).collect::<BTreeSet<_>>() {
            self.outdate(scope, change.forgets).await?;
        }
        if change.forgets {
            let delete = sql("DELETE FROM undos WHERE owner IN (SELECT value FROM ID_LIST)");
            delete.json(&accounts)?.run(self.on()).await?;
        }
        for pair in &change.entries {
            match pair {
                (before, Some(after)) => self.write_entry(after, before.is_none()).await?,
                (Some(before), None) => self.delete_entry(before.id.as_str()).await?,
                (None, None) => {}
            }
        }
        for Setting { name, after, .. } in &change.settings {
            let statement = match after {
                Some(value) => sql("INSERT INTO preferences (value, owner, name, changed_at) VALUES ($1, $2, $3, NOW_MS)
                    ON CONFLICT (owner, name) DO UPDATE SET value = excluded.value, changed_at = excluded.changed_at")
                .text(value)
                .text(person),
                None => sql("DELETE FROM preferences WHERE owner IN (SELECT value FROM ID_LIST) AND name = $2").json(&accounts)?,
            };
            statement.text(name.as_str()).run(self.on()).await?;
        }
        Ok(())
    }

    pub(super) async fn outdate(&mut self, scope: String, forgets: bool) -> anyhow::Result<()> {
        sql("INSERT INTO memory_versions (scope, version, forgot_at) VALUES ($1, $2, NOW_MS * $3)
            ON CONFLICT (scope) DO UPDATE SET version = excluded.version,
                forgot_at = CASE WHEN $3 = 1 THEN excluded.forgot_at ELSE memory_versions.forgot_at END")
        .text(&scope)
        .text(random_code(16))
        .int(i64::from(forgets))
        .run(self.on())
        .await?;
        self.outdated.push(scope);
        Ok(())
    }

    /// One that is not new is only updated, so that a write cannot bring back what was just forgotten.
    async fn write_entry(&mut self, entry: &Entry, is_new: bool) -> anyhow::Result<()> {
        let room = if entry.everywhere { &RoomId::new("*") } else { &entry.room };
        let is_correction = matches!(entry.kind, Kind::Correction(_));
        let standing = match (entry.is_active(), is_correction) {
            (true, _) => "active",
            (_, true) => "correction",
            _ => "archive",
        };
        let write = match is_new {
            true => {
                sql("INSERT INTO memories (owner, scope, id, room, standing, entry, created_at)
                VALUES ($1, $2, $3, $4, $5, $6, NOW_MS) ON CONFLICT (id) DO NOTHING")
                .text(&entry.by.id)
                .text(scope_of(entry))
                .text(&entry.id)
            }
            false => sql("UPDATE memories SET room = $2, standing = $3, entry = $4 WHERE id = $1")
                .text(&entry.id),
        };
        if write.text(room).text(standing).json(entry)?.run(self.on()).await? == 1 && !is_correction
        {
            self.index(Shelf::Memory, &entry.by.id, room, entry.id.as_str(), &entry.text).await?;
        }
        Ok(())
    }

    pub(super) async fn delete_entry(&mut self, id: &str) -> anyhow::Result<()> {
        sql("DELETE FROM memories WHERE id = $1").text(id).run(self.on()).await?;
        self.unindex(Shelf::Memory, id).await
    }

    pub(super) async fn keep_undo(
        &mut self,
        session: &Session,
        code: &str,
        change: &Change,
    ) -> anyhow::Result<()> {
        sql("INSERT INTO undos (code, owner, room, place, change, created_at) VALUES ($1, $2, $3, $4, $5, NOW_MS)")
            .text(code)
            .text(&session.owner)
            .text(session.place.room())
            .json(&session.place)?
            .json(change)?
            .run(self.on())
            .await?;
        Ok(())
    }

    /// The change, and where it was shown. Only one click gets it.
    pub async fn take_undo(
        &mut self,
        audience: &Audience,
        code: &str,
    ) -> anyhow::Result<Option<(Place, Change)>> {
        let take = sql("DELETE FROM undos WHERE IN_AUDIENCE AND code = $4 RETURNING place, change");
        let row = take.audience(audience)?.text(code).row(self.on()).await?;
        row.map(|row| Ok((row.json("place")?, row.json("change")?))).transpose()
    }
}
