//! Renders memory entries as prompt text and as files under `/memories/`. The journal holds only
//! markers with ids, expanded for each request, so a forgotten entry is gone from the next one.

use std::{borrow::Cow, collections::HashMap, sync::LazyLock};

use itertools::Itertools;
use regex::{Captures, Regex};
use teamhand_llm::Message;
use teamhand_text::one_line;

use super::{EntryKind, MemoryEntry, MemoryTarget};
use crate::{
    domain::{Conversation, EntryId, fence},
    text::pattern,
};

const MARK: &str = "<teamhand-memory ";
static MARKER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"<teamhand-memory (\w+) ([0-9a-z ]*)/>\n?"));

/// Why a message names some entries.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum EntryMarker {
    /// They were learned elsewhere since the conversation began.
    News,
    Recall,
}

impl EntryMarker {
    /// Returns the marker that stands for the entries in the journal. None if there are none.
    pub fn of(self, ids: &[EntryId]) -> Option<String> {
        (!ids.is_empty()).then(|| format!("{MARK}{self} {}/>", ids.iter().join(" ")))
    }
}

fn with_markers(message: &Message) -> Option<&str> {
    match message {
        Message::User { text, .. } if text.contains(MARK) => Some(text),
        _ => None,
    }
}

/// Every entry that the messages name.
pub fn mentioned(messages: &[Message]) -> impl Iterator<Item = EntryId> {
    let markers =
        messages.iter().filter_map(with_markers).flat_map(|text| MARKER.captures_iter(text));
    markers.flat_map(|marker| marker[2].split_whitespace().map(EntryId::new).collect::<Vec<_>>())
}

/// The entries that a conversation names. None for one that is gone or may not be read here.
#[derive(Default)]
pub struct ResolvedEntries(pub HashMap<EntryId, Option<MemoryEntry>>);

impl ResolvedEntries {
    /// Inserts the pinned entries, which lead the prompt, into the first message, and replaces each
    /// marker with its entries' text. `filled` is the conversation's messages, or a copy of them.
    pub fn fill_in(&self, conversation: &Conversation, filled: &mut Cow<'_, [Message]>) {
        let pinned = conversation.pinned.as_deref().unwrap_or_default();
        let words = |marker: &Captures<'_>| {
            let ids = marker[2].split_whitespace().map(EntryId::new);
            self.block(&marker[1], ids.filter(|id| !pinned.contains(id)))
        };
        for (at, message) in conversation.messages.iter().enumerate() {
            let Some(marked) = with_markers(message) else { continue };
            if let Message::User { text, .. } = &mut filled.to_mut()[at] {
                *text = MARKER.replace_all(marked, &words).into_owned();
            }
        }
        let block = self.block("memory", pinned.iter().cloned());
        if !block.is_empty()
            && let Some(Message::User { text, .. }) = filled.to_mut().first_mut()
        {
            text.insert_str(fence::end_of_first_note(text), &format!("\n{}", block.trim_end()));
        }
    }

    /// Renders own entries in memory tags, and room notes, which anybody can write, in data tags.
    fn block(&self, why: &str, ids: impl Iterator<Item = EntryId>) -> String {
        let entries = ids.filter_map(|id| self.0.get(&id)?.as_ref());
        let (of_room, own): (Vec<_>, Vec<_>) = entries.partition(|entry| entry.is_of_room());
        let heading = match why {
            "memory" => {
                "What you remember of the person. Where two entries differ, the later holds."
            }
            "news" => "You have since learned this of the person.",
            _ => "Recalled from the past. It may be out of date, or beside the point.",
        };
        let mut block = String::new();
        if !own.is_empty() {
            block += &fence::memory(why, &format!("{heading}\n{}", lines(own)));
            block.push('\n');
        }
        if !of_room.is_empty() {
            block += &fence::data("room-notes", &lines(of_room));
            block.push('\n');
        }
        block
    }
}

fn lines<'e>(entries: impl IntoIterator<Item = &'e MemoryEntry>) -> String {
    let line = |entry: &MemoryEntry| {
        let what = match &entry.kind {
            EntryKind::Fact(MemoryTarget::User) => "user",
            EntryKind::Fact(MemoryTarget::Notes) => "notes",
            EntryKind::Fact(MemoryTarget::Room) => {
                &format!("by {:?}", one_line(&entry.by.name, 40))
            }
            EntryKind::Rule(_) => "notes, standing rule",
            EntryKind::Correction(_) => "correction",
            EntryKind::Summary => "past conversation",
        };
        format!("- ({what}, {}) {}", entry.at.strftime("%F"), entry.text)
    };
    entries.into_iter().map(line).join("\n")
}

/// The name of the file under `/memories/` that shows the entry.
pub fn file_of(entry: &MemoryEntry) -> &'static str {
    match (&entry.kind, entry.archived) {
        (EntryKind::Summary, _) => "conversations.md",
        (_, true) => "archive.md",
        (EntryKind::Fact(MemoryTarget::User), _) => "profile.md",
        (EntryKind::Fact(MemoryTarget::Room), _) => "room.md",
        (EntryKind::Fact(MemoryTarget::Notes), _) => "notes.md",
        (EntryKind::Rule(_) | EntryKind::Correction(_), _) => "notes.md",
    }
}

pub fn file(entries: &[MemoryEntry], name: &str) -> Option<String> {
    Some(lines(entries.iter().filter(|entry| file_of(entry) == name)))
        .filter(|text| !text.is_empty())
}
