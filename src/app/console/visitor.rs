//! Authenticates requests by their session cookie and the person's profile on their platform. A
//! page that takes a [`Visitor`] needs a sign-in, and one that takes an [`Admin`] needs an admin.

use std::{convert::Infallible, sync::Arc};

use axum::{
    extract::FromRequestParts,
    http::{HeaderMap, StatusCode, header, request::Parts},
    response::IntoResponseParts,
};
use teamhand_protocol::{Freshness, Person, PersonId, Place, Profile};

use super::{
    Console,
    address::Address,
    conversations::ConversationId,
    frame::{PageError, Ui},
    sessions,
};
use crate::{
    domain::{ReadScope, RunReader},
    engine::{access::look_up_profile, commands::ActionRequest},
    store::{Store, audience},
    text::Locale,
};

pub const SESSION_COOKIE: &str = "teamhand_session";
pub const LANGUAGE_COOKIE: &str = "teamhand_language";
const PROFILE_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(5);

pub struct Visitor {
    pub console: Arc<Console>,
    pub person: Person,
    pub profile: Profile,
    pub is_admin: bool,
    pub session: String,
    pub notice: Option<String>,
    pub ui: Ui,
}

pub struct Admin(pub Visitor);

fn cookie<'h>(headers: &'h HeaderMap, name: &str) -> Option<&'h str> {
    let all = headers.get_all(header::COOKIE).iter().filter_map(|value| value.to_str().ok());
    all.flat_map(|it| it.split(';'))
        .find_map(|pair| pair.trim().strip_prefix(name)?.strip_prefix('='))
}

/// The first of the browser's languages that the console has. Browsers list them best first.
fn browser_locale(headers: &HeaderMap) -> Option<Locale> {
    headers.get(header::ACCEPT_LANGUAGE)?.to_str().ok()?.split(',').find_map(|entry| {
        match entry.trim().split(['-', ';']).next()?.to_ascii_lowercase().as_str() {
            "en" => Some(Locale::English),
            "zh" => Some(Locale::SimplifiedChinese),
            _ => None,
        }
    })
}

pub fn session_in(headers: &HeaderMap) -> &str {
    cookie(headers, SESSION_COOKIE).unwrap_or_default()
}

impl Console {
    pub(super) async fn profile(&self, person: &PersonId) -> anyhow::Result<Profile> {
        Ok(look_up_profile(&*self.web, person, PROFILE_TIMEOUT).await?)
    }

    /// The language is the one that was chosen, or else the browser's, or else the configured one.
    pub(super) fn ui(&self, Parts { method, uri, headers, .. }: &Parts) -> Ui {
        let chosen = cookie(headers, LANGUAGE_COOKIE).and_then(Locale::named);
        let locale = chosen.or_else(|| browser_locale(headers)).unwrap_or(self.locale);
        let path = uri.path_and_query().and_then(|it| it.as_str().strip_prefix("/console/"));
        let address = Address::parse(path.filter(|_| method.is_safe()).unwrap_or_default());
        Ui { locale, zone: self.store.limits.budget_time_zone.clone(), address }
    }

    /// Builds a `Set-Cookie` header. With no path, the cookie goes only to the console's pages.
    pub(super) fn set_cookie(
        &self,
        name: &str,
        value: &str,
        seconds: u64,
    ) -> impl IntoResponseParts {
        let secure = if self.public_url.scheme() == "https" { "; Secure" } else { "" };
        let cookie = format!("{name}={value}; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}");
        [(header::SET_COOKIE, cookie)]
    }
}

impl Visitor {
    /// Loads a session's visitor. Access is checked each time, since it can change meanwhile.
    async fn of(console: &Arc<Console>, session: &str, ui: Ui) -> Result<Self, PageError> {
        let Some((id, notice)) = sessions::visitor(&console.store, session).await? else {
            return Err(ui.refuse(StatusCode::UNAUTHORIZED, "signed_out"));
        };
        let profile = console.profile(&id).await?;
        if console.gateway.access.admit_person(&profile).is_err() {
            return Err(ui.refuse(StatusCode::FORBIDDEN, "no_access"));
        }
        let is_admin = console
            .gateway
            .request(
                &profile.person,
                &ConversationId::default().place(&id),
                Freshness::WithinAMinute,
            )
            .await
            .is_admin;
        let (console, session) = (console.clone(), session.into());
        Ok(Self { console, person: profile.person.clone(), profile, is_admin, session, notice, ui })
    }

    pub fn store(&self) -> &Store {
        &self.console.store
    }

    /// The main conversation of the visitor's chat.
    pub fn place(&self) -> Place {
        ConversationId::default().place(&self.person.id)
    }

    /// The visitor as an action would know them. `place` is their [chat](Self::place).
    pub fn request<'v>(&'v self, place: &'v Place) -> ActionRequest<'v> {
        let (gateway, is_admin) = (&self.console.gateway, self.is_admin);
        ActionRequest {
            store: self.store(),
            directories: gateway.directories(),
            rules: &gateway.rules,
            by: &self.person,
            place,
            is_admin,
            freshness: Freshness::WithinAMinute,
        }
    }

    /// Which runs and audit entries the visitor may read.
    pub async fn reader(&self) -> anyhow::Result<RunReader> {
        let reach = if self.is_admin { ReadScope::Admin } else { ReadScope::Own };
        let accounts = audience::accounts(self.store().on(), &self.person.id).await?;
        Ok(RunReader { accounts, reach })
    }
}

impl FromRequestParts<Arc<Console>> for Ui {
    type Rejection = Infallible;

    async fn from_request_parts(
        parts: &mut Parts,
        console: &Arc<Console>,
    ) -> Result<Self, Infallible> {
        Ok(console.ui(parts))
    }
}

impl FromRequestParts<Arc<Console>> for Visitor {
    type Rejection = PageError;

    async fn from_request_parts(
        parts: &mut Parts,
        console: &Arc<Console>,
    ) -> Result<Self, PageError> {
        Self::of(console, session_in(&parts.headers), console.ui(parts)).await
    }
}

impl FromRequestParts<Arc<Console>> for Admin {
    type Rejection = PageError;

    async fn from_request_parts(
        parts: &mut Parts,
        console: &Arc<Console>,
    ) -> Result<Self, PageError> {
        let visitor = Visitor::from_request_parts(parts, console).await?;
        match visitor.is_admin {
            true => Ok(Self(visitor)),
            false => Err(visitor.ui.refuse(StatusCode::FORBIDDEN, "admins_only")),
        }
    }
}
