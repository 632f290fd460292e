//! Works out the settings that are in force in a room. What its owners chose counts only as far as
//! today's configuration allows, so a lower ceiling needs no change to what is stored.

use std::num::NonZeroU64;

use itertools::Itertools;
use teamhand_protocol::RoomId;
use wildmatch::WildMatch;

use super::config::RoomsConfig;
use crate::domain::{Listen, Member, RoomSettings};

/// The default is that of a DM, which has no settings.
#[derive(Clone, Debug, Default)]
pub struct RoomSetup {
    /// The version of the owners' settings, which is 0 before their first change.
    pub version: i64,
    /// The owners besides the admins.
    pub owners: Vec<Member>,
    /// Nobody is named for this room, so whoever manages it on its platform owns it.
    pub is_owned_by_managers: bool,
    pub instructions: String,
    pub model: Option<String>,
    pub tools: Allowlist,
    pub skills: Allowlist,
    pub collections: Allowlist,
    pub listen: Listen,
    pub tokens_per_day: Option<NonZeroU64>,
}

impl RoomSetup {
    pub fn new(
        config: &RoomsConfig,
        room: &RoomId,
        (version, chosen): (i64, &RoomSettings),
    ) -> Self {
        let (default, fixed) = (config.defaults(), config.fixed(room));
        let list = |of: fn(&RoomSettings) -> &Option<Vec<String>>| {
            Allowlist::new(of(default).iter().chain(of(fixed).as_ref().or(of(chosen).as_ref())))
        };
        let owners = fixed.owners.as_ref().or(chosen.owners.as_ref());
        let instructions = fixed.instructions.as_ref().or(chosen.instructions.as_ref());
        let model = chosen.model.as_ref().filter(|model| config.models_for(room).contains(model));
        let listen = chosen.listen.filter(|_| !config.is_fixed(room, "listen"));
        let lowest_budget = chosen.tokens_per_day.into_iter().chain(default.tokens_per_day).min();
        Self {
            version,
            owners: default.owners.iter().chain(owners).flatten().cloned().collect(),
            is_owned_by_managers: owners.is_none(),
            instructions: default
                .instructions
                .iter()
                .chain(instructions)
                .map(|it| it.trim())
                .join("\n\n"),
            model: fixed.model.as_ref().or(model).or(default.model.as_ref()).cloned(),
            tools: list(|it| &it.tools),
            skills: list(|it| &it.skills),
            collections: list(|it| &it.collections),
            listen: fixed.listen.or(listen).or(default.listen).unwrap_or_default(),
            tokens_per_day: fixed.tokens_per_day.or(lowest_budget),
        }
    }
}

/// Lists of patterns, each of which has to match. With no list it allows everything.
#[derive(Clone, Debug, Default)]
pub struct Allowlist(Vec<Vec<WildMatch>>);

impl Allowlist {
    pub fn new<'l>(lists: impl IntoIterator<Item = &'l Vec<String>>) -> Self {
        let compile = |list: &Vec<String>| {
            list.iter().map(|it| WildMatch::new_case_insensitive(it)).collect()
        };
        Self(lists.into_iter().map(compile).collect())
    }

    pub fn allows_everything(&self) -> bool {
        self.0.is_empty()
    }

    pub fn allows(&self, name: &str) -> bool {
        self.allows_by(|pattern| pattern.matches(name))
    }

    pub fn allows_by(&self, matches: impl Fn(&WildMatch) -> bool) -> bool {
        self.0.iter().all(|list| list.iter().any(&matches))
    }

    /// Each list, as it was written.
    pub fn lists(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|list| list.iter().join(", "))
    }
}
