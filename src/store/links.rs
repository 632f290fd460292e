//! Which accounts are one human's, and the requests to join two.

use teamhand_protocol::PersonId;

use super::{
    Store, Tx,
    sql::{On, sql},
};
use crate::{gateway::LinkRequest, session::random_code};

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

impl Tx<'_> {
    pub async fn accounts_of(&mut self, person: &PersonId) -> anyhow::Result<Vec<PersonId>> {
        accounts(self.on(), person).await
    }

    pub async fn link(&mut self, accounts: &[PersonId]) -> anyhow::Result<()> {
        let human = random_code(16);
        for account in accounts {
            let upsert = sql("INSERT INTO links (owner, human) VALUES ($1, $2)
                ON CONFLICT (owner) DO UPDATE SET human = excluded.human");
            upsert.text(account).text(&human).run(self.on()).await?;
        }
        Ok(())
    }

    /// Nothing has to be parted, since everything is kept under the account that it came from.
    pub async fn unlink(&mut self, account: &PersonId) -> anyhow::Result<()> {
        sql("DELETE FROM links WHERE owner = $1").text(account).run(self.on()).await?;
        Ok(())
    }

    /// It lasts ten minutes from when it was first saved.
    pub async fn save_link_request(
        &mut self,
        code: &str,
        owner: &PersonId,
        request: &LinkRequest,
    ) -> anyhow::Result<()> {
        let upsert = sql("INSERT INTO link_requests (code, owner, request, expires_at) VALUES ($1, $2, $3, NOW_MS + 600000)
            ON CONFLICT (code) DO UPDATE SET request = excluded.request");
        upsert.text(code).text(owner).json(request)?.run(self.on()).await?;
        Ok(())
    }

    pub async fn lock_link_request(&mut self, code: &str) -> anyhow::Result<Option<LinkRequest>> {
        let select = sql(
            "SELECT request FROM link_requests WHERE code = $1 AND expires_at > NOW_MS FOR UPDATE",
        );
        select.text(code).row(self.on()).await?.map(|row| row.json("request")).transpose()
    }

    pub async fn delete_link_request(&mut self, code: &str) -> anyhow::Result<()> {
        sql("DELETE FROM link_requests WHERE code = $1").text(code).run(self.on()).await?;
        Ok(())
    }
}
