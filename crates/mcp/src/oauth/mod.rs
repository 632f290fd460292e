//! The OAuth exchanges of a sign-in: discovery, registration, redeeming the code and refreshing.
//!
//! Each step starts from a value that the caller has stored, so any replica can do it. The serde
//! form of those values must not change. They hold secrets, so the caller encrypts them.

mod http;

use std::sync::Arc;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use rmcp::transport::{
    AuthError, AuthorizationManager, CredentialStore, InMemoryCredentialStore, InMemoryStateStore,
    StateStore, StoredAuthorizationState, StoredCredentials,
    auth::{AuthorizationMetadata, OAuthClientConfig},
};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;

use self::http::{GuardedClient, is_secure_enough};
use crate::HttpServer;

/// Our registration as a client of one authorization server.
#[derive(Clone, Serialize, Deserialize)]
struct Registration {
    server: Url,
    listed_hosts: Vec<String>,
    challenge: String,
    metadata: AuthorizationMetadata,
    id: String,
    secret: Option<String>,
    redirect: String,
}

/// A request for access that waits for the person's browser.
#[derive(Serialize, Deserialize)]
pub struct AuthorizationRequest {
    client: Registration,
    state: StoredAuthorizationState,
    pub consent_page: Url,
}

/// A person's tokens for one server.
#[derive(Serialize, Deserialize)]
pub struct Grant {
    client: Registration,
    credentials: StoredCredentials,
    token: String,
    /// When to refresh the token, in seconds since 1970.
    renew_at: Option<i64>,
    /// How often it has been refreshed.
    pub renewals: u64,
}

/// Finds a server's authorization server, and checks that it offers PKCE.
async fn discover(
    server: &Url,
    listed_hosts: &[String],
    challenge: &str,
) -> anyhow::Result<(AuthorizationManager, AuthorizationMetadata)> {
    let http = GuardedClient { server: server.clone(), listed_hosts: listed_hosts.to_vec() };
    let mut manager =
        AuthorizationManager::new_with_oauth_http_client(server.clone(), Arc::new(http)).await?;
    let found = manager.resolve_metadata_from_challenge(Some(challenge)).await?;
    let mut methods = found.metadata.code_challenge_methods_supported.iter().flatten();
    // Servers of 2025-03-26 may publish nothing at all, and PKCE was required of them too.
    let has_pkce = methods.any(|method| method == "S256") || !found.source.is_discovered();
    ensure!(has_pkce, "its authorization server does not offer PKCE with S256");
    manager.set_metadata(found.metadata.clone());
    Ok((manager, found.metadata))
}

/// Whether a `WWW-Authenticate` challenge says that a valid token lacks a scope.
pub(crate) fn needs_more_scope(challenge: &str) -> bool {
    challenge.contains("insufficient_scope")
}

/// Checks that a sign-in could begin, without beginning one.
pub async fn check(site: &HttpServer, challenge: &str) -> anyhow::Result<()> {
    let (_, metadata) = discover(&site.url, &site.sign_in_hosts, challenge).await?;
    ensure!(metadata.issuer.is_some(), "it answers 401, and names no authorization server");
    ensure!(site.client_id.is_some() || metadata.registration_endpoint.is_some(), NEEDS_CLIENT);
    Ok(())
}

const NEEDS_CLIENT: &str = "it does not register clients by itself; set `client_id`";

impl Registration {
    fn config(&self) -> OAuthClientConfig {
        let mut config = OAuthClientConfig::new(&self.id, &self.redirect);
        config.client_secret.clone_from(&self.secret);
        let application_type = if self.redirect.starts_with("https:") { "web" } else { "native" };
        config.with_application_type(application_type)
    }

    /// Sets rmcp up for an exchange. It learns the `resource` only by discovery, but the endpoints
    /// stay as the sign-in began, so a server cannot later send a code or refresh token elsewhere.
    async fn manager(
        &self,
        credentials: &InMemoryCredentialStore,
    ) -> anyhow::Result<AuthorizationManager> {
        let (mut manager, _) = discover(&self.server, &self.listed_hosts, &self.challenge).await?;
        manager.set_metadata(self.metadata.clone());
        manager.set_credential_store(credentials.clone());
        manager.configure_client(self.config())?;
        Ok(manager)
    }
}

