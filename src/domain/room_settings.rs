//! A room's settings, as a table of the configuration or the room's owners give them.

use std::num::NonZeroU64;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use serde_with::skip_serializing_none;

use super::Member;

/// Each setting is None where it is not set.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RoomSettings {
    pub owners: Option<Vec<Member>>,
    pub instructions: Option<String>,
    pub model: Option<String>,
    /// The models that owners may choose from. Only the configuration sets it.
    pub models: Option<Vec<String>>,
    pub tools: Option<Vec<String>>,
    pub skills: Option<Vec<String>>,
    pub collections: Option<Vec<String>>,
    pub listen: Option<Listen>,
    pub searchable: Option<bool>,
    pub tokens_per_day: Option<NonZeroU64>,
}

/// Which of a room's messages the bot answers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Listen {
    #[default]
    Mentions,
    /// Also questions to the room, if it has a source for the answer.
    Questions,
}

/// New values of settings, by name. Null resets one.
pub type SettingChanges = Map<String, Value>;

impl RoomSettings {
    /// The settings that owners can change.
    pub const NAMES: [&str; 9] = [
        "owners",
        "instructions",
        "model",
        "tools",
        "skills",
        "collections",
        "listen",
        "searchable",
        "tokens_per_day",
    ];

    /// A setting by its name. It is null where it is not set.
    pub fn get(&self, name: &str) -> Value {
        serde_json::to_value(self).map(|mut all| all[name].take()).unwrap_or_default()
    }

    pub fn with(&self, changes: &SettingChanges) -> Result<Self, String> {
        let value = |name: &str| changes.get(name).cloned().unwrap_or_else(|| self.get(name));
        let all = Map::from_iter(Self::NAMES.map(|name| (name.to_owned(), value(name))));
        Self::deserialize(all).map_err(|error| error.to_string())
    }

    /// The changes that turn these settings into `other`.
    pub fn changes_to(&self, other: &Self) -> SettingChanges {
        let differing = Self::NAMES.into_iter().filter(|name| self.get(name) != other.get(name));
        differing.map(|name| (name.to_owned(), other.get(name))).collect()
    }
}
