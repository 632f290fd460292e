//! What a run, or the reply to a command, may read.

use teamhand_protocol::{PersonId, Place, RoomId, RoomKind};

use crate::store::{Store, Tx};

/// The scope of every read of what the agent keeps. Its fields can be set nowhere but here.
#[derive(Clone, Debug)]
pub struct Audience {
    person: PersonId,
    accounts: Vec<PersonId>,
    room: RoomId,
    is_private: bool,
}

impl Audience {
    /// For a session, whose place and owner the gateway has admitted.
    pub async fn of(store: &Store, person: &PersonId, place: &Place) -> anyhow::Result<Self> {
        Ok(Self {
            person: person.clone(),
            accounts: store.accounts_of(person).await?,
            room: place.room(),
            is_private: place.kind == RoomKind::Direct,
        })
    }

    /// For a command whose reply goes to the person alone, wherever it was typed.
    pub(super) async fn in_private(
        tx: &mut Tx<'_>,
        person: &PersonId,
        place: &Place,
    ) -> anyhow::Result<Self> {
        let accounts = tx.accounts_of(person).await?;
        Ok(Self { person: person.clone(), accounts, room: place.room(), is_private: true })
    }

    pub fn person(&self) -> &PersonId {
        &self.person
    }

    /// The person, and the accounts that they have linked. A thing of any of them is theirs.
    pub fn accounts(&self) -> &[PersonId] {
        &self.accounts
    }

    pub fn room(&self) -> &RoomId {
        &self.room
    }

    /// In their own DM, a person's things from any room may be read.
    pub fn sees_other_rooms(&self) -> bool {
        self.is_private
    }
}