impl AuthorizationRequest {
    /// Begins a sign-in that ends at `redirect`. `earlier` is the person's grant, if they have one
    /// that no longer suffices.
    pub async fn new(
        site: &HttpServer,
        challenge: String,
        redirect: String,
        earlier: Option<Grant>,
    ) -> anyhow::Result<Self> {
        let (mut manager, metadata) = discover(&site.url, &site.sign_in_hosts, &challenge).await?;
        let mut scopes = manager.select_initial_scopes(&[]).await;
        let earlier = earlier.filter(|Grant { client, .. }| {
            needs_more_scope(&challenge)
                && client.redirect == redirect
                && client.metadata.issuer == metadata.issuer
                && client.metadata.token_endpoint == metadata.token_endpoint
        });
        scopes.extend(earlier.iter().flat_map(|grant| grant.credentials.granted_scopes.clone()));
        scopes.sort();
        scopes.dedup();
        let scopes: Vec<_> = scopes.iter().map(String::as_str).collect();

        let (server, listed_hosts) = (site.url.clone(), site.sign_in_hosts.clone());
        let (id, secret) = (site.client_id.clone().unwrap_or_default(), configured_secret(site));
        let mut client =
            Registration { server, listed_hosts, challenge, metadata, id, secret, redirect };
        // This also tells rmcp the application type to register with.
        manager.configure_client(client.config())?;
        if site.client_id.is_none() {
            (client.id, client.secret) = match earlier {
                Some(earlier) => (earlier.client.id, earlier.client.secret),
                None => {
                    ensure!(client.metadata.registration_endpoint.is_some(), NEEDS_CLIENT);
                    let registered =
                        manager.register_client("Teamhand", &client.redirect, &scopes).await?;
                    (registered.client_id, registered.client_secret)
                }
            };
            manager.configure_client(client.config())?;
        }

        let states = InMemoryStateStore::new();
        manager.set_state_store(states.clone());
        let consent_page = Url::parse(&manager.get_authorization_url(&scopes).await?)?;
        ensure!(is_secure_enough(&site.url, &consent_page), "its sign-in page is not HTTPS");
        let state = consent_page.query_pairs().filter(|(key, _)| key == "state").last();
        let state = states.load(&state.unwrap_or_default().1).await?;
        let state = state.context("the request has no state")?;
        Ok(Self { client, state, consent_page })
    }

    /// The MCP server's URL.
    pub fn server(&self) -> &Url {
        &self.client.server
    }

    /// The OAuth `state` that the callback must bring.
    pub fn state(&self) -> &str {
        &self.state.csrf_token
    }

    /// Exchanges the callback's code for tokens.
    pub async fn redeem(&self, code: &str, issuer: Option<&str>) -> anyhow::Result<Grant> {
        let (credentials, states) = (InMemoryCredentialStore::new(), InMemoryStateStore::new());
        states.save(self.state(), self.state.clone()).await?;
        let mut manager = self.client.manager(&credentials).await?;
        manager.set_state_store(states);
        manager.exchange_code_for_token_with_issuer(code, self.state(), issuer).await?;
        Grant::load(self.client.clone(), &credentials, 0).await
    }
}

impl Grant {
    async fn load(
        client: Registration,
        store: &InMemoryCredentialStore,
        renewals: u64,
    ) -> anyhow::Result<Self> {
        let credentials = store.load().await?.context("no token came back")?;
        let response = json!(credentials.token_response);
        let token = response["access_token"].as_str().context("no token came back")?.to_owned();
        // The token is refreshed a minute before it expires, but not before half its lifetime.
        let usable = response["expires_in"].as_i64().map(|seconds| seconds - (seconds / 2).min(60));
        let renew_at = usable.map(|seconds| Timestamp::now().as_second().saturating_add(seconds));
        Ok(Self { client, credentials, token, renew_at, renewals })
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    pub fn is_expiring(&self) -> bool {
        self.renew_at.is_some_and(|at| at <= Timestamp::now().as_second())
    }

    /// Refreshes the token. None if the grant has ended, so that the person has to sign in again.
    pub async fn refreshed(mut self, site: &HttpServer) -> anyhow::Result<Option<Self>> {
        self.client.listed_hosts.clone_from(&site.sign_in_hosts);
        if site.client_id.as_ref() == Some(&self.client.id) {
            self.client.secret = configured_secret(site);
        }
        let credentials = InMemoryCredentialStore::new();
        credentials.save(self.credentials).await?;
        // Some servers forget the clients that they registered.
        let is_forgotten = |why: &str| why.contains("invalid_client") && site.client_id.is_none();
        match self.client.manager(&credentials).await?.refresh_token().await {
            Ok(_) => Self::load(self.client, &credentials, self.renewals + 1).await.map(Some),
            Err(AuthError::AuthorizationRequired | AuthError::TokenRefreshRejected(_)) => Ok(None),
            Err(AuthError::TokenRefreshFailed(cause)) if is_forgotten(&cause) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }
}

fn configured_secret(site: &HttpServer) -> Option<String> {
    site.client_secret.as_ref().map(|secret| secret.expose_secret().to_owned())
}
