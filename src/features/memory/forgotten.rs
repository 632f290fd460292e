//! Decides which past exchanges a history search hides, so that it cannot bring a forgotten memory
//! entry back. It only reads the database, for one `Audience`: a person in a room.
//!
//! The check runs at search time, so it also covers exchanges that were indexed or answered later.

use std::{ops::RangeInclusive, sync::Arc};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use teamhand_protocol::RoomId;

use super::storage;
use crate::{
    domain::{HistoryMessage, RunId, SessionId},
    store::{Audience, StatementDigest, Store, TermDigests},
};

/// How long the agent may repeat a forgotten entry, since an open conversation still holds it.
const MAY_BE_REPEATED_FOR: SignedDuration = SignedDuration::from_hours(30 * 24);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Forgotten {
    pub wording: StatementDigest,
    pub source: EntrySource,
    /// The room of a room's note, where anybody's exchanges may repeat it.
    pub room: Option<RoomId>,
    pub at: Timestamp,
}

/// Where an entry came from.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EntrySource {
    /// The run in which the model wrote it, and that of the message before.
    Runs(Vec<RunId>),
    /// It was extracted from some of these messages.
    SomeOf(SourceMessages),
    /// It sums these messages up.
    AllOf(SourceMessages),
}

/// A person's messages in one session, by when they were stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SourceMessages {
    pub session: SessionId,
    pub time: RangeInclusive<Timestamp>,
}

impl SourceMessages {
    fn overlaps(&self, exchange: &[HistoryMessage]) -> bool {
        let mut from_person = exchange.iter().filter(|message| !message.is_answer);
        from_person.any(|message| message.is_in(self.session) && self.time.contains(&message.at))
    }
}

impl Forgotten {
    /// Whether the entry came from the exchange, or the exchange repeats it. The terms are those of
    /// the person's messages in it, and of all.
    fn hides(
        &self,
        exchange: &[HistoryMessage],
        (person_terms, all_terms): (&TermDigests, &TermDigests),
    ) -> bool {
        let Some(first) = exchange.first() else { return false };
        let is_source = match &self.source {
            EntrySource::Runs(runs) => runs.contains(&first.run),
            EntrySource::AllOf(source) => source.overlaps(exchange),
            EntrySource::SomeOf(source) => {
                source.overlaps(exchange) && self.wording.is_related_to(person_terms)
            }
        };
        // A later exchange is hidden only if the agent, and not the person, repeated the entry.
        let is_in_time = first.at <= self.at
            || first.at.duration_since(self.at) < MAY_BE_REPEATED_FOR
                && !self.wording.is_repeated_in(person_terms);
        let is_in_reach = self.room.as_ref().is_none_or(|room| *room == first.room);
        is_source || is_in_time && is_in_reach && self.wording.is_repeated_in(all_terms)
    }
}

/// The forgotten entries that bear on one audience's searches.
pub struct ForgottenEntries<'a> {
    store: &'a Store,
    audience: &'a Audience,
    entries: Arc<[Forgotten]>,
}

impl<'a> ForgottenEntries<'a> {
    pub async fn load(store: &'a Store, audience: &'a Audience) -> anyhow::Result<Self> {
        Ok(Self { store, audience, entries: storage::forgotten(store, audience).await?.into() })
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Whether an entry came from these messages of one run, or they repeat one.
    pub async fn hide(&self, exchange: &[HistoryMessage]) -> anyhow::Result<bool> {
        let mut sources = Vec::new();
        for entry in self.entries.iter() {
            if let EntrySource::SomeOf(source) = &entry.source
                && source.overlaps(exchange)
            {
                let texts = storage::source_texts(self.store, self.audience, source).await?;
                sources.push((entry.wording.clone(), texts));
            }
        }
        let (entries, exchange) = (self.entries.clone(), exchange.to_vec());
        let judging = move || {
            let from_person = exchange.iter().filter(|it| !it.is_answer);
            let person_terms = TermDigests::of(from_person.map(|it| it.text.as_str()));
            let all_terms = TermDigests::of(exchange.iter().map(|it| it.text.as_str()));
            // If an entry shares no words with the messages that it was extracted from, any may be
            // its source.
            entries.iter().any(|entry| entry.hides(&exchange, (&person_terms, &all_terms)))
                || sources.iter().any(|(wording, texts)| {
                    !texts.iter().any(|it| wording.is_related_to(&TermDigests::of([it.as_str()])))
                })
        };
        Ok(tokio::task::spawn_blocking(judging).await?)
    }
}
