//! Links people's own accounts with MCP servers by OAuth, stores their tokens encrypted, and
//! refreshes them. If the process has no HTTP server, it starts one for the sign-in pages.

mod pages;
mod storage;
mod vault;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, bail};
use axum::Router;
use serde::{Deserialize, Serialize};
use teamhand_mcp::{
    HttpServer,
    oauth::{AuthorizationRequest, Grant},
};
use teamhand_protocol::PersonId;
use teamhand_text::digest;
use tokio::{
    net::TcpListener,
    sync::OnceCell,
    time::{Instant, sleep, timeout},
};
use url::Url;

use self::{storage::SealedAccount, vault::Vault};
use super::McpSettings;
use crate::{domain::random_code, store::Store};

const REFRESH_TIMEOUT: Duration = Duration::from_secs(30);
/// How long one process has a refresh to itself. It is longer than the timeout, so that nobody
/// takes over a refresh that is still under way.
const REFRESH_CLAIM_TIME: Duration = Duration::from_secs(40);

/// The linked accounts of all people, which are encrypted in the store.
pub struct Accounts {
    store: Store,
    vault: Vault,
    listen: SocketAddr,
    public_url: Option<Url>,
    /// The base URL of our pages, without a slash at the end.
    base: OnceCell<String>,
}

/// A sign-in between its link and its callback.
#[derive(Serialize, Deserialize)]
struct PendingSignIn {
    person: PersonId,
    server: String,
    #[serde(rename = "application")]
    request: AuthorizationRequest,
}

impl Accounts {
    pub fn new(settings: &McpSettings<'_>, store: Store) -> Self {
        let (listen, public_url) = (settings.listen, settings.public_url.clone());
        Self { store, vault: Vault::new(settings), listen, public_url, base: OnceCell::new() }
    }

    /// The sign-in pages, for an HTTP server that listens at `address`.
    pub fn routes(self: &Arc<Self>, address: SocketAddr) -> Router {
        let _ = self.base.set(base_url(self.public_url.as_ref(), address));
        pages::routes(self.clone())
    }

    /// The base URL of our pages. `chat` and `ask` have no HTTP server, so this starts one.
    async fn base_url(self: &Arc<Self>) -> anyhow::Result<&String> {
        let serving = self.base.get_or_try_init(|| async {
            let (listener, public_url) = match TcpListener::bind(self.listen).await {
                Ok(listener) => (listener, self.public_url.as_ref()),
                Err(_) => (TcpListener::bind("127.0.0.1:0").await?, None),
            };
            let base = base_url(public_url, listener.local_addr()?);
            tokio::spawn(axum::serve(listener, pages::routes(self.clone())).into_future());
            anyhow::Ok(base)
        });
        serving.await
    }

    /// The URL of each server that the person has linked, and the id of that sign-in.
    pub async fn linked(&self, person: &PersonId) -> Vec<(String, String)> {
        let log = |error: &anyhow::Error| tracing::error!("cannot read linked accounts: {error:#}");
        storage::linked_servers(&self.store, person).await.inspect_err(log).unwrap_or_default()
    }

    /// Prepares a sign-in, and returns the link to it, which only the person may see.
    pub async fn begin_sign_in(
        self: &Arc<Self>,
        person: &PersonId,
        server: &str,
        site: &HttpServer,
        challenge: String,
    ) -> anyhow::Result<String> {
        let base = self.base_url().await?;
        let earlier = self.account(person, site).await?.map(|(_, account)| account);
        let callback = format!("{base}{}", pages::CALLBACK);
        let request = AuthorizationRequest::new(site, challenge, callback, earlier).await?;
        let pending = PendingSignIn { person: person.clone(), server: server.to_owned(), request };
        let (secret, sealed) = (random_code(32), self.vault.seal(PENDING, &pending).await?);
        storage::begin_sign_in(&self.store, person, &digest([&secret]), sealed).await?;
        Ok(format!("{base}{}/{secret}", pages::SIGN_IN))
    }

    /// The person's token, refreshed if it is expiring or `stale`. None if they have to sign in.
    pub async fn token(
        self: &Arc<Self>,
        person: &PersonId,
        site: &HttpServer,
        stale: Option<&str>,
    ) -> anyhow::Result<Option<String>> {
        let (deadline, mut first_seen) = (Instant::now() + REFRESH_CLAIM_TIME * 2, None);
        while Instant::now() < deadline {
            let Some((row, account)) = self.account(person, site).await? else { return Ok(None) };
            // One that has just been renewed is the best there is, however short its life.
            let is_renewed = *first_seen.get_or_insert(account.renewals) != account.renewals;
            if is_renewed || (!account.is_expiring() && stale != Some(account.token())) {
                return Ok(Some(account.token().to_owned()));
            }
            if storage::claim_refresh(&self.store, &row.version, REFRESH_CLAIM_TIME).await? {
                // It is spawned, since a stop midway would lose the only good refresh token.
                let refresh = self.clone().refresh(person.clone(), site.clone(), row, account);
                tokio::spawn(refresh).await??;
            } else {
                sleep(Duration::from_millis(100)).await;
            }
        }
        bail!("another process is still renewing it")
    }

    /// Refreshes a grant that this process has claimed, and stores the result.
    async fn refresh(
        self: Arc<Self>,
        person: PersonId,
        site: HttpServer,
        row: SealedAccount,
        account: Grant,
    ) -> anyhow::Result<()> {
        let refreshed = timeout(REFRESH_TIMEOUT, account.refreshed(&site)).await;
        match refreshed.context("the authorization server did not answer").flatten() {
            Ok(Some(account)) => {
                let sealed =
                    self.vault.seal(&account_purpose(&person, &site.url), &account).await?;
                storage::end_refresh(&self.store, &row.version, sealed).await
            }
            Ok(None) => storage::drop_account(&self.store, &row.version).await,
            Err(cause) => {
                storage::end_refresh(&self.store, &row.version, row.sealed).await.and(Err(cause))
            }
        }
    }

    async fn account(
        &self,
        person: &PersonId,
        site: &HttpServer,
    ) -> anyhow::Result<Option<(SealedAccount, Grant)>> {
        let Some(row) = storage::account(&self.store, person, site.url.as_str()).await? else {
            return Ok(None);
        };
        let account = self.vault.open(&account_purpose(person, &site.url), &row.sealed).await?;
        Ok(account.map(|account| (row, account)))
    }
}

/// The purpose for which a pending sign-in is encrypted.
const PENDING: &str = "sign-in";

/// The purpose for which an account is encrypted, so that it is useless in anybody else's row.
fn account_purpose(person: &PersonId, server: &Url) -> String {
    format!("{person} {server}")
}

fn base_url(public_url: Option<&Url>, address: SocketAddr) -> String {
    match public_url {
        Some(url) => url.as_str().trim_end_matches('/').to_owned(),
        None if address.ip().is_unspecified() => format!("http://localhost:{}", address.port()),
        None => format!("http://{address}"),
    }
}
