//! Saves and restores the fake DingTalk's people, groups and cards, so that an upgrade test can
//! click the cards of a stored fixture.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{FakeDingTalk, Route, cards::Card};

#[derive(Serialize, Deserialize)]
struct Saved {
    people: BTreeSet<String>,
    groups: BTreeSet<String>,
    /// By `outTrackId`.
    cards: BTreeMap<String, SavedCard>,
    /// The counter behind message ids, which must not be given out again.
    serial: usize,
}

#[derive(Serialize, Deserialize)]
struct SavedCard {
    template: String,
    carrier: String,
    conversation: String,
    calls_back: bool,
    variables: Map<String, Value>,
}

impl FakeDingTalk {
    pub fn save(&self) -> Value {
        let state = self.0.state.lock();
        let cards = state.cards.iter().map(|(track, card)| {
            let saved = SavedCard {
                template: card.template.clone(),
                carrier: card.carrier.clone(),
                conversation: card.conversation.clone(),
                calls_back: card.calls_back,
                variables: card.variables.clone(),
            };
            (track.clone(), saved)
        });
        json!(Saved {
            people: state.people.iter().cloned().collect(),
            groups: state.groups.iter().cloned().collect(),
            cards: cards.collect(),
            serial: state.serial,
        })
    }

    /// Fills a new organisation. The cards count as read.
    pub fn restore(&self, saved: &Value) {
        let Saved { people, groups, cards, serial } = Saved::deserialize(saved).unwrap();
        self.change(|state| {
            state.people.extend(people);
            state.groups.extend(groups);
            state.serial = serial;
            for (track, saved) in cards {
                let mut card = Card::default();
                SavedCard {
                    template: card.template,
                    carrier: card.carrier,
                    conversation: card.conversation,
                    calls_back: card.calls_back,
                    variables: card.variables,
                } = saved;
                state.add(&card.conversation, Route::Card, card.show(), Vec::new());
                let message = state.messages.last_mut().unwrap();
                (message.post.id, message.is_read) = (card.carrier.clone(), true);
                state.cards.insert(track, card);
            }
        });
    }
}
