//! A write to memory, as what each thing was before and is after, so that it can be undone.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Entry, Kind, Memory, Preference, Target};
use crate::search::{Terms, Wording};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Change {
    pub entries: Vec<(Option<Entry>, Option<Entry>)>,
    pub settings: Vec<Setting>,
    /// Nothing that was said until now may bring the removed entries back.
    pub forgets: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setting {
    pub name: Preference,
    pub before: Option<String>,
    pub after: Option<String>,
    /// When it was asked for.
    pub at: Timestamp,
}

impl Change {
    pub fn add(&mut self, entry: Entry) {
        self.entries.push((None, Some(entry)));
    }

    pub fn remove(&mut self, entry: &Entry) {
        if !self.takes_out(entry) {
            self.entries.push((Some(entry.clone()), None));
        }
    }

    pub fn archive(&mut self, entry: &Entry) {
        self.entries.push((Some(entry.clone()), Some(Entry { archived: true, ..entry.clone() })));
    }

    pub fn set(&mut self, memory: &Memory, name: Preference, after: Option<String>, at: Timestamp) {
        let before = memory.preferences.get(name).map(Into::into);
        self.settings.push(Setting { name, before, after, at });
    }

    pub fn added(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|(before, _)| before.is_none()).flat_map(|(_, after)| after)
    }

    pub fn takes_out(&self, entry: &Entry) -> bool {
        self.entries.iter().flat_map(|(before, _)| before).any(|it| it.id == entry.id)
    }

    pub fn touches_room(&self) -> bool {
        self.entries
            .iter()
            .flat_map(|(before, after)| before.iter().chain(after))
            .any(Entry::is_of_room)
    }

    /// How many characters the store would hold afterwards.
    pub fn size_of(&self, memory: &Memory, target: Target) -> usize {
        let kept = memory.in_store(target).filter(|entry| !self.takes_out(entry));
        let added =
            self.added().filter(|entry| entry.is_active() && entry.target() == Some(target));
        kept.chain(added).map(Entry::size).sum()
    }

    /// Archives the oldest entries until the store is within its capacity. Rules go last.
    pub fn make_room(&mut self, memory: &Memory, target: Target, capacity: usize) {
        let mut oldest: Vec<_> = memory.in_store(target).collect();
        oldest.sort_by_key(|entry| matches!(entry.kind, Kind::Rule(_)));
        for entry in oldest {
            if self.size_of(memory, target) > capacity && !self.takes_out(entry) {
                self.archive(entry);
            }
        }
    }

    /// Removes the entry, and of `all` those that could bring it back: the summary of the talk that
    /// it came from, other summaries that repeat it, and a rule's corrections.
    pub fn forget(&mut self, entry: &Entry, all: &[Entry]) {
        self.forgets = true;
        self.remove(entry);
        let summary = all.iter().find(|it| it.sums_up(entry));
        let wording = Wording::new(&entry.text, &entry.by.name);
        let is_bound_to_it = |other: &&Entry| match (&entry.kind, &other.kind) {
            (Kind::Rule(subject), Kind::Correction(of)) => subject == of,
            (Kind::Fact(_), Kind::Summary) => {
                other.says(&entry.text) || wording.is_repeated_in(&Terms::of([other.text.as_str()]))
            }
            (_, Kind::Summary | Kind::Rule(_) | Kind::Correction(_)) => other.says(&entry.text),
            (_, Kind::Fact(_)) => {
                other.text == entry.text && other.is_of_room() == entry.is_of_room()
            }
        };
        for other in all.iter().filter(is_bound_to_it).chain(summary) {
            self.remove(other);
        }
    }

    /// The entries that it forgets, less the summaries that only go with them.
    pub fn forgotten(&self) -> Vec<&Entry> {
        let removed = self.entries.iter().filter(|(_, after)| self.forgets && after.is_none());
        let (summaries, others): (Vec<_>, Vec<_>) =
            removed.flat_map(|(before, _)| before).partition(|it| it.kind == Kind::Summary);
        if others.is_empty() { summaries } else { others }
    }

    /// When the talk that an entry was extracted from began, if that is known.
    pub fn start_of_talk(&self, entry: &Entry) -> Option<Timestamp> {
        let mut removed = self.entries.iter().flat_map(|(before, _)| before);
        entry.covers_since.or_else(|| removed.find(|it| it.sums_up(entry))?.covers_since)
    }

    pub fn inverse(&self) -> Self {
        let swap = |Setting { name, before, after, .. }| Setting {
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
