//! Renders the layout around every page, and the error pages. Showing a session's one-time notice
//! also clears it in the store.

use std::fmt::Display;

use askama::Template;
use axum::{
    http::{HeaderMap, StatusCode, header},
    response::{Html, IntoResponse, Response},
};
use jiff::{Timestamp, civil::Date, tz::TimeZone};
use rust_i18n::t;
use teamhand_protocol::{Person, PersonId};
use teamhand_text::{digest, one_line};

use super::{address::Address, changes::Changes, markdown, sessions, visitor::Visitor};
use crate::text::Locale;

const OWN_PAGES: [&str; 9] =
    ["chat", "approvals", "runs", "memory", "skills", "schedules", "watches", "rooms", "accounts"];
const ADMIN_PAGES: [&str; 4] = ["overview", "policy", "servers", "audit"];

pub type Page = Result<Response, PageError>;

/// The language and time zone that a page is shown in, and its address.
#[derive(Clone)]
pub struct Ui {
    pub locale: Locale,
    pub zone: TimeZone,
    /// The page that was asked for. For a form that was sent, it is the chat.
    pub address: Address,
}

impl Ui {
    pub fn t(&self, key: &str) -> String {
        t!(format!("console.{key}"), locale = self.locale.as_str()).into()
    }

    /// A text with its one blank, `%{it}`, filled in.
    pub fn about(&self, key: &str, it: impl Display) -> String {
        t!(format!("console.{key}"), locale = self.locale.as_str(), it = it).into()
    }

    /// The words for a stored code, such as a cause. One without a translation is shown as it is.
    pub fn word(&self, section: &str, code: &str) -> String {
        let key = format!("{section}.{code}");
        Some(self.t(&key))
            .filter(|it| !it.ends_with(&key))
            .unwrap_or_else(|| code.replace('_', " "))
    }

    pub fn time(&self, time: &Timestamp) -> String {
        time.to_zoned_datetime(self.zone.clone()).strftime("%F %H:%M").to_string()
    }

    /// Reads a date from a filter, where it may be empty. The error is for the reader.
    pub fn date(&self, text: &str) -> Result<Option<Date>, String> {
        let date = Some(text.trim()).filter(|it| !it.is_empty()).map(str::parse).transpose();
        date.map_err(|_| self.about("bad_date", one_line(text, 40)))
    }

    pub fn zone_name(&self) -> &str {
        self.zone.iana_name().unwrap_or("UTC")
    }

    /// Renders a page without navigation, for somebody who may not be signed in.
    pub fn standalone_page(&self, key: &str, offer: Option<Offer>) -> Page {
        let text = markdown::html(&self.t(&format!("lone.{key}_text")));
        let (title, may_retry) = (self.t(&format!("lone.{key}")), key == "unavailable");
        // A refusal repeats nothing of the query that it refuses.
        let back = if offer.is_some() || may_retry {
            self.address.to_string()
        } else {
            self.address.page().into()
        };
        let page = StandalonePage { ui: self, title, text, offer, may_retry, back };
        Ok(Html(page.render()?).into_response())
    }

    /// Replaces an error that has no page of its own, such as one for a malformed query.
    pub fn with_error_page(&self, response: Response) -> Response {
        let kind = response.headers().get(header::CONTENT_TYPE);
        let key = match response.status() {
            _ if kind.is_some_and(|it| it.as_bytes().starts_with(b"text/html")) => return response,
            // Under a foreign name, neither the style sheet nor any link would work.
            StatusCode::MISDIRECTED_REQUEST => return response,
            StatusCode::FORBIDDEN => "foreign",
            StatusCode::METHOD_NOT_ALLOWED => "not_found",
            status if status.is_server_error() => "unavailable",
            status if status.is_client_error() => "bad_request",
            _ => return response,
        };
        self.refuse(response.status(), key).into_response()
    }

    pub fn refuse(&self, status: StatusCode, key: &str) -> PageError {
        PageError(Box::new((status, self.standalone_page(key, None)).into_response()))
    }
}

/// Whether a page's script made the request. It stays on its page, and so wants no other.
pub fn is_from_script(headers: &HeaderMap) -> bool {
    headers.contains_key("x-in-place")
}

pub async fn unknown_page(visitor: Visitor) -> Page {
    Err(visitor.ui.refuse(StatusCode::NOT_FOUND, "not_found"))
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
        Self(Box::new(StatusCode::SERVICE_UNAVAILABLE.into_response()))
    }
}

#[derive(Template)]
#[template(path = "standalone.html")]
struct StandalonePage<'p> {
    ui: &'p Ui,
    title: String,
    text: String,
    offer: Option<Offer<'p>>,
    may_retry: bool,
    /// Where the language button leads.
    back: String,
}

/// A valid sign-in link, as the sign-in page shows it.
pub struct Offer<'o> {
    pub code: &'o str,
    pub attempt: String,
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
    /// How many approval requests are open.
    waiting: usize,
    /// Where the page asks for news, and what it has seen.
    news: Address,
    seen: String,
    /// Names the visitor to the script, which keeps their unsent text apart from other people's.
    owner: String,
    body: String,
}

impl Visitor {
    /// Renders `body` in the layout, under the navigation entry `section`, and clears the notice.
    pub async fn page(&self, section: &str, body: impl Template) -> Page {
        self.live_page(
            section,
            body,
            Address::parse("news").with("page", "other"),
            Changes::default(),
        )
        .await
    }

    /// Like [`Self::page`], for a body whose parts are in `changes`, and are kept up to date from `news`.
    pub async fn live_page(
        &self,
        section: &str,
        body: impl Template,
        news: Address,
        mut changes: Changes,
    ) -> Page {
        let body = body.render()?;
        let waiting = self.count_waiting(&mut changes).await?.unwrap_or_default();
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
            waiting,
            news,
            seen: changes.seen(),
            owner: digest([self.person.id.to_string()]),
            body,
        };
        Ok(Html(frame.render()?).into_response())
    }
}
