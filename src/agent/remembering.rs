//! Keeps a conversation in step with memory: what is pinned, what is news, what is recalled.

use std::{collections::HashSet, sync::Arc};

use super::Work;
use crate::{
    memory::{Change, EntryId, Mention, Preferences, Recollection, mentioned},
    search::{Query, Shelf},
    session::{Event, fence},
    text::{digest, ranking, tokens},
};

const MOST_RECALLED: usize = 4;
/// How much of what is telling in a message an entry has to match: this share, or in a long message
/// as much as this many of its terms.
const LEAST_COVERAGE: f64 = 0.15;
const LEAST_TERMS: f64 = 1.1;
const LEAST_SHARE_OF_BEST: f64 = 0.4;

impl Work<'_> {
    /// Costs one small query unless memory has changed.
    pub(super) async fn refresh_memory(&mut self) -> anyhow::Result<()> {
        let (store, audience) = (&self.agent.store, &self.audience);
        let versions = store.memory_versions(audience).await?;
        if versions.joined() != self.memory.version {
            self.memory = Arc::new(store.memory(audience, &versions).await?);
            self.recollection = Recollection::default();
        }
        Ok(())
    }

    /// The archived entries and past conversations that bear on these words.
    pub(super) async fn recall(&self, words: &str) -> anyhow::Result<Vec<EntryId>> {
        let shown = self.memory.fitting(&self.agent.memory);
        if self.role().is_some()
            || !self.memory.has_archive && shown.len() == self.memory.entries.len()
        {
            return Ok(Vec::new());
        }
        let hits = self
            .agent
            .store
            .search(Shelf::Memory, &self.audience, words, shown.len() + 4 * MOST_RECALLED)
            .await?;
        let least = LEAST_COVERAGE.min(LEAST_TERMS / Query::new(words).terms().len() as f64);
        let hits = hits.into_iter().filter(|hit| hit.coverage >= least);
        let hits: Vec<_> = hits
            .map(|hit| (EntryId::new(hit.reference), hit.score))
            .filter(|(id, _)| !shown.contains(id))
            .collect();
        let floor = hits.first().map_or(0.0, |(_, best)| best * LEAST_SHARE_OF_BEST);
        let good = hits.into_iter().take(MOST_RECALLED).filter(|(_, score)| *score >= floor);
        let mut recalled: Vec<_> = good.map(|(id, _)| id).collect();
        if !self.audience.sees_other_rooms() {
            let notes = self.agent.store.archived_room_notes(&self.audience).await?;
            let best = ranking::best(
                &notes,
                |note| (note.id.as_str(), &note.text),
                words,
                MOST_RECALLED / 2,
            );
            recalled.extend(best.into_iter().map(|note| note.id.clone()));
        }
        let known = self.known_entries();
        recalled.retain(|id| !known.contains(id));
        Ok(recalled)
    }

    fn known_entries(&self) -> HashSet<EntryId> {
        let state = self.state();
        state
            .pinned
            .iter()
            .flatten()
            .chain(&state.written)
            .cloned()
            .chain(mentioned(&state.messages))
            .collect()
    }

    /// What goes before a new input: settings and entries that have changed elsewhere, and `recalled`.
    pub(super) fn news_of_memory(&mut self, recalled: &[EntryId]) -> Vec<String> {
        let settings = self.news_of_preferences(self.memory.preferences.clone());
        let (known, mut news) = (self.known_entries(), self.memory.fitting(&self.agent.memory));
        news.retain(|id| {
            self.role().is_none() && self.state().pinned.is_some() && !known.contains(id)
        });
        settings
            .into_iter()
            .chain(Mention::News.of(&news))
            .chain(Mention::Recall.of(recalled))
            .collect()
    }

    /// None if the model knows them already.
    pub(super) fn news_of_preferences(&mut self, preferences: Preferences) -> Option<String> {
        let news = (preferences != self.state().preferences)
            .then(|| fence::note(&preferences.sentence()))?;
        self.journal.record(Event::Preferred { preferences });
        Some(news)
    }

    /// Gets the words for all that the next request names. Returns what must stay the same within an epoch.
    pub(super) async fn recollect(&mut self) -> anyhow::Result<String> {
        if self.role().is_some() {
            return Ok(String::new());
        }
        if self.journal.has_unwritten_memory() {
            self.journal.flush().await?;
        }
        self.refresh_memory().await?;
        let memory = self.memory.clone();
        let active = |id: &EntryId| memory.entries.iter().find(|entry| entry.id == *id);
        let is_stale = |pinned: &Vec<EntryId>| pinned.iter().any(|id| active(id).is_none());
        if self.state().pinned.as_ref().map_or(!memory.entries.is_empty(), is_stale) {
            self.journal.record(Event::Pinned { entries: memory.fitting(&self.agent.memory) });
        }
        let state = self.journal.snapshot();
        let pinned = state.pinned.iter().flatten();
        let named: Vec<_> = pinned.clone().cloned().chain(mentioned(&state.messages)).collect();
        let found = &mut self.recollection.0;
        found.retain(|id, _| named.contains(id));
        let mut unknown = Vec::new();
        for id in &named {
            if !found.contains_key(id)
                && found.entry(id.clone()).or_insert(active(id).cloned()).is_none()
            {
                unknown.push(id.clone());
            }
        }
        if !unknown.is_empty() {
            let entries = self.agent.store.memories_by_id(&self.audience, &unknown).await?;
            found.extend(entries.into_iter().map(|entry| (entry.id.clone(), Some(entry))));
        }
        let gone = named.iter().filter(|id| found.get(id).is_some_and(Option::is_none));
        Ok(digest(pinned.map(EntryId::as_str).chain([""]).chain(gone.map(EntryId::as_str))))
    }

    /// What filling in memory adds to a request, at least.
    pub(super) fn memory_tokens(&self) -> u64 {
        let of_stores = self
            .memory
            .entries
            .iter()
            .filter(|_| self.role().is_none() && self.recollection.0.is_empty());
        self.recollection
            .0
            .values()
            .flatten()
            .chain(of_stores)
            .map(|entry| tokens::in_text(&entry.text) + 12)
            .sum()
    }

    /// A write is shown if others will read it, or if text from outside may have talked the model into it.
    pub(super) fn remember(&mut self, change: Change) {
        let by_others =
            self.memory.entries.iter().any(|it| !self.audience.accounts().contains(&it.by.id));
        let after_untrusted = by_others
            || self.state().unattended.is_some()
            || self.state().run.as_ref().is_some_and(|run| run.read_untrusted);
        let is_shown = change.touches_room() || after_untrusted;
        self.journal.remember(change, is_shown);
    }

    pub(super) fn suggest_skill(&mut self, subject: &str, corrections: &[EntryId]) {
        let Some(corrections) = Mention::Recall.of(corrections) else { return };
        self.enter_run(None);
        if !self.state().offered.iter().any(|tool| tool == "save_skill") {
            let names = [self.state().offered.clone(), vec!["save_skill".into()]].concat();
            self.journal.record(Event::ToolsOffered { names });
        }
        let word = format!(
            "The person has now corrected you several times on {subject:?}; the corrections are above. Draft a \
             skill for that kind of work, or a new version of the one that they have, and call save_skill with it: \
             they get a card to approve. The skill write-skill says how."
        );
        self.journal.record(Event::Told { text: format!("{corrections}\n{}", fence::note(&word)) });
    }
}
