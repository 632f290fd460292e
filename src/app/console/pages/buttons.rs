//! Renders cards (messages with buttons) as HTML, and passes their clicks and forms to the gateway,
//! which runs the action as for any platform. A resulting notice is stored for the next page.

use askama::Template;
use axum::{
    Json,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Redirect},
};
use serde_json::json;
use teamhand_protocol::{Button, ButtonStyle, Card, Click, MessageId, Row, Span};

use super::forms::{self, is_rejection, needs_confirmation};
use crate::{
    app::console::{
        address::Address,
        conversations::ConversationId,
        frame::{Page, Ui, is_from_script},
        posts, sessions,
        visitor::Visitor,
    },
    domain::{ButtonValue, random_code},
    engine::commands::ActionResult,
};

#[derive(Template)]
#[template(path = "card.html")]
pub struct CardView<'c> {
    pub ui: &'c Ui,
    pub card: &'c Card,
    /// The page that the card is on.
    pub back: &'c Address,
    /// The card's id on that page, which scrolls there after a click.
    pub anchor: &'c str,
    /// A line under the title.
    pub caption: Option<String>,
}

impl<'c> CardView<'c> {
    pub fn new(ui: &'c Ui, card: &'c Card, back: &'c Address, anchor: &'c str) -> Self {
        Self { ui, card, back, anchor, caption: None }
    }

    fn class(&self, button: &Button) -> &'static str {
        match button.style {
            ButtonStyle::Primary => "primary",
            ButtonStyle::Danger => "danger",
            ButtonStyle::Plain => "plain",
        }
    }

    /// The form that rejects the card's request with a reason.
    fn rejection_form(&self) -> Option<Address> {
        let reject = self.card.buttons.iter().find(|it| is_rejection(&it.value))?;
        Some(forms::address(&reject.value, self.back, self.anchor))
    }
}

/// Whether a button's action writes to others only outside a [scope](crate::text::Locale::scope),
/// so that its notice can be in the language of the page.
fn is_personal(value: &str) -> bool {
    use ButtonValue::{Memory, Schedule, Skill};
    matches!(ButtonValue::parse(value), Some(Memory { .. } | Schedule { .. } | Skill { .. }))
}

fn is_vote(value: &str) -> bool {
    is_rejection(value)
        || matches!(ButtonValue::parse(value), Some(ButtonValue::Decide { choice, .. }) if ["approve", "allow_here"].contains(&choice.as_str()))
}

/// Handles a click or a submitted form. The pairs hold `back`, perhaps an `anchor`, and either a
/// button's `value`, perhaps `confirmed`, or a `form` with each `field`.
pub async fn press(
    visitor: Visitor,
    headers: HeaderMap,
    axum::Form(pairs): axum::Form<Vec<(String, String)>>,
) -> Page {
    let all = |name| pairs.iter().filter(move |(key, _)| key == name).map(|(_, it)| it.as_str());
    let first = |name| all(name).next();
    let (back, anchor) =
        (Address::parse(first("back").unwrap_or_default()), first("anchor").unwrap_or_default());
    let value = first("form").or(first("value")).unwrap_or_default();
    let values = first("form").map(|_| form_values(&pairs));
    let next = match needs_confirmation(value) && first("confirmed").is_none() {
        true => Some(forms::address(value, &back, anchor)),
        false => click(&visitor, value, values, (&back, anchor)).await?,
    };
    Ok(match (next, is_from_script(&headers)) {
        (Some(next), true) => Json(json!({"next": next.to_string()})).into_response(),
        (Some(next), false) => next.redirect().into_response(),
        (None, true) => StatusCode::NO_CONTENT.into_response(),
        (None, false) => Redirect::to(&back.at(anchor)).into_response(),
    })
}

/// Runs a button's action. Returns the page that shows its result, unless that is `back`.
async fn click(
    visitor: &Visitor,
    value: &str,
    values: Option<Vec<String>>,
    (back, anchor): (&Address, &str),
) -> anyhow::Result<Option<Address>> {
    let (console, person, conversation) =
        (&visitor.console, &visitor.person.id, ConversationId::of_page(back));
    let click = Click {
        id: MessageId::new(random_code(20)),
        place: conversation.place(person),
        clicker: person.clone(),
        value: value.into(),
    };
    let (is_in_chat, last_card) =
        (back.page() == "chat", posts::last_queued_card(&console.store, person).await?);
    let locale = if is_personal(value) && !is_in_chat { visitor.ui.locale } else { console.locale };
    match locale.scope(console.gateway.handle_click(&click, values, is_in_chat)).await? {
        ActionResult::Form(_) => return Ok(Some(forms::address(value, back, anchor))),
        _ if is_in_chat => return Ok(None),
        ActionResult::Notice(notice) => {
            sessions::set_notice(&console.store, &visitor.session, Some(&notice)).await?
        }
        ActionResult::None => {}
    }
    // Some actions answer with a card, which only the chat shows. After a vote, it would be a run's.
    let has_card =
        !is_vote(value) && posts::last_queued_card(&console.store, person).await? > last_card;
    Ok(has_card.then(|| conversation.address()))
}

/// A value for each `field`. The checked `option`s that follow one are the lines of its value.
fn form_values(pairs: &[(String, String)]) -> Vec<String> {
    let mut values: Vec<String> = Vec::new();
    for (name, value) in pairs {
        match (name.as_str(), values.last_mut()) {
            ("field", _) => values.push(value.replace("\r\n", "\n")),
            ("option", Some(field)) => {
                field.extend([if field.is_empty() { "" } else { "\n" }, value])
            }
            _ => {}
        }
    }
    values
}
