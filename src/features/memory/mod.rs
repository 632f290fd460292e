//! Types for what the agent remembers about a person or a room between conversations. An audience
//! is the person who asks and the room that they ask in, which decide what may be read.

mod announcement;
mod change;
mod commands;
mod context;
mod extraction;
mod feature;
mod forgotten;
mod listing;
mod prompt;
mod screen;
mod storage;
mod tool;

use std::num::NonZeroU32;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use teamhand_protocol::{Mention, Person, RoomId};

pub use self::{
    feature::MemoryFeature,
    forgotten::ForgottenEntries,
    listing::{EntryLabels, ListItem, items, rooms_of_entries},
};
use crate::{
    domain::{EntryId, Preference, Preferences, Session, SessionId, random_code},
    store::Audience,
    text::plain_mentions,
};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MemoryConfig {
    profile_characters: NonZeroU32,
    notes_characters: NonZeroU32,
    room_characters: NonZeroU32,
    /// Whether the small model extracts memories from idle conversations.
    pub extract: bool,
    pub seconds_until_quiet: u32,
}

impl Default for MemoryConfig {
    fn default() -> Self {
        Self {
            profile_characters: const { NonZeroU32::new(1_375).unwrap() },
            notes_characters: const { NonZeroU32::new(2_200).unwrap() },
            room_characters: const { NonZeroU32::new(2_200).unwrap() },
            extract: true,
            seconds_until_quiet: 600,
        }
    }
}

impl MemoryConfig {
    pub fn capacity(&self, target: MemoryTarget) -> usize {
        let characters = match target {
            MemoryTarget::User => self.profile_characters,
            MemoryTarget::Notes => self.notes_characters,
            MemoryTarget::Room => self.room_characters,
        };
        characters.get() as usize
    }

    pub fn max_entry_chars(&self, target: MemoryTarget) -> usize {
        self.capacity(target).min(1_000)
    }
}

/// A store: a size-limited part of memory that is always in the prompt. `User` is the profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MemoryTarget {
    User,
    Notes,
    Room,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EntryKind {
    Fact(MemoryTarget),
    /// A rule merged from corrections on this subject. It counts against the notes' capacity.
    Rule(String),
    /// One correction of the agent on this subject. Repeated ones are merged into a rule.
    Correction(String),
    /// What the person talked about in one stretch of a conversation.
    Summary,
}

/// One thing that is remembered. Its text is immutable: a change creates a new entry.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MemoryEntry {
    pub id: EntryId,
    pub kind: EntryKind,
    pub text: String,
    /// Whose it is, and where and when it came from.
    pub by: Person,
    pub room: RoomId,
    pub in_private: bool,
    pub session: SessionId,
    pub at: Timestamp,
    /// For an extracted entry, when the messages that it came from began. Those of release 0.1.0
    /// have it only if they are summaries.
    pub covers_since: Option<Timestamp>,
    /// Its owner has chosen to use it in every room.
    pub everywhere: bool,
    /// It was evicted from a full store, so it is left out of the prompt but can still be recalled.
    pub archived: bool,
}

impl MemoryEntry {
    pub fn new(kind: EntryKind, text: String, by: &Person, session: &Session) -> Self {
        Self {
            id: EntryId::new(random_code(12)),
            kind,
            text,
            by: by.clone(),
            room: session.place.room(),
            in_private: session.place.kind == teamhand_protocol::RoomKind::Direct,
            session: session.id,
            at: Timestamp::now(),
            covers_since: None,
            everywhere: false,
            archived: false,
        }
    }

    /// The store whose capacity it counts against, or did before it was archived.
    pub fn target(&self) -> Option<MemoryTarget> {
        match self.kind {
            EntryKind::Fact(target) => Some(target),
            EntryKind::Rule(_) => Some(MemoryTarget::Notes),
            EntryKind::Correction(_) | EntryKind::Summary => None,
        }
    }

    pub fn is_active(&self) -> bool {
        !self.archived && self.target().is_some()
    }

    fn can_be_shared(&self) -> bool {
        self.target().is_some() && !self.is_of_room()
    }

    /// Whether the person may change it without being an owner of its room.
    pub fn is_editable_by(&self, person: &Audience) -> bool {
        !self.is_of_room() || person.accounts().contains(&self.by.id)
    }

    pub fn is_of_room(&self) -> bool {
        self.kind == EntryKind::Fact(MemoryTarget::Room)
    }

    /// Whether its owner's entry applies in the audience's room. It repeats the room check of the
    /// SQL filter `IN_AUDIENCE`, for entries that come from the cache or were read by id.
    fn reaches(&self, audience: &Audience) -> bool {
        self.everywhere || audience.sees_other_rooms() || self.room == *audience.room()
    }

    /// Whether this is the summary of the messages that the other entry came from.
    fn summarises(&self, other: &Self) -> bool {
        let covered = self.covers_since.is_some_and(|since| (since..=self.at).contains(&other.at));
        let kinds = self.kind == EntryKind::Summary && other.kind != EntryKind::Summary;
        kinds && covered && self.session == other.session
    }

    pub fn size(&self) -> usize {
        self.text.chars().count()
    }

    pub fn contains_words(&self, words: &str) -> bool {
        let plain = |text: &str| plain_mentions(text).to_lowercase();
        let words = words.trim();
        // A mention that a person types may have no name, or a newer one than the entry's.
        let mentions = |wanted: Mention| {
            Mention::find_all(&self.text).any(|(_, it)| it.target == wanted.target)
        };
        let whole = Mention::find_all(words).find(|(range, _)| range.len() == words.len());
        whole.is_some_and(|(_, wanted)| mentions(wanted))
            || plain(&self.text).contains(&plain(words))
    }
}

/// The memory entries and preferences that are visible to one person in one room.
#[derive(Debug, Default)]
pub struct Memory {
    /// Changes with every write that this audience could see. Empty if there never was one.
    pub version: String,
    pub preferences: Preferences,
    /// What `preferences` was merged from.
    settings: Vec<storage::TimedSetting>,
    /// Oldest first.
    pub entries: Vec<MemoryEntry>,
    pub has_archive: bool,
}

impl Memory {
    pub fn in_store(&self, target: MemoryTarget) -> impl DoubleEndedIterator<Item = &MemoryEntry> {
        self.entries.iter().filter(move |entry| entry.target() == Some(target))
    }

    fn set_since(&self, name: Preference, time: Timestamp) -> bool {
        self.settings.iter().any(|(at, set, _)| *set == name && *at > time.as_millisecond())
    }

    /// The newest entries that fit each store. A DM sees those of every room, which can be more.
    pub fn fitting(&self, config: &MemoryConfig) -> Vec<EntryId> {
        let mut fitting = Vec::new();
        for target in [MemoryTarget::Room, MemoryTarget::Notes, MemoryTarget::User] {
            let newest_first = self.in_store(target).rev();
            fitting.extend(newest_first.scan(config.capacity(target), |left, entry| {
                *left = left.checked_sub(entry.size())?;
                Some(entry.id.clone())
            }));
        }
        fitting.reverse();
        fitting
    }
}
