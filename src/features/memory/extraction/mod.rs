//! What the small model is asked about a conversation that has gone quiet, and what its reply does
//! to memory. It reads only the person's own words, so no page or tool result can plant anything.

mod job;
mod quiet;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use teamhand_text::{clip, one_line};

pub use self::{job::read_quiet_sessions, quiet::MAX_MESSAGES};
use super::{
    EntryKind, Memory, MemoryConfig, MemoryEntry, MemoryTarget, change::MemoryChange,
    screen::screen,
};
use crate::domain::{EntryId, Preference, Said, Session};

pub const EXTRACTION_PROMPT: &str =
    include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/config/prompts/extraction.md"));
const CORRECTIONS_FOR_A_RULE: usize = 2;
const CORRECTIONS_FOR_A_SKILL: usize = 3;
const MAX_OF_EACH: usize = 10;
const MAX_ENTRY_LENGTH: usize = 500;

pub struct ExtractionInput<'s> {
    pub session: &'s Session,
    /// Never empty.
    pub said: &'s [Said],
    pub memory: &'s Memory,
    /// The earlier ones that this audience can read, oldest first.
    pub corrections: &'s [MemoryEntry],
    pub config: &'s MemoryConfig,
}

#[derive(Default)]
pub struct Extracted {
    pub change: MemoryChange,
    /// A subject on which corrections have built up far enough for a skill, with those corrections.
    pub ripe: Option<(String, Vec<EntryId>)>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reply {
    facts: Vec<Fact>,
    corrections: Vec<Correction>,
    settings: BTreeMap<String, Value>,
    summary: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fact {
    store: String,
    text: String,
    replaces: Vec<usize>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Correction {
    subject: String,
    text: String,
}

impl ExtractionInput<'_> {
    fn known(&self) -> Vec<&MemoryEntry> {
        let (fitting, entries) = (self.memory.fitting(self.config), self.memory.entries.iter());
        entries
            .filter(|it| {
                matches!(it.kind, EntryKind::Fact(_))
                    && !it.is_of_room()
                    && fitting.contains(&it.id)
            })
            .collect()
    }

    pub fn question(&self) -> String {
        let known = self
            .known()
            .into_iter()
            .zip(1..)
            .map(|(it, number)| json!({"number": number, "text": it.text}));
        let subjects: BTreeSet<_> =
            self.corrections.iter().rev().take(100).filter_map(subject_of).collect();
        let messages: Vec<_> =
            self.said.iter().map(|said| &said.text).filter(|text| !text.is_empty()).collect();
        json!({"known": known.collect::<Vec<_>>(), "known_subjects": subjects, "messages": messages}).to_string()
    }

    /// None if the reply is not what was asked for.
    pub fn lesson(&self, reply: &str) -> Option<Extracted> {
        let reply: Reply =
            serde_json::from_str(reply.get(reply.find('{')?..=reply.rfind('}')?)?).ok()?;
        let mut lesson = Extracted::default();
        for Fact { store, text, replaces } in reply.facts.iter().take(MAX_OF_EACH) {
            let target = if store == "user" { MemoryTarget::User } else { MemoryTarget::Notes };
            if let Some(fact) = self.entry(EntryKind::Fact(target), text) {
                self.learn(&mut lesson.change, fact, replaces);
            }
        }
        self.correct(&mut lesson, &reply.corrections);
        self.set(&mut lesson.change, &reply.settings, self.said.last()?.at);
        if let Some(summary) = reply.summary.and_then(|it| self.entry(EntryKind::Summary, &it)) {
            lesson.change.add(MemoryEntry { at: Timestamp::now(), ..summary });
        }
        for target in [MemoryTarget::User, MemoryTarget::Notes] {
            if lesson.change.added().any(|entry| entry.target() == Some(target)) {
                lesson.change.make_room(self.memory, target, self.config.capacity(target));
            }
        }
        Some(lesson)
    }

    /// None if the text must not be kept.
    fn entry(&self, kind: EntryKind, text: &str) -> Option<MemoryEntry> {
        let (last, text) = (self.said.last()?, screen(text).ok()?);
        let entry =
            MemoryEntry::new(kind, clip(&text, MAX_ENTRY_LENGTH).into(), &last.by, self.session);
        // Of two facts the newer is the one that was said later, whichever is read first.
        Some(MemoryEntry {
            at: last.at,
            covers_since: self.said.first().map(|first| first.at),
            ..entry
        })
    }

    fn correct(&self, lesson: &mut Extracted, corrections: &[Correction]) {
        let entries = corrections.iter().take(MAX_OF_EACH).filter_map(|it| {
            let subject = one_line(&screen(&it.subject).ok()?, 60).to_lowercase();
            self.entry(EntryKind::Correction(subject), &it.text)
        });
        let entries: Vec<_> = entries.collect();
        for subject in entries.iter().filter_map(subject_of).collect::<BTreeSet<_>>() {
            self.generalise(lesson, subject, &entries);
        }
        entries.into_iter().for_each(|correction| lesson.change.add(correction));
    }

    /// A setting that was made after `at` stays as it is.
    fn set(&self, change: &mut MemoryChange, settings: &BTreeMap<String, Value>, at: Timestamp) {
        for (name, value) in settings {
            if let Some(name) = Preference::named(name)
                && let Some(value) = value.as_str().and_then(|given| name.value(given).ok())
                && !self.memory.set_since(name, at)
            {
                change.set(self.memory, name, Some(value), at);
            }
        }
    }

    fn learn(&self, change: &mut MemoryChange, fact: MemoryEntry, replaces: &[usize]) {
        let known = self.known();
        let replaced: Vec<_> =
            replaces.iter().filter_map(|number| known.get(number.checked_sub(1)?)).collect();
        if replaced.iter().any(|it| it.at > fact.at) {
            return;
        }
        let is_same = |entry: &MemoryEntry| entry.text.to_lowercase() == fact.text.to_lowercase();
        // What other rooms have of the person is not taken from them without a word.
        let is_only_here = |entry: &MemoryEntry| {
            !entry.everywhere && (entry.room == fact.room || entry.in_private)
        };
        replaced
            .into_iter()
            .filter(|old| is_only_here(old) && !is_same(old))
            .for_each(|old| change.remove(old));
        if !known.iter().copied().chain(change.added()).any(is_same) {
            change.add(fact);
        }
    }

    fn generalise(&self, lesson: &mut Extracted, subject: &str, new: &[MemoryEntry]) {
        let is_on_it = |entry: &&MemoryEntry| subject_of(entry) == Some(subject);
        let before = self.corrections.iter().filter(is_on_it).count();
        let all: Vec<_> = self.corrections.iter().chain(new).filter(is_on_it).collect();
        let Some(latest) = all.last().filter(|_| all.len() >= CORRECTIONS_FOR_A_RULE) else {
            return;
        };
        let mut newest_first: Vec<&str> = Vec::new();
        for correction in all.iter().rev().map(|it| it.text.as_str()) {
            newest_first.extend((!newest_first.contains(&correction)).then_some(correction));
        }
        let text = clip(&format!("{subject}: {}", newest_first.join(" / ")), MAX_ENTRY_LENGTH)
            .into_owned();
        let rule =
            MemoryEntry::new(EntryKind::Rule(subject.into()), text, &latest.by, self.session);
        let earlier =
            self.memory.entries.iter().filter(|it| it.kind == rule.kind && it.room == rule.room);
        earlier.for_each(|old| lesson.change.remove(old));
        lesson.change.add(rule);
        if all.len() / CORRECTIONS_FOR_A_SKILL > before / CORRECTIONS_FOR_A_SKILL {
            let ids = all.iter().rev().take(MAX_OF_EACH).rev().map(|it| it.id.clone());
            lesson.ripe = Some((subject.into(), ids.collect()));
        }
    }
}

fn subject_of(entry: &MemoryEntry) -> Option<&str> {
    match &entry.kind {
        EntryKind::Correction(subject) => Some(subject),
        EntryKind::Fact(_) | EntryKind::Rule(_) | EntryKind::Summary => None,
    }
}
