//! Stores the console's browser sessions and one-time sign-in links in the `console_sessions`
//! table, as digests. Issuing a link and signing in are recorded in the audit log.

use std::time::Duration;

use teamhand_protocol::PersonId;
use teamhand_text::digest;
use url::Url;

use crate::{
    domain::random_code,
    store::{AuditAction, Sql, Store, Tx, audit, millis},
};

const ATTEMPT_CHARS: usize = 32;
const LINK_LIFETIME: Duration = Duration::from_secs(600);
pub const SESSION_LIFETIME: Duration = Duration::from_secs(7 * 86_400);

pub fn new_attempt() -> String {
    random_code(ATTEMPT_CHARS)
}

/// Issues a link that signs the person in once. `by` is None for the operator.
pub async fn issue_sign_in_link(
    tx: &mut Tx<'_>,
    public_url: &Url,
    person: &PersonId,
    by: Option<&PersonId>,
) -> anyhow::Result<String> {
    let secret = random_code(32);
    let insert = Sql::write(
        "INSERT INTO console_sessions (digest, owner, is_link, expires_at) VALUES ($1, $2, 1, NOW_MS + $3)",
    );
    insert.text(digest([&secret])).text(person).int(millis(LINK_LIFETIME)).run(tx.on()).await?;
    let issued =
        AuditAction { act: "link_issued", by, on: "console", whose: Some(person), run: None };
    audit::audit_action(tx, issued).await?;
    Ok(format!("{}/console/sign-in?code={secret}", public_url.as_str().trim_end_matches('/')))
}

pub async fn owner_of_link(store: &Store, link: &str) -> anyhow::Result<Option<PersonId>> {
    let select = Sql::read(
        "SELECT owner FROM console_sessions WHERE digest = $1 AND is_link = 1 AND expires_at > NOW_MS",
    );
    select.text(digest([link])).row(store.on()).await?.map(|it| it.person("owner")).transpose()
}

/// Uses a link up, and returns the secret of a new session. `attempt` is a random code from the page
/// that had the button. A browser drops the response to the first click of a double-click, so the
/// same attempt gets the same secret again for as long as a link lasts.
pub async fn sign_in(store: &Store, link: &str, attempt: &str) -> anyhow::Result<Option<String>> {
    let attempt = if attempt.len() == ATTEMPT_CHARS { attempt.into() } else { new_attempt() };
    let (secret, mut tx) =
        (digest([link, &attempt]) + &digest([&attempt, link]), store.begin().await?);
    let update = Sql::write(
        "UPDATE console_sessions SET digest = $2, is_link = 0, expires_at = NOW_MS + $3
        WHERE digest = $1 AND is_link = 1 AND expires_at > NOW_MS RETURNING owner",
    );
    let update = update.text(digest([link])).text(digest([&secret])).int(millis(SESSION_LIFETIME));
    let Some(row) = update.row(tx.on()).await? else {
        let earlier = Sql::read(
            "SELECT 1 FROM console_sessions WHERE digest = $1 AND is_link = 0 AND expires_at > NOW_MS + $2",
        );
        let earlier = earlier.text(digest([&secret])).int(millis(SESSION_LIFETIME - LINK_LIFETIME));
        return Ok(earlier.row(tx.on()).await?.map(|_| secret));
    };
    let by = Some(&row.person("owner")?);
    let signed_in = AuditAction { act: "signed_in", by, on: "console", whose: by, run: None };
    audit::audit_action(&mut tx, signed_in).await?;
    tx.commit().await.map(|()| Some(secret))
}

/// Returns the session's owner, and the notice that their next page should show.
pub async fn visitor(
    store: &Store,
    session: &str,
) -> anyhow::Result<Option<(PersonId, Option<String>)>> {
    let select = Sql::read(
        "SELECT owner, notice FROM console_sessions WHERE digest = $1 AND is_link = 0 AND expires_at > NOW_MS",
    );
    let row = select.text(digest([session])).row(store.on()).await?;
    row.map(|row| Ok((row.person("owner")?, row.maybe_text("notice")?.map(Into::into)))).transpose()
}

pub async fn set_notice(store: &Store, session: &str, notice: Option<&str>) -> anyhow::Result<()> {
    let update = Sql::write("UPDATE console_sessions SET notice = $2 WHERE digest = $1");
    update.text(digest([session])).maybe_text(notice).run(store.on()).await?;
    Ok(())
}

/// Signs the person out in every browser, and revokes their unused links.
pub async fn sign_out(store: &Store, person: &PersonId) -> anyhow::Result<()> {
    Sql::write("DELETE FROM console_sessions WHERE owner = $1")
        .text(person)
        .run(store.on())
        .await?;
    Ok(())
}
