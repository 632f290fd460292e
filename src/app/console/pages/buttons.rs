//! Renders cards (messages with buttons) as HTML, and passes their clicks and forms to the gateway,
//! which runs the action as for any platform. A resulting notice is stored for the next page.

use askama::Template;
use axum::{
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Redirect},
};
use teamhand_protocol::{Button, ButtonStyle, Card, Click, Field, Form, MessageId, Row, Span};

use crate::{
    app::console::{
        frame::{Page, Ui},
        sessions,
        visitor::Visitor,
    },
    domain::random_code,
    engine::commands::ActionResult,
};

#[derive(Template)]
#[template(path = "card.html")]
pub struct CardView<'c> {
    pub card: &'c Card,
    /// The page that the card is on.
    pub back: &'c str,
    /// The card's id on that page, which scrolls there after a click.
    pub anchor: &'c str,
}

impl CardView<'_> {
    fn class(&self, button: &Button) -> &'static str {
        match button.style {
            ButtonStyle::Primary => "primary",
            ButtonStyle::Danger => "danger",
            ButtonStyle::Plain => "plain",
        }
    }
}

#[derive(Template)]
#[template(path = "form.html")]
struct FormView<'f> {
    ui: &'f Ui,
    form: &'f Form,
    back: &'f str,
}

impl FormView<'_> {
    fn lines(&self, field: &Field) -> usize {
        field.value.lines().count().clamp(1, 16)
    }
}

/// Keeps redirects in the console: `back` if it is a page name with at most a run id, else `chat`.
fn own_page(back: &str) -> &str {
    let is_plain = back.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"?=".contains(&byte));
    if is_plain && !back.is_empty() { back } else { "chat" }
}

/// Redirects to the page that a form names, and to its card that has the id `anchor`.
pub fn back_to(back: &str, anchor: Option<&str>) -> Redirect {
    let is_plain = |id: &&str| id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    let fragment = anchor.filter(is_plain).map(|id| format!("#{id}")).unwrap_or_default();
    Redirect::to(&format!("{}{fragment}", own_page(back)))
}

/// Redirects, unless the request came from the chat's script, which stays on its page.
pub fn stay_or_redirect(headers: &HeaderMap, redirect: Redirect) -> Page {
    let stays = headers.contains_key("x-in-place");
    Ok(if stays { StatusCode::NO_CONTENT.into_response() } else { redirect.into_response() })
}

/// Handles a click or a submitted form. The pairs hold `back`, perhaps an `anchor`, and either a
/// button's `value` or a `form` with each `field`.
pub async fn press(
    visitor: Visitor,
    headers: HeaderMap,
    axum::Form(pairs): axum::Form<Vec<(String, String)>>,
) -> Page {
    let all = |name| pairs.iter().filter(move |(key, _)| key == name).map(|(_, it)| it.as_str());
    let (back, form) = (own_page(all("back").next().unwrap_or_default()), all("form").next());
    let values = form.map(|_| all("field").map(|value| value.replace("\r\n", "\n")).collect());
    let click = Click {
        id: MessageId::new(random_code(20)),
        place: visitor.place(),
        clicker: visitor.person.id.clone(),
        value: form.or(all("value").next()).unwrap_or_default().into(),
    };
    let (console, is_in_chat) = (&visitor.console, back == "chat");
    match console.gateway.handle_click(&click, values, is_in_chat).await? {
        ActionResult::Form(form) => {
            let section = if is_in_chat || back == "rooms" { back } else { "approvals" };
            return visitor.page(section, FormView { ui: &visitor.ui, form: &form, back }).await;
        }
        ActionResult::Notice(notice) if !is_in_chat => {
            sessions::set_notice(&console.store, &visitor.session, Some(&notice)).await?
        }
        ActionResult::Notice(_) | ActionResult::None => {}
    }
    stay_or_redirect(&headers, back_to(back, all("anchor").next()))
}
