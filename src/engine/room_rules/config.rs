//! Defines `[rooms]`. A room's own table fixes settings, and `[rooms.default]` gives the defaults and
//! the ceiling within which owners choose.

use std::{collections::BTreeMap, sync::LazyLock};

use itertools::Itertools;
use serde::Deserialize;
use teamhand_protocol::RoomId;

use crate::{
    domain::{Groups, Listen, RoomSettings},
    engine::access,
};

/// The name by which settings refer to `[model]` itself.
pub const MAIN_MODEL: &str = "main";
pub const MAX_INSTRUCTIONS_CHARS: usize = 3_000;

#[derive(Clone, Debug, Default, Deserialize)]
pub struct RoomsConfig(BTreeMap<RoomKey, RoomSettings>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
enum RoomKey {
    Default,
    Room(RoomId),
}

impl TryFrom<String> for RoomKey {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.as_str() {
            "default" => Ok(Self::Default),
            _ => access::room(text).map(Self::Room).map_err(|cause| cause + ", or default"),
        }
    }
}

static UNSET: LazyLock<RoomSettings> = LazyLock::new(RoomSettings::default);

impl RoomsConfig {
    pub fn defaults(&self) -> &RoomSettings {
        self.0.get(&RoomKey::Default).unwrap_or(&UNSET)
    }

    pub fn fixed(&self, room: &RoomId) -> &RoomSettings {
        self.0.get(&RoomKey::Room(room.clone())).unwrap_or(&UNSET)
    }

    pub fn tables(&self) -> impl Iterator<Item = &RoomSettings> {
        self.0.values()
    }

    /// The rooms that have a table of their own.
    pub fn rooms(&self) -> impl Iterator<Item = &RoomId> {
        self.0
            .keys()
            .filter_map(|key| if let RoomKey::Room(room) = key { Some(room) } else { None })
    }

    /// The models that a room's owners may choose from.
    pub fn models_for(&self, room: &RoomId) -> Vec<String> {
        let listed = self.fixed(room).models.as_ref().or(self.defaults().models.as_ref());
        listed
            .cloned()
            .unwrap_or_else(|| vec![self.defaults().model.as_deref().unwrap_or(MAIN_MODEL).into()])
    }

    /// Every model that some room may use, besides the main one.
    pub fn other_models(&self) -> impl Iterator<Item = &String> {
        let named =
            self.tables().flat_map(|table| table.models.iter().flatten().chain(&table.model));
        named.filter(|name| *name != MAIN_MODEL).unique()
    }

    /// Whether owners have no say in the setting of this name.
    pub fn is_fixed(&self, room: &RoomId, name: &str) -> bool {
        let is_off_everywhere = match name {
            "listen" => self.defaults().listen == Some(Listen::Mentions),
            "searchable" => self.defaults().searchable == Some(false),
            _ => false,
        };
        is_off_everywhere || !self.fixed(room).get(name).is_null()
    }

    pub(super) fn check(&self, groups: &Groups) -> anyhow::Result<()> {
        for (key, table) in &self.0 {
            let heading = match key {
                RoomKey::Default => "[rooms.default]".into(),
                RoomKey::Room(room) => format!("[rooms.\"{room}\"]"),
            };
            groups
                .check(table.owners.iter().flatten())
                .map_err(|why| anyhow::anyhow!("{heading}: `owners` {why}"))?;
            let length = table.instructions.as_ref().map_or(0, |text| text.chars().count());
            anyhow::ensure!(
                length <= MAX_INSTRUCTIONS_CHARS,
                "{heading}: `instructions` has over {MAX_INSTRUCTIONS_CHARS} characters, and goes into every request. Shorten it."
            );
        }
        Ok(())
    }
}
