//! SQL for pending link requests and for linked accounts, which share one random `human` id.

use teamhand_protocol::PersonId;

use super::LinkRequest;
use crate::{
    domain::random_code,
    store::{Sql, Tx},
};

pub async fn link(tx: &mut Tx<'_>, accounts: &[PersonId]) -> anyhow::Result<()> {
    let human = random_code(16);
    for account in accounts {
        let upsert = Sql::write(
            "INSERT INTO links (owner, human) VALUES ($1, $2)
            ON CONFLICT (owner) DO UPDATE SET human = excluded.human",
        );
        upsert.text(account).text(&human).run(tx.on()).await?;
    }
    Ok(())
}

/// Unlinks the account. No data moves, since all of it is kept under the account it came from.
pub async fn unlink(tx: &mut Tx<'_>, account: &PersonId) -> anyhow::Result<()> {
    Sql::write("DELETE FROM links WHERE owner = $1").text(account).run(tx.on()).await.map(drop)
}

/// Saves the request, which expires ten minutes after it was first saved.
pub async fn save_link_request(
    tx: &mut Tx<'_>,
    code: &str,
    request: &LinkRequest,
) -> anyhow::Result<()> {
    let upsert = Sql::write("INSERT INTO link_requests (code, owner, request, expires_at) VALUES ($1, $2, $3, NOW_MS + 600000)
        ON CONFLICT (code) DO UPDATE SET request = excluded.request");
    upsert.text(code).text(&request.0[0].person.id).json(request)?.run(tx.on()).await.map(drop)
}

pub async fn lock_link_request(tx: &mut Tx<'_>, code: &str) -> anyhow::Result<Option<LinkRequest>> {
    let select = Sql::read(
        "SELECT request FROM link_requests WHERE code = $1 AND expires_at > NOW_MS FOR UPDATE",
    );
    select.text(code).row(tx.on()).await?.map(|row| row.json("request")).transpose()
}

pub async fn delete_link_request(tx: &mut Tx<'_>, code: &str) -> anyhow::Result<()> {
    Sql::write("DELETE FROM link_requests WHERE code = $1").text(code).run(tx.on()).await.map(drop)
}
