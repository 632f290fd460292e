//! Checks a change to a room's settings against the configuration's ceiling, shows it as a difference,
//! and stores it. It does not check who makes it.

use std::sync::Arc;

use async_trait::async_trait;
use itertools::Itertools;
use rust_i18n::t;
use teamhand_protocol::{PersonId, Place};
use teamhand_text::clip;

use super::view::{RoomReader, RoomView, label};
use crate::{
    domain::{Listen, RoomSettings, Session, SettingChanges},
    engine::{
        room_rules::{Allowlist, MAX_INSTRUCTIONS_CHARS, storage},
        tools::FeatureWrite,
    },
    features::room_search::{self, SearchPolicy},
    store::Tx,
    text::inline_code,
};

const MAX_LIST_ENTRIES: usize = 50;
const MAX_ENTRY_CHARS: usize = 130;

/// Returns the settings as they would be, or why they cannot be.
pub fn check(
    reader: &RoomReader<'_>,
    room: &RoomView,
    changes: &SettingChanges,
) -> Result<RoomSettings, String> {
    let (id, config) = (room.place.channel_room(), &reader.rules.config);
    if let Some(name) = changes.keys().find(|name| config.is_fixed(&id, name)) {
        return Err(t!("room.refused.fixed", label = label(name)).into());
    }
    let invalid = |cause: String| {
        t!("room.refused.invalid", cause = inline_code(&clip(&cause, 300))).into_owned()
    };
    let (new, ceiling) =
        (RoomSettings::default().with(changes).map_err(invalid)?, config.defaults());
    reader
        .rules
        .groups
        .check(new.owners.iter().flatten())
        .map_err(|why| invalid(format!("owners {why}")))?;
    for (list, limit) in [
        (&new.tools, &ceiling.tools),
        (&new.skills, &ceiling.skills),
        (&new.collections, &ceiling.collections),
    ] {
        check_list(list.as_deref().unwrap_or_default(), limit)?;
    }
    let (models, can_read) = (
        config.models_for(&id),
        reader.directories.adapter(room.place.platform).is_some_and(|it| it.rooms().is_some()),
    );
    let why_not = match (&new, ceiling.tokens_per_day) {
        (RoomSettings { instructions: Some(text), .. }, _)
            if text.chars().count() > MAX_INSTRUCTIONS_CHARS =>
        {
            t!("room.refused.long", limit = MAX_INSTRUCTIONS_CHARS)
        }
        (RoomSettings { owners: Some(owners), .. }, _) if owners.len() > MAX_LIST_ENTRIES => {
            t!("room.refused.long_list", limit = MAX_LIST_ENTRIES)
        }
        (RoomSettings { model: Some(model), .. }, _) if !models.contains(model) => {
            t!("room.refused.model", models = models.join(", "))
        }
        (RoomSettings { listen: Some(Listen::Questions), .. }, _) if !can_read => {
            t!("room.refused.listen")
        }
        (RoomSettings { searchable: Some(_), .. }, _) if room.is_searchable.is_none() => {
            t!("room_search.unknown_room")
        }
        (RoomSettings { tokens_per_day: Some(tokens), .. }, Some(most)) if *tokens > most => {
            t!("room.refused.budget", limit = most)
        }
        _ => return room.chosen.with(changes),
    };
    Err(why_not.into())
}

fn check_list(list: &[String], ceiling: &Option<Vec<String>>) -> Result<(), String> {
    if list.len() > MAX_LIST_ENTRIES || list.iter().any(|name| name.len() > MAX_ENTRY_CHARS) {
        return Err(t!("room.refused.long_list", limit = MAX_LIST_ENTRIES).into());
    }
    // A pattern may reach past the ceiling, which then limits it.
    let allowed = Allowlist::new(ceiling);
    match list.iter().find(|name| !name.contains('*') && *name != "none" && !allowed.allows(name)) {
        Some(name) => Err(t!(
            "room.refused.outside",
            name = inline_code(name),
            allowed = allowed.lists().join("")
        )
        .into()),
        None => Ok(()),
    }
}

/// Each setting that changes, with its old and its new value.
pub async fn difference(reader: &RoomReader<'_>, room: &RoomView, after: &RoomSettings) -> String {
    let mut parts = vec![t!("room.change_title", room = room.name).into_owned()];
    for name in room.chosen.changes_to(after).keys() {
        let (old, new) = (
            reader.value_in_words(&room.chosen, name).await,
            reader.value_in_words(after, name).await,
        );
        let marked =
            |mark: &str, text: &str| text.lines().map(|line| format!("{mark} {line}")).join("\n");
        parts.push(format!("{}\n{}\n{}", label(name), marked("-", &old), marked("+", &new)));
    }
    let replaces_managers = room.setup.is_owned_by_managers && after.owners.is_some();
    parts.extend(replaces_managers.then(|| t!("room.replaces_managers").into()));
    parts.join("\n\n")
}

/// A checked change, ready to be stored.
#[derive(Debug)]
pub struct SettingsChange {
    pub place: Place,
    pub by: PersonId,
    pub changes: SettingChanges,
    pub search: Arc<SearchPolicy>,
}

impl SettingsChange {
    /// Returns the new version's number.
    pub async fn apply(&self, tx: &mut Tx<'_>) -> anyhow::Result<i64> {
        if let Some(choice) = self.changes.get("searchable") {
            room_search::record_choice(
                tx,
                &self.search,
                &self.place.channel_room(),
                choice.as_bool(),
            )
            .await?;
        }
        storage::save(tx, &self.place, &self.by, &self.changes).await
    }
}

#[async_trait]
impl FeatureWrite for SettingsChange {
    async fn store(&self, tx: &mut Tx<'_>, _: &Session) -> anyhow::Result<()> {
        self.apply(tx).await.map(drop)
    }
}
