//! Each person's own account with a server: linking it, and keeping its token fresh.

mod fetcher;
mod grant;
mod pages;
mod vault;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, bail};
use axum::Router;
use serde::{Deserialize, Serialize};
use teamhand_protocol::PersonId;
use tokio::{
    net::TcpListener,
    sync::OnceCell,
    time::{Instant, sleep, timeout},
};
use url::Url;

pub use self::grant::check;
use self::{
    grant::{Account, Application},
    vault::Vault,
};
use crate::{
    config::{Settings, Site},
    session::random_code,
    store::{SealedAccount, Store},
    text::digest,
};

const LIFE_OF_A_LINK: Duration = Duration::from_secs(15 * 60);
const TIME_TO_REFRESH: Duration = Duration::from_secs(30);
/// Longer, so that nobody takes over a refresh that is still under way.
const CLAIM_ON_A_REFRESH: Duration = Duration::from_secs(40);

pub fn wants_more_scope(challenge: &str) -> bool {
    challenge.contains("insufficient_scope")
}

pub struct Accounts {
    store: Store,
    vault: Vault,
    listen: SocketAddr,
    public_url: Option<Url>,
    /// Where our pages are, without a slash at the end.
    base: OnceCell<String>,
}

/// A sign-in between its link and its callback.
#[derive(Serialize, Deserialize)]
struct Pending {
    person: PersonId,
    server: String,
    application: Application,
}

impl Accounts {
    pub fn new(settings: &Settings, store: Store) -> Self {
        let http = &settings.config.http;
        let (listen, public_url) = (http.listen, http.public_url.clone().map(|url| url.0));
        Self { store, vault: Vault::new(settings), listen, public_url, base: OnceCell::new() }
    }

    pub fn served_at(self: &Arc<Self>, address: SocketAddr) -> Router {
        let _ = self.base.set(base(self.public_url.as_ref(), address));
        pages::routes(self.clone())
    }

    /// `chat` and `ask` have no HTTP server, so they start one when somebody first has to sign in.
    async fn base(self: &Arc<Self>) -> anyhow::Result<&String> {
        let serving = self.base.get_or_try_init(|| async {
            let (listener, public_url) = match TcpListener::bind(self.listen).await {
                Ok(listener) => (listener, self.public_url.as_ref()),
                Err(_) => (TcpListener::bind("127.0.0.1:0").await?, None),
            };
            let base = base(public_url, listener.local_addr()?);
            tokio::spawn(axum::serve(listener, pages::routes(self.clone())).into_future());
            anyhow::Ok(base)
        });
        serving.await
    }

    /// The URL of each server that the person has linked, and a name for that sign-in.
    pub async fn linked(&self, person: &PersonId) -> Vec<(String, String)> {
        let linked = self.store.linked_servers(person).await;
        linked
            .inspect_err(|error| tracing::error!("cannot read linked accounts: {error:#}"))
            .unwrap_or_default()
    }

    /// Prepares a sign-in, and gives the link to it. Only the person may see that.
    pub async fn invite(
        self: &Arc<Self>,
        person: &PersonId,
        server: &str,
        site: &Site,
        challenge: String,
    ) -> anyhow::Result<String> {
        let base = self.base().await?;
        let earlier = self.account(person, site).await?.map(|(_, account)| account);
        let application =
            Application::new(site, challenge, format!("{base}{}", pages::CALLBACK), earlier)
                .await?;
        let pending = Pending { person: person.clone(), server: server.to_owned(), application };
        let (secret, sealed) = (random_code(32), self.vault.seal(PENDING, &pending).await?);
        self.store.begin_sign_in(person, &digest([&secret]), sealed, LIFE_OF_A_LINK).await?;
        Ok(format!("{base}{}/{secret}", pages::SIGN_IN))
    }

    /// A token that should work, and is not `stale`. None if the person has to sign in.
    pub async fn token(
        self: &Arc<Self>,
        person: &PersonId,
        site: &Site,
        stale: Option<&str>,
    ) -> anyhow::Result<Option<String>> {
        let (deadline, mut first_seen) = (Instant::now() + CLAIM_ON_A_REFRESH * 2, None);
        while Instant::now() < deadline {
            let Some((row, account)) = self.account(person, site).await? else { return Ok(None) };
            // One that has just been renewed is the best there is, however short its life.
            let is_renewed = *first_seen.get_or_insert(account.renewals) != account.renewals;
            if is_renewed || (!account.is_expiring() && stale != Some(account.token())) {
                return Ok(Some(account.token().to_owned()));
            }
            if self.store.claim_refresh(&row.version, CLAIM_ON_A_REFRESH).await? {
                // In a task of its own: a stop in mid-refresh would lose the only good refresh token.
                tokio::spawn(self.clone().refresh(person.clone(), site.clone(), row, account))
                    .await??;
            } else {
                sleep(Duration::from_millis(100)).await;
            }
        }
        bail!("another process is still renewing it")
    }

    async fn refresh(
        self: Arc<Self>,
        person: PersonId,
        site: Site,
        row: SealedAccount,
        account: Account,
    ) -> anyhow::Result<()> {
        let refreshed = timeout(TIME_TO_REFRESH, account.refreshed(&site)).await;
        match refreshed.context("the authorization server did not answer").flatten() {
            Ok(Some(account)) => {
                let sealed = self.vault.seal(&owner(&person, &site.url), &account).await?;
                self.store.end_refresh(&row.version, sealed).await
            }
            Ok(None) => self.store.drop_account(&row.version).await,
            Err(cause) => self.store.end_refresh(&row.version, row.sealed).await.and(Err(cause)),
        }
    }

    async fn account(
        &self,
        person: &PersonId,
        site: &Site,
    ) -> anyhow::Result<Option<(SealedAccount, Account)>> {
        let Some(row) = self.store.account(person, site.url.as_str()).await? else {
            return Ok(None);
        };
        let account = self.vault.open(&owner(person, &site.url), &row.sealed).await?;
        Ok(account.map(|account| (row, account)))
    }
}

/// What a pending sign-in is sealed for.
const PENDING: &str = "sign-in";

/// What an account is sealed for, so that it is useless in anybody else's row.
fn owner(person: &PersonId, server: &Url) -> String {
    format!("{person} {server}")
}

fn base(public_url: Option<&Url>, address: SocketAddr) -> String {
    match public_url {
        Some(url) => url.as_str().trim_end_matches('/').to_owned(),
        None if address.ip().is_unspecified() => format!("http://localhost:{}", address.port()),
        None => format!("http://{address}"),
    }
}
