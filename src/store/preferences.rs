//! Each person's settings.

use super::{Store, Tx, sql::sql};
use crate::{
    gateway::Audience,
    memory::{Preference, Preferences},
    session::Session,
};

impl Tx<'_> {
    /// A row for each, so that two conversations that set different ones lose neither.
    pub(super) async fn prefer(
        &mut self,
        session: &Session,
        (name, value): &(Preference, Option<String>),
    ) -> anyhow::Result<()> {
        let statement = match value {
            Some(_) => sql("INSERT INTO preferences (value, owner, name) VALUES ($1, $2, $3)
                ON CONFLICT (owner, name) DO UPDATE SET value = excluded.value")
            .maybe_text(value.as_ref()),
            None => sql("DELETE FROM preferences WHERE owner = $1 AND name = $2"),
        };
        statement.text(&session.owner).text(name.as_str()).run(self.on()).await?;
        Ok(())
    }
}

impl Store {
    /// They cannot carry a secret, so they are read in any room.
    pub async fn preferences(&self, audience: &Audience) -> anyhow::Result<Preferences> {
        let select = sql("SELECT name, value FROM preferences WHERE owner = $1");
        let mut preferences = Preferences::default();
        for row in select.text(audience.person()).rows(self.on()).await? {
            if let Some(name) = Preference::named(row.text("name")?) {
                preferences.set(name, Some(row.text("value")?.to_owned()));
            }
        }
        Ok(preferences)
    }
}
