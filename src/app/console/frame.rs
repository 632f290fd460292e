//! Renders the layout around every page, and the error pages. Showing a session's one-time notice
//! also clears it in the store.

use askama::Template;
use axum::{
    http::StatusCode,
    response::{Html, IntoResponse, Response},
};
use jiff::{Timestamp, tz::TimeZone};
use rust_i18n::t;
use teamhand_protocol::{Person, PersonId};

use super::{markdown, sessions, visitor::Visitor};
use crate::text::Locale;

const OWN_PAGES: [&str; 9] =
    ["chat", "approvals", "runs", "memory", "skills", "schedules", "watches", "rooms", "accounts"];
const ADMIN_PAGES: [&str; 4] = ["overview", "policy", "servers", "audit"];

pub type Page = Result<Response, PageError>;

/// The language and time zone that a page is shown in.
#[derive(Clone)]
pub struct Ui {
    pub locale: Locale,
    pub zone: TimeZone,
}

impl Ui {
    pub fn t(&self, key: &str) -> String {
        t!(format!("console.{key}"), locale = self.locale.as_str()).into()
    }

    pub fn time(&self, time: &Timestamp) -> String {
        time.to_zoned_datetime(self.zone.clone()).strftime("%F %H:%M").to_string()
    }

    pub fn zone_name(&self) -> &str {
        self.zone.iana_name().unwrap_or("UTC")
    }

    /// Renders a page without navigation, for somebody who may not be signed in.
    pub fn standalone_page(&self, key: &str, offer: Option<Offer>) -> Page {
        let text = markdown::html(&self.t(&format!("lone.{key}_text")));
        let page = StandalonePage { ui: self, title: self.t(&format!("lone.{key}")), text, offer };
        Ok(Html(page.render()?).into_response())
    }

    pub fn refuse(&self, status: StatusCode, key: &str) -> PageError {
        PageError(Box::new((status, self.standalone_page(key, None)).into_response()))
    }
}

/// The response in place of a page that is denied, missing or broken.
pub struct PageError(Box<Response>);

impl IntoResponse for PageError {
    fn into_response(self) -> Response {
        *self.0
    }
}

impl<E: Into<anyhow::Error>> From<E> for PageError {
    fn from(error: E) -> Self {
        tracing::error!("the console cannot serve a page: {:#}", error.into());
        let text = t!("console.unavailable").into_owned();
        Self(Box::new((StatusCode::SERVICE_UNAVAILABLE, text).into_response()))
    }
}

#[derive(Template)]
#[template(path = "standalone.html")]
struct StandalonePage<'p> {
    ui: &'p Ui,
    title: String,
    text: String,
    offer: Option<Offer<'p>>,
}

/// A valid sign-in link, as the sign-in page shows it.
pub struct Offer<'o> {
    pub code: &'o str,
    pub person: Person,
    /// The other account that the browser is signed in as, if any.
    pub replaces: Option<PersonId>,
}

#[derive(Template)]
#[template(path = "frame.html")]
struct Frame<'p> {
    ui: &'p Ui,
    title: String,
    section: &'p str,
    /// The navigation's pages, each with whether it is the current one.
    links: Vec<(&'p str, bool)>,
    name: &'p str,
    notice: Option<String>,
    body: String,
}

impl Visitor {
    /// Renders `body` in the layout, under the navigation entry `section`, and clears the notice.
    pub async fn page(&self, section: &str, body: impl Template) -> Page {
        let body = body.render()?;
        if self.notice.is_some() {
            sessions::set_notice(self.store(), &self.session, None).await?;
        }
        let pages = OWN_PAGES.into_iter().chain(ADMIN_PAGES.into_iter().filter(|_| self.is_admin));
        let frame = Frame {
            ui: &self.ui,
            title: self.ui.t(&format!("page.{section}")),
            section,
            links: pages.map(|page| (page, page == section)).collect(),
            name: &self.person.name,
            notice: self.notice.as_deref().map(markdown::html),
            body,
        };
        Ok(Html(frame.render()?).into_response())
    }
}
