//! Defines the *audience*: whose stored data, from which rooms, a run or a command's reply may
//! read. It looks up a person's linked accounts in the table `links`.

use teamhand_protocol::{PersonId, Place, RoomId, RoomKind};

use super::{On, Sql, Store, Tx};

/// Limits every read of the agent's stored data. Only this module can set its fields.
#[derive(Clone, Debug)]
pub struct Audience {
    person: PersonId,
    accounts: Vec<PersonId>,
    room: RoomId,
    is_private: bool,
}

impl Audience {
    /// The audience of a session, whose place and owner the gateway has admitted.
    pub async fn of(store: &Store, person: &PersonId, place: &Place) -> anyhow::Result<Self> {
        Ok(Self {
            person: person.clone(),
            accounts: accounts(store.on(), person).await?,
            room: place.room(),
            is_private: place.kind == RoomKind::Direct,
        })
    }

    /// The audience of a command whose reply goes to the person alone, wherever it was typed.
    pub async fn in_private(
        tx: &mut Tx<'_>,
        person: &PersonId,
        place: &Place,
    ) -> anyhow::Result<Self> {
        let accounts = accounts(tx.on(), person).await?;
        Ok(Self { person: person.clone(), accounts, room: place.room(), is_private: true })
    }

    pub fn person(&self) -> &PersonId {
        &self.person
    }

    /// The person and their linked accounts. What any of these owns is the person's.
    pub fn accounts(&self) -> &[PersonId] {
        &self.accounts
    }

    pub fn room(&self) -> &RoomId {
        &self.room
    }

    /// Whether the person's data from any room may be read, as in their own DM.
    pub fn sees_other_rooms(&self) -> bool {
        self.is_private
    }
}

/// The person first, and then their other accounts.
pub async fn accounts(on: On<'_>, person: &PersonId) -> anyhow::Result<Vec<PersonId>> {
    let select = Sql::read(
        "SELECT owner FROM links
        WHERE human = (SELECT human FROM links WHERE owner = $1) AND owner <> $1 ORDER BY owner",
    );
    let rows = select.text(person).rows(on).await?;
    [Ok(person.clone())].into_iter().chain(rows.iter().map(|row| row.person("owner"))).collect()
}
