//! `[knowledge.NAME]`: the named collections of documents, and who may read each in which rooms.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use rust_i18n::t;
use serde::{Deserialize, Serialize};
use teamhand_protocol::RoomId;

use super::file_walk::absolute;
use crate::{
    domain::{Groups, Member, Memberships, People},
    engine::{access::rooms, room_rules::Allowlist},
    store::Audience,
};

/// The collection that exists without being configured.
pub const TEAM: &str = "team";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CollectionConfig {
    folders: Vec<PathBuf>,
    #[serde(deserialize_with = "some_rooms")]
    rooms: Option<Vec<RoomId>>,
    /// People, names under `[groups]`, or a directory's groups.
    people: Option<Vec<String>>,
}

fn some_rooms<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Option<Vec<RoomId>>, D::Error> {
    rooms(input).map(Some)
}

enum Readers {
    Team,
    /// Anybody in these rooms, and these people in their DMs. Empty lists open it to nobody.
    Named {
        rooms: Vec<RoomId>,
        people: People,
    },
}

pub struct Collections {
    readers: BTreeMap<String, Readers>,
    /// The configured folders, each with its collection's name.
    pub(super) folders: Vec<(PathBuf, String)>,
}

/// The collections that a read may touch. Only [`Collections`] makes one.
#[derive(Clone, Debug, Default, Serialize)]
pub struct ReadableCollections(Vec<String>);

impl ReadableCollections {
    pub fn names(&self) -> &[String] {
        &self.0
    }

    pub fn within(mut self, list: &Allowlist) -> Self {
        self.0.retain(|name| list.allows(name));
        self
    }

    pub fn only(mut self, collection: &str) -> Self {
        self.0.retain(|name| name == collection);
        self
    }
}

impl Collections {
    /// Builds the collections from the configuration. Relative folders start in `base`.
    pub fn new(
        configs: &BTreeMap<String, CollectionConfig>,
        groups: &Groups,
        base: &Path,
    ) -> anyhow::Result<Self> {
        let mut all = Self { readers: [(TEAM.into(), Readers::Team)].into(), folders: Vec::new() };
        for (name, config) in configs {
            let added = all.add(name, config, groups, base);
            added.with_context(|| format!("[knowledge.{name}]"))?;
        }
        Ok(all)
    }

    fn add(
        &mut self,
        name: &str,
        config: &CollectionConfig,
        groups: &Groups,
        base: &Path,
    ) -> anyhow::Result<()> {
        ensure!(
            !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c)),
            "name a collection with letters, digits, hyphens and underscores"
        );
        let mut people = Vec::new();
        for entry in config.people.iter().flatten() {
            // The `group:` prefix is accepted because policy rules name groups that way.
            let group = entry.strip_prefix("group:").unwrap_or(entry);
            match entry.parse() {
                _ if groups.has(group) => people.push(Member::Named(group.into())),
                Ok(member @ (Member::Person(_) | Member::Directory(_))) => people.push(member),
                _ => bail!(
                    "`{entry}` is neither a person, such as slack:U0MEI, nor a name under [groups]"
                ),
            }
        }
        let readers = match (&config.rooms, &config.people) {
            (None, None) => Readers::Team,
            (rooms, _) => Readers::Named {
                rooms: rooms.clone().unwrap_or_default(),
                people: groups.expand(&people),
            },
        };
        self.readers.insert(name.into(), readers);
        for folder in &config.folders {
            let folder = absolute(&base.join(folder));
            if let Some((_, other)) = self.folders.iter().find(|(path, _)| *path == folder) {
                bail!("{} is a folder of `{other}` already. Name it once", folder.display());
            }
            self.folders.push((folder, name.into()));
        }
        Ok(())
    }

    /// Returns the collections that the audience, one person in one room, may read. `is_team` says
    /// that the person is no guest or outsider, and the room is shared with no other organisation.
    pub fn open_to(
        &self,
        audience: &Audience,
        is_team: bool,
        known: &Memberships,
    ) -> ReadableCollections {
        let is_open = |readers: &Readers| match readers {
            Readers::Team => is_team,
            Readers::Named { rooms, people } => {
                rooms.contains(audience.room())
                    || audience.sees_other_rooms()
                        && people.includes(audience.person(), known) == Some(true)
            }
        };
        let open = self.readers.iter().filter(|(_, readers)| is_open(readers));
        ReadableCollections(open.map(|(name, _)| name.clone()).collect())
    }

    /// Whether what the audience may read depends on the person's directory groups.
    pub fn needs_memberships(&self, audience: &Audience) -> bool {
        let is_in_doubt = |readers: &Readers| matches!(readers, Readers::Named { people, .. } if people.includes(audience.person(), &Memberships::new()).is_none());
        audience.sees_other_rooms() && self.readers.values().any(is_in_doubt)
    }

    /// Returns every collection, for the command line, whose user can read the store anyway.
    pub fn all(&self) -> ReadableCollections {
        ReadableCollections(self.readers.keys().cloned().collect())
    }

    pub fn has(&self, name: &str) -> bool {
        self.readers.contains_key(name)
    }

    pub fn is_open_to_team(&self, name: &str) -> bool {
        matches!(self.readers.get(name), Some(Readers::Team))
    }

    /// Who reads the collection, in words for a card.
    pub fn readers_of(&self, name: &str) -> String {
        match self.readers.get(name) {
            Some(Readers::Named { rooms, people }) => {
                t!("knowledge.some_readers", rooms = rooms.len(), people = people.members().count())
                    .into()
            }
            Some(Readers::Team) | None => t!("knowledge.all_readers").into(),
        }
    }

    pub fn folders(&self) -> impl Iterator<Item = &PathBuf> {
        self.folders.iter().map(|(folder, _)| folder)
    }
}
