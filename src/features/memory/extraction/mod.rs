//! Builds the question that asks a model to extract memories from an idle conversation, and parses
//! its reply into a change. Only the person's own messages are included, so no web page or tool
//! result can plant a memory.

mod job;
mod quiet;

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use teamhand_text::{clip, one_line};

pub use self::{job::read_quiet_sessions, quiet::MAX_MESSAGES};
use super::{
    EntryKind, Memory, MemoryConfig, MemoryEntry, MemoryTarget, change::MemoryChange,
    screen::screen,
};
use crate::domain::{EntryId, Preference, RequestMessage, Session};

pub const EXTRACTION_PROMPT: &str =
    include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/config/prompts/extraction.md"));
const CORRECTIONS_FOR_A_RULE: usize = 2;
const CORRECTIONS_FOR_A_SKILL: usize = 3;
const MAX_OF_EACH: usize = 10;
const MAX_ENTRY_CHARS: usize = 500;

pub struct ExtractionInput<'s> {
    pub session: &'s Session,
    /// The person's unread messages. Never empty.
    pub messages: &'s [RequestMessage],
    pub memory: &'s Memory,
    /// The person's earlier corrections of the agent that are readable in this room, oldest first.
    pub corrections: &'s [MemoryEntry],
    pub config: &'s MemoryConfig,
}

#[derive(Default)]
pub struct Extracted {
    pub change: MemoryChange,
    /// A subject on which corrections have built up far enough for a skill, with those corrections.
    pub skill_wanted: Option<(String, Vec<EntryId>)>,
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
    /// The person's facts in the prompt. The model names those that it replaces by number.
    fn known(&self) -> Vec<&MemoryEntry> {
        let fitting = self.memory.fitting(self.config);
        let facts = self.memory.entries.iter().filter(|it| matches!(it.kind, EntryKind::Fact(_)));
        facts.filter(|it| !it.is_of_room() && fitting.contains(&it.id)).collect()
    }

    pub fn question(&self) -> String {
        let known = self.known().into_iter().zip(1..);
        let known: Value = known.map(|(it, n)| json!({"number": n, "text": it.text})).collect();
        let subjects: BTreeSet<_> =
            self.corrections.iter().rev().take(100).filter_map(subject_of).collect();
        let messages = self.messages.iter().map(|it| &it.text);
        let messages = Vec::from_iter(messages.filter(|text| !text.is_empty()));
        json!({"known": known, "known_subjects": subjects, "messages": messages}).to_string()
    }

    /// Turns the model's reply into a memory change. None if it is not the JSON that was asked for.
    pub fn parse_reply(&self, reply: &str) -> Option<Extracted> {
        let reply: Reply =
            serde_json::from_str(reply.get(reply.find('{')?..=reply.rfind('}')?)?).ok()?;
        let mut extracted = Extracted::default();
        for Fact { store, text, replaces } in reply.facts.iter().take(MAX_OF_EACH) {
            let target = if store == "user" { MemoryTarget::User } else { MemoryTarget::Notes };
            if let Some(fact) = self.entry(EntryKind::Fact(target), text) {
                self.add_fact(&mut extracted.change, fact, replaces);
            }
        }
        self.add_corrections(&mut extracted, &reply.corrections);
        self.set(&mut extracted.change, &reply.settings, self.messages.last()?.at);
        if let Some(summary) = reply.summary.and_then(|it| self.entry(EntryKind::Summary, &it)) {
            extracted.change.add(MemoryEntry { at: Timestamp::now(), ..summary });
        }
        for target in [MemoryTarget::User, MemoryTarget::Notes] {
            if extracted.change.added().any(|entry| entry.target() == Some(target)) {
                extracted.change.archive_to_fit(
                    self.memory,
                    target,
                    self.config.capacity(target),
                    |it| !it.is_of_room(),
                );
            }
        }
        Some(extracted)
    }

