//! The card that shows what a run changed in memory. A run has one, which is updated in place. It
//! has Undo for changes that may be unwanted, and Use everywhere for preferences of style.

use async_trait::async_trait;
use rust_i18n::t;
use teamhand_protocol::{
    Button, ButtonStyle, Card, Content, Destination, Person, Place, Row, Span,
};

use super::{
    MemoryEntry,
    change::{MemoryChange, PreferenceChange},
    listing::{button, setting_text},
    storage,
};
use crate::{
    domain::{ButtonValue, EntryId, RunId, Session, add_optional_buttons, random_code},
    engine::tools::FeatureWrite,
    store::{
        Tx,
        outbox::{self, Outgoing},
    },
    text::plain_mentions,
};

/// What one card can show in full on every platform. Further changes get a further card, so that
/// many of them cannot hide one.
const MAX_ROWS: usize = 14;
const MAX_CHARS: usize = 2_500;

/// What a card shows.
#[derive(Clone)]
pub struct MemoryNotice {
    pub code: String,
    pub place: Place,
    /// What Undo takes back.
    pub change: MemoryChange,
    /// The preferences of style that it offers to use everywhere. The list only grows.
    pub offered: Vec<EntryId>,
}

/// A change that the agent makes, with what its card is to show of it.
#[derive(Debug)]
pub struct MemoryWrite {
    pub change: MemoryChange,
    pub run: RunId,
    pub by: Person,
    /// Others will read it, or untrusted text may have talked the model into it.
    pub needs_undo: bool,
    pub offered: Option<EntryId>,
}

#[async_trait]
impl FeatureWrite for MemoryWrite {
    async fn store(&self, tx: &mut Tx<'_>, session: &Session) -> anyhow::Result<()> {
        let Self { change, run, by, needs_undo, offered } = self;
        if !needs_undo && offered.is_none() {
            return storage::remember(tx, &session.owner, change).await;
        }
        // It is read before the change is stored, which takes forgotten entries out of it.
        storage::lock_for(tx, &session.owner, change).await?;
        let earlier = storage::notice_of_run(tx, &session.owner, run).await?;
        storage::remember(tx, &session.owner, change).await?;
        let mut joined = None;
        if let Some(notice) = earlier.map(|it| self.added_to(it)) {
            let rows = notice.card(tx, by).await?.rows;
            let chars: usize = rows.iter().map(|row| row.plain().chars().count()).sum();
            joined = (rows.len() <= MAX_ROWS && chars <= MAX_CHARS).then_some(notice);
        }
        let notice = joined.unwrap_or_else(|| {
            let (code, place) = (random_code(12), session.place.clone());
            self.added_to(MemoryNotice {
                code,
                place,
                change: MemoryChange::default(),
                offered: Vec::new(),
            })
        });
        storage::save_notice(tx, &session.owner, run, &notice).await?;
        notice.show(tx, by).await
    }
}

impl MemoryWrite {
    fn added_to(&self, mut notice: MemoryNotice) -> MemoryNotice {
        if self.needs_undo {
            notice.change.append(&self.change);
        }
        let offered = self.offered.clone().filter(|id| !notice.offered.contains(id));
        notice.offered.extend(offered);
        notice
    }
}

impl MemoryNotice {
    /// Posts the card, or updates it. `by` is the person for whom the run acts.
    pub async fn show(&self, tx: &mut Tx<'_>, by: &Person) -> anyhow::Result<()> {
        let card = self.card(tx, by).await?;
        self.post(tx, by, card).await
    }

    pub async fn show_undone(&self, tx: &mut Tx<'_>, by: &Person) -> anyhow::Result<()> {
        let mut card = self.changes_card(by, &[]);
        card.rows.push(Row::text(t!("memory.undone")));
        self.post(tx, by, card).await
    }

    async fn post(&self, tx: &mut Tx<'_>, by: &Person, card: Card) -> anyhow::Result<()> {
        let card = Outgoing::new(Destination::Place(self.place.clone()), Content::Card(card));
        outbox::post(tx, &by.id, &self.place, &card.in_live_slot(format!("memory/{}", self.code)))
            .await
    }

    async fn card(&self, tx: &mut Tx<'_>, by: &Person) -> anyhow::Result<Card> {
        let offered = storage::offered_entries(tx, self).await?;
        let mut card = self.changes_card(by, &offered);
        let mut buttons =
            Vec::from_iter((!self.change.is_empty()).then(|| button("undo", &self.code)));
        let line = |entry: &MemoryEntry| {
            let key = if entry.everywhere { "memory.style_everywhere" } else { "memory.style" };
            Row::text(t!(key, text = plain_mentions(&entry.text)))
        };
        card.rows.extend(offered.iter().map(line));
        if offered.iter().any(|entry| !entry.everywhere) {
            card.rows
                .extend([Row::text(t!("memory.style_only_here")), Row::text(t!("everywhere.who"))]);
            buttons.push(self.everywhere_button());
        }
        if card.rows.is_empty() {
            card.rows.push(Row::text(t!("memory.taken_back")));
        }
        add_optional_buttons(&mut card, buttons, &self.place);
        Ok(card)
    }

    /// Its code counts the entries on the card, so that it covers none that is added later.
    fn everywhere_button(&self) -> Button {
        let code = format!("{}-{}", self.code, self.offered.len());
        let typed = format!("!share {code} yes");
        let value = ButtonValue::Memory { verb: "confirm".into(), code }.to_string();
        Button { label: t!("button.share").into(), value, style: ButtonStyle::Plain, typed }
    }

    /// The changes that Undo takes back, except for adding the `offered` entries, which follow.
    fn changes_card(&self, by: &Person, offered: &[MemoryEntry]) -> Card {
        let (mut of_room, mut own) = (Vec::new(), Vec::new());
        for pair in &self.change.entries {
            let (key, entry) = match pair {
                (None, Some(added)) if offered.iter().all(|it| it.id != added.id) => {
                    ("memory.added", added)
                }
                (Some(removed), None) if removed.target().is_some() => ("memory.removed", removed),
                (Some(archived), Some(_)) => ("memory.archived", archived),
                _ => continue,
            };
            let rows = if entry.is_of_room() { &mut of_room } else { &mut own };
            rows.push(Row::text(t!(key, text = plain_mentions(&entry.text))));
        }
        own.extend(self.change.settings.iter().map(
            |PreferenceChange { name, before, after, .. }| {
                let key = if after.is_some() { "memory.added" } else { "memory.removed" };
                Row::text(t!(
                    key,
                    text = setting_text(*name, after.as_deref().or(before.as_deref()))
                ))
            },
        ));
        let mut card = match of_room.is_empty() {
            true => Card { title: t!("memory.changed_title").into(), ..Card::default() },
            false => room_card(by, &t!("memory.changed_room_notes"), of_room),
        };
        if !self.change.settings.is_empty() || self.change.touched().any(|it| !it.is_of_room()) {
            card.rows.push(Row::text(t!("memory.after_untrusted")));
        }
        card.rows.extend(own);
        card
    }
}

/// Tells a room what somebody did to its notes.
pub(super) fn room_card(by: &Person, action: &str, mut rows: Vec<Row>) -> Card {
    rows.insert(0, Row::Text(vec![Span::Person(by.clone()), Span::Text(action.into())]));
    Card { title: t!("memory.room_title").into(), rows, buttons: Vec::new() }
}
