//! One person's conversation in one place: its inputs, its events, and the state that they add up
//! to. Nothing here does I/O.

mod conversation;
mod event;
pub mod fence;
mod fold;
mod format;
mod input;
mod plan;
mod run;

use rand::Rng;
use serde::{Deserialize, Serialize};
use teamhand_protocol::{PersonId, Place, string_id};

pub use self::{
    conversation::{
        Allowance, Amendment, Conversation, FailedRequest, Heritage, Next, OpenCall, Stage,
    },
    event::{Asking, Event, Halt, LoadedSkill, Note, Outcome, OwnSkills, Said, Summarised},
    fold::RELAYS_KEPT,
    format::{NewerFormat, Snapshot, StoredEvent},
    input::{Brief, Heard, Input, Manner, Mark, Revised},
    plan::{Plan, Todo, TodoStatus},
    run::{Outage, Run, Step, signature},
};
use crate::subagents::Delegation;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SessionId(pub i64);

string_id!(RunId);
string_id!(
    /// One process, from its start to its end.
    WorkerId
);

#[derive(Clone, Debug)]
pub struct Session {
    pub id: SessionId,
    pub owner: PersonId,
    pub place: Place,
    /// How a subagent came to be, from the top down. Empty for the session that a person talks to.
    pub lineage: Vec<Delegation>,
}

impl Session {
    pub fn root(&self) -> SessionId {
        self.lineage.first().map_or(self.id, |link| link.by)
    }

    pub fn parent(&self) -> Option<Self> {
        let (link, lineage) = self.lineage.split_last()?;
        Some(Self { id: link.by, lineage: lineage.to_vec(), ..self.clone() })
    }
}

/// Five random bits a character, with no two that look alike.
pub fn random_code(length: usize) -> String {
    const ALPHABET: &[u8] = b"0123456789abcdefghjkmnpqrstvwxyz";
    let mut random = rand::rng();
    (0..length).map(|_| char::from(ALPHABET[random.random_range(..ALPHABET.len())])).collect()
}
