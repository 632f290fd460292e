//! Writes to memory. Each gives the scopes that it touches a new version, and keeps the index in step.

use std::collections::BTreeSet;

use teamhand_protocol::{PersonId, Place, RoomId};

use super::{person_scope, room_scope};
use crate::{
    gateway::Audience,
    memory::{Change, Entry, Kind, Setting},
    search::Shelf,
    session::{Session, random_code},
    store::{Tx, links::accounts, sql::sql},
};

pub(super) fn scope_of(entry: &Entry) -> String {
    if entry.is_of_room() { room_scope(&entry.room) } else { person_scope(&entry.by.id) }
}

impl Tx<'_> {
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
        self.keep_forgotten(change).await?;
        for pair in &change.entries {
            match pair {
                (None, Some(added)) => self.write_entry(added).await?,
                (Some(before), Some(after)) => self.change_entry(before, after).await?,
                (Some(removed), None) => {
                    self.delete_entry(removed.id.as_str()).await?;
                    if change.forgets {
                        let copies = sql("DELETE FROM undos WHERE change LIKE '%' || $1 || '%'");
                        copies.text(&removed.id).run(self.on()).await?;
                    }
                }
                (None, None) => {}
            }
        }
        for Setting { name, after, at, .. } in &change.settings {
            let statement = match after {
                Some(value) => sql("INSERT INTO preferences (value, owner, changed_at, name) VALUES ($1, $2, $3, $4)
                    ON CONFLICT (owner, name) DO UPDATE SET value = excluded.value, changed_at = excluded.changed_at")
                .text(value)
                .text(person)
                .int(at.as_millisecond()),
                None => sql("DELETE FROM preferences WHERE owner IN (SELECT value FROM ID_LIST) AND name = $2").json(&accounts)?,
            };
            statement.text(name.as_str()).run(self.on()).await?;
        }
        Ok(())
    }

    pub(in crate::store) async fn outdate(
        &mut self,
        scope: String,
        forgets: bool,
    ) -> anyhow::Result<()> {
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

    /// Changes only what differs between the two, in the entry as it is now. So a write cannot bring
    /// back what was just forgotten, or share again what was taken back.
    async fn change_entry(&mut self, before: &Entry, after: &Entry) -> anyhow::Result<()> {
        let select = sql("SELECT entry FROM memories WHERE id = $1").text(&before.id);
        let Some(row) = select.row(self.on()).await? else { return Ok(()) };
        let mut entry: Entry = row.json("entry")?;
        if before.archived != after.archived {
            entry.archived = after.archived;
        }
        if before.everywhere != after.everywhere {
            entry.everywhere = after.everywhere;
        }
        self.write_entry(&entry).await
    }

    async fn write_entry(&mut self, entry: &Entry) -> anyhow::Result<()> {
        let room = if entry.everywhere { &RoomId::new("*") } else { &entry.room };
        let is_correction = matches!(entry.kind, Kind::Correction(_));
        let standing = match (entry.is_active(), is_correction) {
            (true, _) => "active",
            (_, true) => "correction",
            _ => "archive",
        };
        sql("INSERT INTO memories (owner, scope, id, room, standing, entry, changed_at)
            VALUES ($1, $2, $3, $4, $5, $6, NOW_MS) ON CONFLICT (id) DO UPDATE SET room = excluded.room,
                standing = excluded.standing, entry = excluded.entry, changed_at = excluded.changed_at")
        .text(&entry.by.id)
        .text(scope_of(entry))
        .text(&entry.id)
        .text(room)
        .text(standing)
        .json(entry)?
        .run(self.on())
        .await?;
        if !is_correction && !entry.is_of_room() {
            self.index(Shelf::Memory, &entry.by.id, room, entry.id.as_str(), &entry.text).await?;
        }
        Ok(())
    }

    pub(in crate::store) async fn delete_entry(&mut self, id: &str) -> anyhow::Result<()> {
        sql("DELETE FROM memories WHERE id = $1").text(id).run(self.on()).await?;
        self.unindex(Shelf::Memory, id).await
    }

    pub(in crate::store) async fn keep_undo(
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