    /// Makes an entry. None if the text is empty or unsafe, such as a credential or an injection.
    fn entry(&self, kind: EntryKind, text: &str) -> Option<MemoryEntry> {
        let (first, last) = (self.messages.first()?, self.messages.last()?);
        let text = clip(&screen(text).ok()?, MAX_ENTRY_CHARS).into_owned();
        let entry = MemoryEntry::new(kind, text, &last.by, self.session);
        // It is dated by its messages, so that the fact said later wins whichever is read first.
        Some(MemoryEntry { at: last.at, covers_since: Some(first.at), ..entry })
    }

    fn add_corrections(&self, extracted: &mut Extracted, corrections: &[Correction]) {
        let entries = corrections.iter().take(MAX_OF_EACH).filter_map(|it| {
            let subject = one_line(&screen(&it.subject).ok()?, 60).to_lowercase();
            self.entry(EntryKind::Correction(subject), &it.text)
        });
        let entries: Vec<_> = entries.collect();
        for subject in entries.iter().filter_map(subject_of).collect::<BTreeSet<_>>() {
            self.generalise(extracted, subject, &entries);
        }
        entries.into_iter().for_each(|correction| extracted.change.add(correction));
    }

    /// Adds the settings to the change. One that was made after `at` stays as it is.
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

    fn add_fact(&self, change: &mut MemoryChange, fact: MemoryEntry, replaces: &[usize]) {
        let known = self.known();
        let replaced: Vec<_> =
            replaces.iter().filter_map(|number| known.get(number.checked_sub(1)?)).collect();
        if replaced.iter().any(|it| it.at > fact.at) {
            return;
        }
        let is_same = |entry: &MemoryEntry| entry.text.to_lowercase() == fact.text.to_lowercase();
        // An entry that other rooms also use is never removed silently.
        let is_only_here = |entry: &MemoryEntry| {
            !entry.everywhere && (entry.room == fact.room || entry.in_private)
        };
        for old in replaced.into_iter().filter(|old| is_only_here(old) && !is_same(old)) {
            change.remove(old);
        }
        if !known.iter().copied().chain(change.added()).any(is_same) {
            change.add(fact);
        }
    }

    /// Joins repeated corrections on a subject into a rule. With enough, it asks for a skill.
    fn generalise(&self, extracted: &mut Extracted, subject: &str, new: &[MemoryEntry]) {
        let is_on_it = |entry: &&MemoryEntry| subject_of(entry) == Some(subject);
        let before = self.corrections.iter().filter(is_on_it).count();
        let all: Vec<_> = self.corrections.iter().chain(new).filter(is_on_it).collect();
        let Some(latest) = all.last().filter(|_| all.len() >= CORRECTIONS_FOR_A_RULE) else {
            return;
        };
        let newest_first = all.iter().rev().map(|it| &it.text).unique().join(" / ");
        let text = clip(&format!("{subject}: {newest_first}"), MAX_ENTRY_CHARS).into_owned();
        let rule =
            MemoryEntry::new(EntryKind::Rule(subject.into()), text, &latest.by, self.session);
        let earlier =
            self.memory.entries.iter().filter(|it| it.kind == rule.kind && it.room == rule.room);
        earlier.for_each(|old| extracted.change.remove(old));
        extracted.change.add(rule);
        if all.len() / CORRECTIONS_FOR_A_SKILL > before / CORRECTIONS_FOR_A_SKILL {
            let ids = all.iter().rev().take(MAX_OF_EACH).rev().map(|it| it.id.clone());
            extracted.skill_wanted = Some((subject.into(), ids.collect()));
        }
    }
}

fn subject_of(entry: &MemoryEntry) -> Option<&str> {
    match &entry.kind {
        EntryKind::Correction(subject) => Some(subject),
        EntryKind::Fact(_) | EntryKind::Rule(_) | EntryKind::Summary => None,
    }
}
