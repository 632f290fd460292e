//! Describes a write to memory as before-and-after pairs, so that it can be undone. Nothing is
//! saved here. A "store" is a size-limited part of memory: profile, notes or room notes.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{EntryKind, Memory, MemoryEntry, MemoryTarget};
use crate::{
    domain::Preference,
    store::{StatementDigest, TermDigests},
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct MemoryChange {
    pub entries: Vec<(Option<MemoryEntry>, Option<MemoryEntry>)>,
    pub settings: Vec<PreferenceChange>,
    /// This change forgets: no earlier message may bring the removed entries back.
    pub forgets: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PreferenceChange {
    pub name: Preference,
    pub before: Option<String>,
    pub after: Option<String>,
    /// When the person asked for the change.
    pub at: Timestamp,
}

impl MemoryChange {
    pub fn add(&mut self, entry: MemoryEntry) {
        self.entries.push((None, Some(entry)));
    }

    pub fn remove(&mut self, entry: &MemoryEntry) {
        if !self.removes_entry(entry) {
            self.entries.push((Some(entry.clone()), None));
        }
    }

    pub fn archive(&mut self, entry: &MemoryEntry) {
        let archived = MemoryEntry { archived: true, ..entry.clone() };
        self.entries.push((Some(entry.clone()), Some(archived)));
    }

    pub fn set(&mut self, memory: &Memory, name: Preference, after: Option<String>, at: Timestamp) {
        let before = memory.preferences.get(name).map(Into::into);
        self.settings.push(PreferenceChange { name, before, after, at });
    }

    pub fn added(&self) -> impl Iterator<Item = &MemoryEntry> {
        self.entries.iter().filter(|(before, _)| before.is_none()).flat_map(|(_, after)| after)
    }

    pub fn removes_entry(&self, entry: &MemoryEntry) -> bool {
        self.entries.iter().flat_map(|(before, _)| before).any(|it| it.id == entry.id)
    }

    /// Every entry that it names, as it was and as it will be.
    pub fn touched(&self) -> impl Iterator<Item = &MemoryEntry> {
        self.entries.iter().flat_map(|(before, after)| before.iter().chain(after))
    }

    pub fn touches_room(&self) -> bool {
        self.touched().any(MemoryEntry::is_of_room)
    }

    /// How many characters the store would hold afterwards.
    pub fn size_of(&self, memory: &Memory, target: MemoryTarget) -> usize {
        let kept = memory.in_store(target).filter(|entry| !self.removes_entry(entry));
        let added =
            self.added().filter(|entry| entry.is_active() && entry.target() == Some(target));
        kept.chain(added).map(MemoryEntry::size).sum()
    }

    /// Archives the oldest entries until the store is within its capacity. Rules go last.
    pub fn archive_to_fit(
        &mut self,
        memory: &Memory,
        target: MemoryTarget,
        capacity: usize,
        may_change: impl Fn(&MemoryEntry) -> bool,
    ) {
        let mut oldest: Vec<_> = memory.in_store(target).filter(|it| may_change(it)).collect();
        oldest.sort_by_key(|entry| matches!(entry.kind, EntryKind::Rule(_)));
        for entry in oldest {
            if self.size_of(memory, target) > capacity && !self.removes_entry(entry) {
                self.archive(entry);
            }
        }
    }

    /// Removes the entry, and those of `all` that could bring it back: the summary of the messages
    /// that it came from, other summaries that repeat it, and a rule's corrections.
    pub fn forget(&mut self, entry: &MemoryEntry, all: &[MemoryEntry]) {
        self.forgets = true;
        self.remove(entry);
        let summary = all.iter().find(|it| it.summarises(entry));
        let wording = StatementDigest::new(&entry.text, &entry.by.name);
        let is_bound_to_it = |other: &&MemoryEntry| match (&entry.kind, &other.kind) {
            (EntryKind::Rule(subject), EntryKind::Correction(of)) => subject == of,
            (EntryKind::Fact(_), EntryKind::Summary) => {
                other.contains_words(&entry.text)
                    || wording.is_repeated_in(&TermDigests::of([other.text.as_str()]))
            }
            (_, EntryKind::Summary | EntryKind::Rule(_) | EntryKind::Correction(_)) => {
                other.contains_words(&entry.text)
            }
            (_, EntryKind::Fact(_)) => {
                other.text == entry.text && other.is_of_room() == entry.is_of_room()
            }
        };
        for other in all.iter().filter(is_bound_to_it).chain(summary) {
            self.remove(other);
        }
    }

    /// Returns the forgotten entries. Summaries count only if nothing else was forgotten.
    pub fn forgotten(&self) -> Vec<&MemoryEntry> {
        let removed = self.entries.iter().filter(|(_, after)| self.forgets && after.is_none());
        let (summaries, others): (Vec<_>, Vec<_>) =
            removed.flat_map(|(before, _)| before).partition(|it| it.kind == EntryKind::Summary);
        if others.is_empty() { summaries } else { others }
    }

    /// When the messages that an entry was extracted from began, if that is known.
    pub fn source_start(&self, entry: &MemoryEntry) -> Option<Timestamp> {
        let mut removed = self.entries.iter().flat_map(|(before, _)| before);
        entry.covers_since.or_else(|| removed.find(|it| it.summarises(entry))?.covers_since)
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.settings.is_empty()
    }

    /// Extends it by a later change, so that it leads from the state before both to the state after.
    pub fn append(&mut self, later: &Self) {
        for (before, after) in &later.entries {
            let id = before.as_ref().map(|entry| &entry.id);
            let same = self
                .entries
                .iter_mut()
                .find(|(_, it)| id.is_some() && it.as_ref().map(|entry| &entry.id) == id);
            match same {
                Some((_, earlier)) => earlier.clone_from(after),
                None => self.entries.push((before.clone(), after.clone())),
            }
        }
        self.entries.retain(|(before, after)| before.is_some() || after.is_some());
        for setting in &later.settings {
            match self.settings.iter_mut().find(|it| it.name == setting.name) {
                Some(earlier) => earlier.after.clone_from(&setting.after),
                None => self.settings.push(setting.clone()),
            }
        }
    }

    pub fn inverse(&self) -> Self {
        let swap = |PreferenceChange { name, before, after, .. }| PreferenceChange {
            name,
            before: after,
            after: before,
            at: Timestamp::now(),
        };
        Self {
            entries: self.entries.iter().cloned().map(|(before, after)| (after, before)).collect(),
            settings: self.settings.iter().cloned().map(swap).collect(),
            forgets: self.added().next().is_some() || !self.settings.is_empty(),
        }
    }
}
