//! The OAuth authorization server of the fake MCP server `office`, and an HTTP client that signs in
//! as a person's browser would.

use std::collections::HashMap;

use axum::{
    Form, Json, Router,
    extract::{Query, State},
    http::StatusCode,
    response::{IntoResponse, Redirect, Response},
    routing::{get, post},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use url::Url;

use super::Office;

type Fields = HashMap<String, String>;
type Refusal = (StatusCode, [(&'static str, String); 1]);

#[derive(Clone, Serialize, Deserialize)]
pub struct Grant {
    pub secret: String,
    account: String,
    scope: String,
}

pub fn routes() -> Router<Office> {
    Router::new()
        .route("/about", get(about))
        .route("/.well-known/oauth-authorization-server", get(metadata))
        .route("/register", post(register))
        .route("/authorize", get(authorize))
        .route("/token", post(token))
}

impl Office {
    /// The account that a request acts for, where there are accounts.
    pub(super) fn admit(
        &self,
        authorization: &str,
        writes: bool,
    ) -> Result<Option<String>, Refusal> {
        let refuse = |status, why: &str| {
            Err((
                status,
                [(
                    "www-authenticate",
                    format!("Bearer {why}, resource_metadata=\"{}/about\"", self.base),
                )],
            ))
        };
        let state = self.state();
        match state
            .access_tokens
            .iter()
            .find(|grant| authorization == format!("Bearer {}", grant.secret))
        {
            _ if !state.wants_sign_in => Ok(None),
            None => refuse(StatusCode::UNAUTHORIZED, r#"scope="read""#),
            Some(grant) if writes && !grant.scope.contains("write") => {
                refuse(StatusCode::FORBIDDEN, r#"error="insufficient_scope", scope="write""#)
            }
            Some(grant) => Ok(Some(grant.account.clone())),
        }
    }
}

async fn about(State(office): State<Office>) -> Json<Value> {
    let issuer = office.state().issuer.clone().unwrap_or_else(|| office.base.clone());
    Json(json!({"resource": office.url(), "authorization_servers": [issuer]}))
}

async fn metadata(State(Office { base, .. }): State<Office>) -> Json<Value> {
    Json(json!({
        "issuer": base,
        "authorization_endpoint": format!("{base}/authorize"),
        "token_endpoint": format!("{base}/token"),
        "registration_endpoint": format!("{base}/register"),
        "code_challenge_methods_supported": ["S256"],
    }))
}

async fn register(State(office): State<Office>, Json(mut client): Json<Value>) -> Json<Value> {
    office.change(|state| state.registrations += 1);
    client["client_id"] = office.unique("client").into();
    Json(client)
}

async fn authorize(State(office): State<Office>, Query(asked): Query<Fields>) -> Redirect {
    assert_eq!(asked["resource"], office.url());
    let grant = Grant {
        secret: office.unique("code"),
        account: asked["account"].clone(),
        scope: asked["scope"].clone(),
    };
    let issuer = if office.state().forges_issuer { "https://other.example" } else { &office.base };
    let query = [("code", grant.secret.as_str()), ("state", &asked["state"]), ("iss", issuer)];
    let back = Url::parse_with_params(&asked["redirect_uri"], query).unwrap();
    office.change(|state| state.codes.push((grant, asked["code_challenge"].clone())));
    Redirect::to(back.as_str())
}

/// Codes and refresh tokens work once.
async fn token(State(office): State<Office>, Form(asked): Form<Fields>) -> Response {
    assert_eq!(asked["resource"], office.url());
    let grant = office.change(|state| match asked.get("refresh_token") {
        Some(token) => {
            state.refreshes += 1;
            state.refresh_tokens.extract_if(.., |grant| grant.secret == *token).next()
        }
        None => {
            let proof = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&asked["code_verifier"]));
            let mut found = state.codes.extract_if(.., |(grant, challenge)| {
                grant.secret == asked["code"] && *challenge == proof
            });
            found.next().map(|(grant, _)| grant)
        }
    });
    let Some(grant) = grant else {
        return (StatusCode::BAD_REQUEST, Json(json!({"error": "invalid_grant"}))).into_response();
    };
    let (access, refresh) = (office.unique("token"), office.unique("token"));
    office.change(|state| {
        state.access_tokens.push(Grant { secret: access.clone(), ..grant.clone() });
        state.refresh_tokens.push(Grant { secret: refresh.clone(), ..grant });
    });
    let life = office.state().token_lifetime.unwrap_or(3600);
    Json(json!({"access_token": access, "refresh_token": refresh, "token_type": "Bearer", "expires_in": life})).into_response()
}

/// The sign-in link in a message.
pub fn link_in(text: &str) -> String {
    let link = regex::Regex::new(r"http://[0-9.:]+/mcp/sign-in/\w+").unwrap().find(text);
    link.unwrap_or_else(|| panic!("there is no link in {text:?}")).as_str().to_owned()
}

pub struct Browser {
    client: reqwest::Client,
    cookie: String,
}

impl Browser {
    pub fn new() -> Self {
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let client = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .redirect(reqwest::redirect::Policy::none());
        Self { client: client.build().unwrap(), cookie: String::new() }
    }

    pub async fn opens(&self, url: &str) -> (u16, String) {
        let page = self.client.get(url).header("cookie", &self.cookie).send().await.unwrap();
        (page.status().as_u16(), page.text().await.unwrap())
    }

    /// Presses the link's button and agrees at the office. Gives the address that it is sent back to.
    pub async fn agrees(&mut self, link: &str, account: &str) -> Option<Url> {
        let pressed = self.client.post(link).send().await.unwrap();
        let header = |page: &reqwest::Response, name| {
            Some(page.headers().get(name)?.to_str().unwrap().to_owned())
        };
        self.cookie = header(&pressed, "set-cookie")?.split(';').next()?.to_owned();
        let consent = format!("{}&account={account}", header(&pressed, "location")?);
        header(&self.client.get(consent).send().await.unwrap(), "location")?.parse().ok()
    }

    pub async fn signs_in(link: &str, account: &str) -> (u16, String) {
        let mut browser = Self::new();
        let callback = browser.agrees(link, account).await.expect("the link is dead");
        browser.opens(callback.as_str()).await
    }
}
