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
    store::{Terms, Wording},
};

/// An open conversation still holds the words, so the agent can repeat them for a while.
const MAY_BE_REPEATED_FOR: SignedDuration = SignedDuration::from_hours(30 * 24);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Forgotten {
    pub wording: Wording,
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
    fn include(&self, remark: &HistoryMessage) -> bool {
        !remark.is_answer && remark.is_in(self.session) && self.time.contains(&remark.at)
    }
}

/// The remarks of one run, with their terms.
pub struct PastExchange<'e> {
    remarks: &'e [HistoryMessage],
    said: Terms,
    all: Terms,
}

impl<'e> PastExchange<'e> {
    pub fn new(remarks: &'e [HistoryMessage]) -> Self {
        let said = remarks.iter().filter(|it| !it.is_answer).map(|it| it.text.as_str());
        let all = remarks.iter().map(|it| it.text.as_str());
        Self { remarks, said: Terms::of(said), all: Terms::of(all) }
    }
}

impl Forgotten {
    /// Whether the entry came from the exchange, or the exchange repeats it.
    pub fn hides(&self, exchange: &PastExchange) -> bool {
        let Some(first) = exchange.remarks.first() else { return false };
        let is_source = match &self.source {
            EntrySource::Runs(runs) => runs.contains(&first.run),
            EntrySource::AllOf(messages) => exchange.remarks.iter().any(|it| messages.include(it)),
            EntrySource::SomeOf(_) => {
                self.may_come_from(exchange.remarks).is_some()
                    && self.wording.is_touched_on_in(&exchange.said)
            }
        };
        // What the person says again afterwards is theirs to find.
        let is_in_time = first.at <= self.at
            || first.at.duration_since(self.at) < MAY_BE_REPEATED_FOR
                && !self.wording.is_repeated_in(&exchange.said);
        let is_in_reach = self.room.as_ref().is_none_or(|room| *room == first.room);
        is_source || is_in_time && is_in_reach && self.wording.is_repeated_in(&exchange.all)
    }

    /// The messages that the entry was extracted from some of, if one of the remarks is among them.
    pub fn may_come_from(&self, remarks: &[HistoryMessage]) -> Option<&SourceMessages> {
        let EntrySource::SomeOf(messages) = &self.source else { return None };
        remarks.iter().any(|remark| messages.include(remark)).then_some(messages)
    }
}
