//! Loads the memory and settings that an `Audience` (a person in a room) may read, as chat cards.

use jiff::tz::TimeZone;
use rust_i18n::t;
use teamhand_protocol::{Button, ButtonStyle, Card, Content, PersonId, Row};

use super::{EntryKind, MemoryEntry, MemoryTarget, storage};
use crate::{
    domain::{ButtonValue, Preference},
    engine::{commands::ActionRequest, directory::RoomNames},
    store::{Audience, Tx},
    text::{code_block, plain_mentions},
};

const MAX_CARD_ROWS: usize = 8;

pub struct ListItem {
    text: String,
    source: String,
    buttons: Vec<Button>,
}

pub(super) fn button(verb: &str, code: &str) -> Button {
    Button {
        label: t!(format!("button.{verb}")).into(),
        value: ButtonValue::Memory { verb: verb.into(), code: code.into() }.to_string(),
        style: ButtonStyle::Plain,
        typed: format!("!{verb} {code}"),
    }
}

/// A setting by its name in words, with its value if it has one.
pub(super) fn setting_text(name: Preference, value: Option<&str>) -> String {
    let name = t!(format!("memory.setting.{}", name.as_str())).into_owned();
    value
        .map_or(name.clone(), |value| t!("memory.setting_value", name = name, value = value).into())
}

/// Looks up the names of the rooms that the person's entries came from, outside any transaction.
pub async fn room_names(request: &ActionRequest<'_>) -> anyhow::Result<RoomNames> {
    let mut tx = request.store.begin().await?;
    let audience = Audience::in_private(&mut tx, &request.by.id, request.place).await?;
    tx.roll_back().await?;
    let entries = storage::memories(request.store.on(), &audience).await?.into_iter().rev();
    let rooms = entries.filter(|entry| !entry.in_private).map(|entry| entry.room).collect();
    Ok(request.directories.room_names(rooms).await)
}

/// Lists the settings, then the entries in the prompt, then the rest, each newest first.
/// Dates are in `zone`, or else in the person's own.
pub async fn items(
    tx: &mut Tx<'_>,
    audience: &Audience,
    rooms: &RoomNames,
    zone: Option<&TimeZone>,
) -> anyhow::Result<Vec<ListItem>> {
    let mut entries = storage::memories(tx.on(), audience).await?;
    entries.reverse();
    entries.sort_by_key(|entry| !entry.is_active());
    let settings = storage::preferences(tx, audience).await?;
    let zone = &zone.cloned().unwrap_or_else(|| settings.time_zone());
    let settings = settings.all().map(|(name, value)| ListItem::setting(name, value));
    Ok(settings
        .chain(entries.iter().map(|it| ListItem::entry(it, audience.accounts(), rooms, zone)))
        .collect())
}

impl ListItem {
    pub fn into_card(self) -> Card {
        let rows = vec![Row::text(self.text), Row::text(self.source)];
        Card { title: String::new(), rows, buttons: self.buttons }
    }

    fn setting(name: Preference, value: &str) -> Self {
        let text = setting_text(name, Some(value));
        let source = t!("memory.kind.setting").into();
        Self { text, source, buttons: vec![button("forget", name.as_str())] }
    }

    /// Makes an entry's item. `accounts` are the reader's, whose own entries get buttons.
    pub fn entry(
        entry: &MemoryEntry,
        accounts: &[PersonId],
        rooms: &RoomNames,
        zone: &TimeZone,
    ) -> Self {
        let kind = match (&entry.kind, entry.archived) {
            (_, true) => t!("memory.kind.archive"),
            (EntryKind::Fact(MemoryTarget::User), _) => t!("memory.kind.profile"),
            (EntryKind::Fact(MemoryTarget::Notes), _) => t!("memory.kind.note"),
            (EntryKind::Fact(MemoryTarget::Room), _) => {
                t!("memory.kind.room", name = entry.by.name)
            }
            (EntryKind::Rule(_), _) => t!("memory.kind.rule"),
            (EntryKind::Correction(_), _) => t!("memory.kind.correction"),
            (EntryKind::Summary, _) => t!("memory.kind.summary"),
        };
        let place = match rooms.get(&entry.room) {
            _ if entry.in_private => t!("memory.in_private"),
            Some(name) => name.into(),
            None => t!("memory.unnamed_room"),
        };
        let mut source =
            format!("{kind} · {place} · {}", entry.at.to_zoned_datetime(zone.clone()).date());
        source.extend(entry.everywhere.then(|| format!(" · {}", t!("memory.everywhere"))));
        let sharing = if entry.everywhere { "unshare" } else { "share" };
        let verbs = ["forget"].into_iter().chain(entry.can_be_shared().then_some(sharing));
        let verbs = verbs.filter(|_| accounts.contains(&entry.by.id));
        let buttons = verbs.map(|verb| button(verb, entry.id.as_str())).collect();
        Self { text: plain_mentions(&entry.text), source, buttons }
    }
}

/// Renders items as short cards. Where the platform truncates rows, the full text goes first.
pub(super) fn list(items: &[ListItem], shows_full_lists: bool) -> Vec<Content> {
    let mut contents = Vec::new();
    for items in items.chunks(MAX_CARD_ROWS) {
        let (mut lines, mut rows) = (Vec::new(), Vec::new());
        for (ListItem { text, source, buttons }, number) in items.iter().zip(1..) {
            let line = format!("{number}. {text}\n{source}");
            rows.push(Row::text(&line));
            rows.extend((!buttons.is_empty()).then(|| Row::Buttons(buttons.clone())));
            lines.push(line);
        }
        if !shows_full_lists {
            contents.push(Content::Notice(code_block(&lines.join("\n"))));
        }
        let card = Card { title: t!("memory.title").into(), rows, buttons: Vec::new() };
        contents.push(Content::Card(card));
    }
    contents
}
