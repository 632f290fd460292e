//! Who may decide a request, and which of them need a copy of its card.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use teamhand_protocol::{Destination, DirectoryGroup, Person, PersonId, Place, Platform, RoomId};

use crate::domain::Memberships;

/// The people who may decide a request. `quorum` is how many of them must approve.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deciders {
    pub people: Vec<PersonId>,
    /// Whoever is in one of these when they click may decide too.
    #[serde(default)]
    pub groups: Vec<DirectoryGroup>,
    /// For the card.
    #[serde(default)]
    pub group_names: Vec<String>,
    /// Some members of the groups. They are shown the request, which gives them no right.
    #[serde(default)]
    pub members: Vec<PersonId>,
    /// They get the card by DM, even if they can read it where it is posted.
    #[serde(default)]
    pub notified: Vec<PersonId>,
    pub quorum: usize,
    /// A room that gets a copy of the card.
    pub room: Option<RoomId>,
    /// The requester's own click counts, and so would that of an account linked to theirs.
    pub counts_requester: bool,
}

impl Deciders {
    pub fn only(person: &PersonId) -> Self {
        Self { people: vec![person.clone()], quorum: 1, counts_requester: true, ..Self::default() }
    }

    pub fn are_enough(&self) -> bool {
        self.people.len() >= self.quorum || !self.groups.is_empty()
    }

    /// Those who are shown the request.
    pub fn recipients(&self) -> impl Iterator<Item = &PersonId> {
        self.people.iter().chain(&self.members).unique()
    }

    pub fn includes(&self, person: &PersonId, known: &Memberships) -> bool {
        self.people.contains(person)
            || known.get(person).is_some_and(|own| own.iter().any(|it| self.groups.contains(it)))
    }

    pub fn are_satisfied_by(
        &self,
        granted_by: &[PersonId],
        requester: &PersonId,
        known: &Memberships,
    ) -> bool {
        let counts = |person: &&PersonId| {
            self.includes(person, known) && (self.counts_requester || *person != requester)
        };
        granted_by.iter().unique().filter(counts).count() >= self.quorum
    }

    /// Everywhere that the card goes: to its places, and by DM to those who read none of them.
    pub(super) fn destinations(
        &self,
        origin: &Place,
        requester: &PersonId,
        known: &[Approver],
    ) -> Vec<Destination> {
        let places = self.places(origin);
        let needs_copy = |person: &&PersonId| {
            let mut reads =
                known.iter().filter(|it| it.person.id == **person).flat_map(|it| &it.reads);
            *person != requester
                && person.platform != Platform::Terminal
                && (self.notified.contains(person) || !reads.any(|place| places.contains(place)))
        };
        let by_dm = self.recipients().filter(needs_copy).cloned().map(Destination::Person);
        places.iter().cloned().map(Destination::Place).chain(by_dm).collect()
    }

    /// Where the card is posted for all to see, when the request is made in `origin`.
    pub fn places(&self, origin: &Place) -> Vec<Place> {
        let room = self.room.as_ref().filter(|room| **room != origin.room());
        [origin.clone()].into_iter().chain(room.and_then(Place::top_level_of)).collect()
    }
}

/// What the platform's directory knows of somebody who may have to decide.
pub struct Approver {
    pub person: Person,
    /// Their click would be refused: they have left, or have no access.
    pub is_barred: bool,
    /// Their own account, and those linked to it.
    pub accounts: Vec<PersonId>,
    /// Of the places that cards go to, those that they can read.
    pub reads: Vec<Place>,
}
