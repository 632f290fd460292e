//! What is kept of a forgotten entry, so that a search of the history cannot bring it back.
//!
//! It is applied when a search reads an exchange. It therefore also covers what was not indexed, or
//! not even answered, when the entry was forgotten.

use std::ops::RangeInclusive;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use teamhand_protocol::RoomId;

use crate::{
    domain::{HistoryMessage, RunId, SessionId},
    store::{StatementDigest, TermDigests},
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
    fn include(&self, message: &HistoryMessage) -> bool {
        !message.is_answer && message.is_in(self.session) && self.time.contains(&message.at)
    }
}

/// The messages of one run, with their terms.
pub struct PastExchange<'e> {
    messages: &'e [HistoryMessage],
    person_terms: TermDigests,
    all_terms: TermDigests,
}

impl<'e> PastExchange<'e> {
    pub fn new(messages: &'e [HistoryMessage]) -> Self {
        let from_person = messages.iter().filter(|it| !it.is_answer).map(|it| it.text.as_str());
        let all = messages.iter().map(|it| it.text.as_str());
        Self {
            messages,
            person_terms: TermDigests::of(from_person),
            all_terms: TermDigests::of(all),
        }
    }
}

impl Forgotten {
    /// Whether the entry came from the exchange, or the exchange repeats it.
    pub fn hides(&self, exchange: &PastExchange) -> bool {
        let Some(first) = exchange.messages.first() else { return false };
        let is_source = match &self.source {
            EntrySource::Runs(runs) => runs.contains(&first.run),
            EntrySource::AllOf(source_messages) => {
                exchange.messages.iter().any(|it| source_messages.include(it))
            }
            EntrySource::SomeOf(_) => {
                self.may_come_from(exchange.messages).is_some()
                    && self.wording.is_related_to(&exchange.person_terms)
            }
        };
        // A later exchange is hidden only if the agent, and not the person, repeated the entry.
        let is_in_time = first.at <= self.at
            || first.at.duration_since(self.at) < MAY_BE_REPEATED_FOR
                && !self.wording.is_repeated_in(&exchange.person_terms);
        let is_in_reach = self.room.as_ref().is_none_or(|room| *room == first.room);
        is_source || is_in_time && is_in_reach && self.wording.is_repeated_in(&exchange.all_terms)
    }

    /// Returns the range of messages that the entry was extracted from, if `messages` overlaps it.
    pub fn may_come_from(&self, messages: &[HistoryMessage]) -> Option<&SourceMessages> {
        let EntrySource::SomeOf(source_messages) = &self.source else { return None };
        messages.iter().any(|message| source_messages.include(message)).then_some(source_messages)
    }
}
