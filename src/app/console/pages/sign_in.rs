//! Signs people in and out, which changes their stored session and its cookie, and sets the
//! language cookie.

use std::sync::Arc;

use axum::{
    Form,
    extract::{Query, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Redirect},
};
use serde::Deserialize;

use crate::{
    app::console::{
        Console,
        address::Address,
        frame::{Offer, Page, Ui},
        sessions::{self, SESSION_LIFETIME},
        visitor::{LANGUAGE_COOKIE, SESSION_COOKIE, Visitor, session_in},
    },
    text::Locale,
};

#[derive(Deserialize)]
pub struct LinkQuery {
    #[serde(default)]
    code: String,
    #[serde(default)]
    attempt: String,
}

/// Shows the page of a sign-in link. Previews and link scanners fetch a link before its owner does,
/// so only the button uses it up. The page names the account, since anybody can pass a link of
/// their own on.
pub async fn offer(
    State(console): State<Arc<Console>>,
    ui: Ui,
    headers: HeaderMap,
    Query(link): Query<LinkQuery>,
) -> Page {
    let Some(owner) = sessions::owner_of_link(&console.store, &link.code).await? else {
        return Err(ui.refuse(StatusCode::UNAUTHORIZED, "bad_link"));
    };
    let profile = console.profile(&owner).await?;
    let current = sessions::visitor(&console.store, session_in(&headers)).await?;
    let replaces = current.map(|(person, _)| person).filter(|person| *person != owner);
    let offer = Offer {
        code: &link.code,
        attempt: sessions::new_attempt(),
        person: profile.person,
        replaces,
    };
    ui.standalone_page("sign_in", Some(offer))
}

pub async fn accept(
    State(console): State<Arc<Console>>,
    ui: Ui,
    Form(link): Form<LinkQuery>,
) -> Page {
    let Some(session) = sessions::sign_in(&console.store, &link.code, &link.attempt).await? else {
        return Err(ui.refuse(StatusCode::UNAUTHORIZED, "bad_link"));
    };
    let cookie = console.set_cookie(SESSION_COOKIE, &session, SESSION_LIFETIME.as_secs());
    Ok((cookie, Redirect::to("chat")).into_response())
}

pub async fn sign_out(visitor: Visitor) -> Page {
    sessions::sign_out(visitor.store(), &visitor.person.id).await?;
    Ok((visitor.console.set_cookie(SESSION_COOKIE, "", 0), Redirect::to("chat")).into_response())
}

#[derive(Deserialize)]
pub struct Language {
    locale: Locale,
    back: String,
}

/// It needs no sign-in, since the sign-in page and the error pages have the button too.
pub async fn choose_language(
    State(console): State<Arc<Console>>,
    Form(choice): Form<Language>,
) -> Page {
    let cookie = console.set_cookie(LANGUAGE_COOKIE, choice.locale.as_str(), 365 * 86_400);
    Ok((cookie, Address::parse(&choice.back).redirect()).into_response())
}
