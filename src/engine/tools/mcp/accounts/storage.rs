//! The SQL for people's MCP accounts and pending sign-ins. Secrets arrive sealed (encrypted).

use std::time::Duration;

use teamhand_protocol::PersonId;

use crate::{
    domain::random_code,
    store::{Sql, Store, Tx, millis},
};

/// How long a sign-in link lasts, and after its use how long the callback may take.
pub const LINK_LIFETIME: Duration = Duration::from_secs(15 * 60);

pub struct SealedAccount {
    /// Changes with every write, so that a slow refresh cannot undo a newer one.
    pub version: String,
    pub sealed: Vec<u8>,
}

/// The URL of each server that the person has linked, and a name for that sign-in.
pub async fn linked_servers(
    store: &Store,
    owner: &PersonId,
) -> anyhow::Result<Vec<(String, String)>> {
    let select = Sql::read("SELECT server, sign_in FROM mcp_accounts WHERE owner = $1").text(owner);
    let rows = select.rows(store.on()).await?;
    rows.iter().map(|row| Ok((row.text("server")?.into(), row.text("sign_in")?.into()))).collect()
}

pub async fn account(
    store: &Store,
    owner: &PersonId,
    server: &str,
) -> anyhow::Result<Option<SealedAccount>> {
    let select =
        Sql::read("SELECT version, sealed FROM mcp_accounts WHERE owner = $1 AND server = $2");
    let Some(row) = select.text(owner).text(server).row(store.on()).await? else { return Ok(None) };
    Ok(Some(SealedAccount { version: row.text("version")?.into(), sealed: row.bytes("sealed")? }))
}

/// Claims the account's refresh for `time`, and returns whether it got it. A refresh token often
/// works once, so only one task of one replica may use it.
pub async fn claim_refresh(store: &Store, version: &str, time: Duration) -> anyhow::Result<bool> {
    let claim = Sql::write(
        "UPDATE mcp_accounts SET refreshing_until = TIMER_MS + $2
        WHERE version = $1 AND refreshing_until < TIMER_MS",
    );
    Ok(claim.text(version).int(millis(time)).run(store.on()).await? == 1)
}

pub async fn end_refresh(store: &Store, version: &str, sealed: Vec<u8>) -> anyhow::Result<()> {
    let update = Sql::write(
        "UPDATE mcp_accounts SET sealed = $2, version = $3, refreshing_until = 0
        WHERE version = $1",
    );
    update.text(version).bytes(sealed).text(random_code(20)).run(store.on()).await.map(drop)
}

pub async fn drop_account(store: &Store, version: &str) -> anyhow::Result<()> {
    Sql::write("DELETE FROM mcp_accounts WHERE version = $1").text(version).run(store.on()).await?;
    Ok(())
}

/// Stores a pending sign-in, and deletes expired ones. `link` is a digest of the link's secret.
pub async fn begin_sign_in(
    store: &Store,
    owner: &PersonId,
    link: &str,
    sealed: Vec<u8>,
) -> anyhow::Result<()> {
    Sql::write("DELETE FROM mcp_sign_ins WHERE expires_at < NOW_MS").run(store.on()).await?;
    let insert = Sql::write(
        "INSERT INTO mcp_sign_ins (link, owner, sealed, expires_at)
        VALUES ($1, $2, $3, NOW_MS + $4)",
    );
    insert.text(link).text(owner).bytes(sealed).int(millis(LINK_LIFETIME)).run(store.on()).await?;
    Ok(())
}

/// The sign-in behind a link that has neither been used nor expired.
pub async fn unused_sign_in(store: &Store, link: &str) -> anyhow::Result<Option<Vec<u8>>> {
    let select = Sql::read(
        "SELECT sealed FROM mcp_sign_ins
        WHERE link = $1 AND callback IS NULL AND expires_at > NOW_MS",
    );
    select.text(link).row(store.on()).await?.map(|row| row.bytes("sealed")).transpose()
}

/// Marks the link as used. Of two browsers that follow it at once, only one gets true.
pub async fn use_link(store: &Store, link: &str, callback: &str) -> anyhow::Result<bool> {
    let update = Sql::write(
        "UPDATE mcp_sign_ins SET callback = $2, expires_at = NOW_MS + $3
        WHERE link = $1 AND callback IS NULL AND expires_at > NOW_MS",
    );
    Ok(update.text(link).text(callback).int(millis(LINK_LIFETIME)).run(store.on()).await? == 1)
}

pub async fn take_sign_in(store: &Store, callback: &str) -> anyhow::Result<Option<Vec<u8>>> {
    let take = Sql::write(
        "DELETE FROM mcp_sign_ins WHERE callback = $1 AND expires_at > NOW_MS
        RETURNING sealed",
    );
    take.text(callback).row(store.on()).await?.map(|row| row.bytes("sealed")).transpose()
}

pub async fn link_account(
    tx: &mut Tx<'_>,
    owner: &PersonId,
    server: &str,
    sealed: Vec<u8>,
) -> anyhow::Result<()> {
    let upsert = Sql::write(
        "INSERT INTO mcp_accounts (owner, server, sign_in, version, sealed, refreshing_until)
        VALUES ($1, $2, $3, $3, $4, 0)
        ON CONFLICT (owner, server) DO UPDATE
        SET sign_in = $3, version = $3, sealed = $4, refreshing_until = 0",
    );
    upsert.text(owner).text(server).text(random_code(20)).bytes(sealed).run(tx.on()).await.map(drop)
}
