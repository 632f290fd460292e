//! Reads a room's settings and their history, and puts them in words, with names in place of ids.

use itertools::Itertools;
use rust_i18n::t;
use serde_json::Value;
use teamhand_protocol::{Button, ButtonStyle, Card, Place, RoomId, Row};

use crate::{
    domain::{ButtonValue, Listen, Member, RoomSettings},
    engine::{
        budgets::grouped,
        directory::Directories,
        room_rules::{
            Allowlist, MAIN_MODEL, RoomRules, RoomSetup,
            storage::{self, SettingsVersion},
        },
    },
    features::room_search::{self, SearchPolicy},
    store::Store,
    text::local_time,
};

const MAX_VERSIONS_SHOWN: i64 = 10;

#[derive(Clone, Copy)]
pub struct RoomReader<'a> {
    pub store: &'a Store,
    pub directories: Directories<'a>,
    pub rules: &'a RoomRules,
    pub search: &'a SearchPolicy,
}

pub struct RoomView {
    pub place: Place,
    pub name: String,
    pub setup: RoomSetup,
    /// What its owners have set.
    pub chosen: RoomSettings,
    /// None for a room that the bot cannot read.
    pub is_searchable: Option<bool>,
    /// Each setting in force, with its label.
    pub lines: Vec<(String, String)>,
}

pub fn label(setting: &str) -> String {
    t!(format!("room.setting.{setting}")).into()
}

impl RoomReader<'_> {
    /// The rooms that the bot is in and may be used in. Where a platform lists none, they are those
    /// that the store knows of.
    pub async fn all_rooms(&self) -> anyhow::Result<Vec<Place>> {
        let mut all = Vec::new();
        for adapter in self.directories.0 {
            match adapter.rooms() {
                Some(rooms) => all.extend(
                    rooms
                        .list()
                        .await?
                        .iter()
                        .sorted_by_key(|it| &it.name)
                        .map(|it| it.place.clone()),
                ),
                None => all.extend(storage::known_places(self.store, &adapter.route()).await?),
            }
        }
        all.retain(|place| self.search.access.admit_room(place).is_ok());
        Ok(all)
    }

    pub async fn read(&self, place: &Place) -> anyhow::Result<RoomView> {
        let (room, config) = (place.channel_room(), &self.rules.config);
        let SettingsVersion { number, settings: mut chosen, .. } =
            storage::latest(self.store.on(), &room).await?;
        // The index keeps this choice, since a yes lapses when the room turns public or private.
        let (is_searchable, choice) =
            room_search::searchability(self.store.on(), self.search, &room).await?.unzip();
        chosen.searchable = choice.flatten();
        let setup = RoomSetup::new(config, &room, (number, &chosen));

        let owners = self.rules.owners(self.directories, place, &setup).await;
        let mut owners = self.directories.names_of(owners.members()).await;
        owners.push(t!("room.admins").into());
        let or = |text: String, otherwise: &str| {
            if text.is_empty() { t!(otherwise).into() } else { text }
        };
        let list = |list: &Allowlist| or(list.lists().join(&t!("room.within")), "room.all");
        let values = [
            owners.join(", "),
            or(setup.instructions.clone(), "room.none"),
            setup.model.clone().unwrap_or(MAIN_MODEL.into()),
            list(&setup.tools),
            list(&setup.skills),
            list(&setup.collections),
            if setup.listen == Listen::Questions { "questions" } else { "mentions" }.into(),
            t!(if is_searchable == Some(true) { "room.yes" } else { "room.no" }).into(),
            setup.tokens_per_day.map_or(t!("room.no_limit").into(), |it| {
                grouped(it.get().try_into().unwrap_or(i64::MAX))
            }),
        ];
        let line = |(name, value)| match config.is_fixed(&room, name) {
            true => (t!("room.fixed", label = label(name)).into(), value),
            false => (label(name), value),
        };
        let lines = RoomSettings::NAMES.into_iter().zip(values).map(line).collect();
        let name = self.directories.room_name(place).await;
        Ok(RoomView { place: place.clone(), name, setup, chosen, is_searchable, lines })
    }

    /// What the owners had set at that version. None if there is no such version.
    pub async fn chosen_at(
        &self,
        room: &RoomId,
        version: i64,
    ) -> anyhow::Result<Option<RoomSettings>> {
        let found =
            storage::versions(self.store.on(), room, version, 1).await?.pop().unwrap_or_default();
        Ok((found.number == version).then_some(found.settings))
    }

    /// A line for each of the latest changes, newest first: when, by whom, and to which settings.
    pub async fn history(&self, room: &RoomId) -> anyhow::Result<Vec<(i64, String)>> {
        let mut versions =
            storage::versions(self.store.on(), room, i64::MAX, MAX_VERSIONS_SHOWN + 1).await?;
        versions.push(SettingsVersion::default());
        let mut lines = Vec::new();
        for (version, before) in versions.iter().tuple_windows().take(MAX_VERSIONS_SHOWN as usize) {
            let changed = before
                .settings
                .changes_to(&version.settings)
                .keys()
                .map(|name| label(name))
                .join(", ");
            let by = self.directories.names_of(version.by.clone().map(Member::Person)).await;
            let at = local_time(version.at, &self.store.limits.budget_time_zone);
            let mut facts = [t!("room.version", number = version.number).into(), at]
                .into_iter()
                .chain(by)
                .chain([changed]);
            lines.push((version.number, facts.join(" · ")));
        }
        Ok(lines)
    }

    /// One value that owners set, as a card shows it.
    pub async fn value_in_words(&self, settings: &RoomSettings, name: &str) -> String {
        match (settings.get(name), &settings.owners) {
            (Value::Null, _) => t!("room.default").into(),
            (_, Some(owners)) if name == "owners" => {
                let names = self.directories.names_of(owners.clone()).await;
                // People choose their own names, so the ids are shown too.
                let with_id = |(name, id): (String, &Member)| {
                    if name == id.to_string() { name } else { format!("{name} ({id})") }
                };
                names.into_iter().zip(owners).map(with_id).join(", ")
            }
            (value, _) => as_text(&value),
        }
    }

    /// The room's card in the console, with its history and the buttons that change it.
    pub async fn card(&self, place: &Place) -> anyhow::Result<Card> {
        let (view, room) = (self.read(place).await?, place.channel_room());
        let button = |verb: &str, version| Button {
            label: t!(format!("button.{verb}")).into(),
            value: ButtonValue::Room { verb: verb.into(), version, room: room.clone() }.to_string(),
            style: ButtonStyle::Plain,
            typed: String::new(),
        };
        let mut rows = Vec::from_iter(
            view.lines.iter().map(|(label, value)| Row::text(format!("{label}: {value}"))),
        );
        for (version, line) in self.history(&room).await? {
            rows.extend([Row::text(line), Row::Buttons(vec![button("restore", version - 1)])]);
        }
        let title = format!("{} · {}", view.name, place.platform);
        Ok(Card { title, rows, buttons: vec![button("edit", view.setup.version)] })
    }
}

/// A setting's value as a person would type it.
pub fn as_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(as_text).join(", "),
        other => other.to_string(),
    }
}
