//! Serves the web pages of an OAuth sign-in to an MCP server. The callback redeems the code, stores
//! the encrypted account, and resumes the runs that waited for it.

use std::{collections::HashMap, sync::Arc};

use anyhow::Context;
use axum::{
    Router,
    extract::{Path, Query, State},
    http::{HeaderMap, StatusCode, header},
    response::{Html, IntoResponse, Response},
    routing::get,
};
use rust_i18n::t;
use teamhand_text::{digest, one_line};

use super::{Accounts, PENDING, PendingSignIn, account_purpose, storage};
use crate::{domain::random_code, engine::approvals::end_sign_in};

pub const SIGN_IN: &str = "/mcp/sign-in";
pub const CALLBACK: &str = "/mcp/callback";

pub fn routes(accounts: Arc<Accounts>) -> Router {
    Router::new()
        .route(&format!("{SIGN_IN}/{{secret}}"), get(show_link).post(follow_link))
        .route(CALLBACK, get(callback))
        .with_state(accounts)
}

#[derive(Debug, thiserror::Error)]
enum PageError {
    #[error("the link is unknown, used or expired")]
    InvalidLink,
    #[error(transparent)]
    Store(#[from] anyhow::Error),
}

impl IntoResponse for PageError {
    fn into_response(self) -> Response {
        match self {
            Self::InvalidLink => page(StatusCode::GONE, &t!("mcp.page.gone"), None),
            Self::Store(error) => {
                tracing::error!("a sign-in page cannot be served: {error:#}");
                page(StatusCode::SERVICE_UNAVAILABLE, &t!("mcp.page.unavailable"), None)
            }
        }
    }
}

async fn unseal(accounts: &Accounts, sealed: Option<Vec<u8>>) -> Result<PendingSignIn, PageError> {
    let sealed = sealed.ok_or(PageError::InvalidLink)?;
    accounts.vault.open(PENDING, &sealed).await?.ok_or(PageError::InvalidLink)
}

/// Shows whose link this is, which warns somebody who was lured here. It does not use the link up,
/// since previews and scanners open it too.
async fn show_link(
    State(accounts): State<Arc<Accounts>>,
    Path(secret): Path<String>,
) -> Result<Response, PageError> {
    let sealed = storage::unused_sign_in(&accounts.store, &digest([&secret])).await?;
    let pending = unseal(&accounts, sealed).await?;
    let host = pending.request.consent_page.host_str().unwrap_or_default();
    let text = t!("mcp.page.introduce", server = pending.server, person = pending.person);
    Ok(page(StatusCode::OK, &text, Some(&t!("mcp.page.continue", host = host))))
}

/// Uses the link up, and sends the browser to the consent page with a cookie that ties the two.
async fn follow_link(
    State(accounts): State<Arc<Accounts>>,
    Path(secret): Path<String>,
    headers: HeaderMap,
) -> Result<Response, PageError> {
    // Another site's form would skip the page that says whose link it is.
    if headers.get("sec-fetch-site").is_some_and(|site| site != "same-origin") {
        return Err(PageError::InvalidLink);
    }
    let link = digest([&secret]);
    let PendingSignIn { request, .. } =
        unseal(&accounts, storage::unused_sign_in(&accounts.store, &link).await?).await?;
    // The callback counts only from this browser, so the consent page is no use to anybody else.
    let browser = random_code(32);
    let callback = digest([request.state(), &browser]);
    if !storage::use_link(&accounts.store, &link, &callback).await? {
        return Err(PageError::InvalidLink);
    }
    let is_https = accounts.base.get().is_some_and(|base| base.starts_with("https:"));
    let secure = if is_https { "; Secure" } else { "" };
    let (name, life) = (cookie_name(request.state()), storage::LINK_LIFETIME.as_secs());
    let cookie =
        format!("{name}={browser}; Path=/; Max-Age={life}; HttpOnly; SameSite=Lax{secure}");
    let headers = [(header::SET_COOKIE, cookie), (header::LOCATION, request.consent_page.into())];
    Ok((StatusCode::SEE_OTHER, SECURITY_HEADERS, headers).into_response())
}

/// Receives the browser back from the consent page, and checks its cookie.
async fn callback(
    State(accounts): State<Arc<Accounts>>,
    Query(query): Query<HashMap<String, String>>,
    headers: HeaderMap,
) -> Result<Response, PageError> {
    let state = query.get("state").ok_or(PageError::InvalidLink)?;
    let cookies = headers.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok());
    let mut cookies =
        cookies.flat_map(|line| line.split(';')).filter_map(|pair| pair.trim().split_once('='));
    let (_, browser) =
        cookies.find(|(name, _)| *name == cookie_name(state)).ok_or(PageError::InvalidLink)?;
    let callback = digest([state.as_str(), browser]);
    // In a task of its own, so that closing the tab cannot leave it half done.
    tokio::spawn(finish(accounts, callback, query)).await.context("the sign-in was cut off")?
}

/// Redeems the code, stores the account, and resumes the runs that waited for the sign-in.
async fn finish(
    accounts: Arc<Accounts>,
    callback: String,
    query: HashMap<String, String>,
) -> Result<Response, PageError> {
    let PendingSignIn { person, server, request } =
        unseal(&accounts, storage::take_sign_in(&accounts.store, &callback).await?).await?;
    let parameter = |name| query.get(name).map(String::as_str);
    let redeemed = match parameter("code") {
        Some(code) => request.redeem(code, parameter("iss")).await.map_err(|cause| {
            let cause = one_line(&cause.to_string(), 300);
            tracing::error!("[mcp.{server}]: a sign-in failed: {cause}");
            t!("mcp.page.failed", server = server)
        }),
        None => {
            let error = one_line(parameter("error").unwrap_or_default(), 80);
            Err(t!("mcp.page.denied", server = server, error = error))
        }
    };
    let purpose = account_purpose(&person, request.server());
    let sealed = match &redeemed {
        Ok(account) => Some(accounts.vault.seal(&purpose, account).await?),
        Err(_) => None,
    };
    let mut tx = accounts.store.begin().await?;
    end_sign_in(&mut tx, &person, &server, sealed.is_some()).await?;
    if let Some(sealed) = sealed {
        storage::link_account(&mut tx, &person, request.server().as_str(), sealed).await?;
    }
    tx.commit().await?;
    Ok(match redeemed {
        Ok(_) => page(StatusCode::OK, &t!("mcp.page.linked", server = server), None),
        Err(why) => page(StatusCode::BAD_REQUEST, &why, None),
    })
}

/// The cookie's name, which differs for each sign-in, since a person can have several under way.
fn cookie_name(state: &str) -> String {
    format!("teamhand_{}", digest([state]))
}

const CONTENT_POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'";
const SECURITY_HEADERS: [(&str, &str); 3] = [
    ("content-security-policy", CONTENT_POLICY),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
];

fn page(status: StatusCode, text: &str, button: Option<&str>) -> Response {
    let escape = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let form = button
        .map(|label| format!("<form method=\"post\"><button>{}</button></form>", escape(label)));
    let html = format!(
        "<!doctype html><meta charset=\"utf-8\"><meta name=\"viewport\" content=\"width=device-width\">\
         <title>Teamhand</title><style>body{{font:1.1rem/1.5 system-ui;max-width:34rem;margin:15vh auto;\
         padding:0 1rem}}button{{font:inherit;padding:.5rem 1rem}}</style><h1>Teamhand</h1><p>{}</p>{}",
        escape(text),
        form.unwrap_or_default()
    );
    (status, SECURITY_HEADERS, Html(html)).into_response()
}
