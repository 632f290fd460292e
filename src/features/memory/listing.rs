//! Loads a person's memory entries and settings, and renders them as cards with buttons.

use rust_i18n::t;
use teamhand_protocol::{Button, ButtonStyle, Card, Content, PersonId, Row};

use super::{EntryKind, MemoryEntry, MemoryTarget, storage};
use crate::{
    domain::{ButtonValue, Preference},
    store::{Audience, Tx},
    text::code_block,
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

/// Lists the settings, then the entries in the prompt, then the rest, each newest first.
pub async fn items(tx: &mut Tx<'_>, audience: &Audience) -> anyhow::Result<Vec<ListItem>> {
    let mut entries = storage::memories_in(tx, audience).await?;
    entries.reverse();
    entries.sort_by_key(|entry| !entry.is_active());
    let settings = storage::preferences(tx, audience).await?;
    let settings = settings.all().map(|(name, value)| ListItem::setting(name, value));
    Ok(settings.chain(entries.iter().map(|it| ListItem::entry(it, audience.accounts()))).collect())
}

impl ListItem {
    pub fn into_card(self) -> Card {
        Card {
            title: String::new(),
            rows: vec![Row::text(self.text), Row::text(self.source)],
            buttons: self.buttons,
        }
    }

    pub fn setting(name: Preference, value: &str) -> Self {
        let (text, source) =
            (format!("{}: {value}", name.as_str()), t!("memory.kind.setting").into());
        Self { text, source, buttons: vec![button("forget", name.as_str())] }
    }

    /// Makes an entry's item. `accounts` are the reader's, whose own entries get buttons.
    pub fn entry(entry: &MemoryEntry, accounts: &[PersonId]) -> Self {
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
        let place =
            if entry.in_private { t!("memory.in_private") } else { entry.room.as_str().into() };
        let mut source = format!("{kind} · {place} · {}", entry.at.strftime("%F"));
        source.extend(entry.everywhere.then(|| format!(" · {}", t!("memory.everywhere"))));
        let sharing = if entry.everywhere { "unshare" } else { "share" };
        let verbs = ["forget"].into_iter().chain(entry.can_be_shared().then_some(sharing));
        let verbs = verbs.filter(|_| accounts.contains(&entry.by.id));
        Self {
            text: entry.text.clone(),
            source,
            buttons: verbs.map(|it| button(it, entry.id.as_str())).collect(),
        }
    }
}

impl MemoryEntry {
    pub(super) fn can_be_shared(&self) -> bool {
        self.target().is_some() && !self.is_of_room()
    }
}

/// Renders items as short cards. Where the platform truncates rows, the full text goes first.
pub(super) fn list(items: &[ListItem], shows_full_lists: bool) -> Vec<Content> {
    let mut contents = Vec::new();
    for items in items.chunks(MAX_CARD_ROWS) {
        let lines = items
            .iter()
            .zip(1..)
            .map(|(it, number)| format!("{number}. {}\n{}", it.text, it.source));
        let lines: Vec<_> = lines.collect();
        contents
            .extend((!shows_full_lists).then(|| Content::Notice(code_block(&lines.join("\n")))));
        let rows = lines.into_iter().zip(items).flat_map(|(line, item)| {
            let buttons = (!item.buttons.is_empty()).then(|| Row::Buttons(item.buttons.clone()));
            [Row::text(line)].into_iter().chain(buttons)
        });
        contents.push(Content::Card(Card {
            title: t!("memory.title").into(),
            rows: rows.collect(),
            buttons: Vec::new(),
        }));
    }
    contents
}
