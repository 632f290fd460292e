//! Which accounts are one human's.

use teamhand_protocol::PersonId;

use super::{
    Store,
    sql::{On, sql},
};

/// The person first, and then their other accounts.
pub(super) async fn accounts(on: On<'_>, person: &PersonId) -> anyhow::Result<Vec<PersonId>> {
    let select = sql("SELECT owner FROM links
        WHERE human = (SELECT human FROM links WHERE owner = $1) AND owner <> $1 ORDER BY owner");
    let rows = select.text(person).rows(on).await?;
    [Ok(person.clone())].into_iter().chain(rows.iter().map(|row| row.person("owner"))).collect()
}

impl Store {
    pub async fn accounts_of(&self, person: &PersonId) -> anyhow::Result<Vec<PersonId>> {
        accounts(self.on(), person).await
    }
}
