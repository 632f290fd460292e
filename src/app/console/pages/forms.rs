//! The page of a form that a button opens, under the card that has the button. It has an address of
//! its own and changes nothing, so it can be reloaded and gone back to.

use askama::Template;
use axum::response::{IntoResponse, Redirect};
use teamhand_protocol::{Card, Content, Field, Form, Place, Row};

use super::{buttons::CardView, user_resources::memory_cards};
use crate::{
    app::console::{
        address::Address,
        conversations::ConversationId,
        frame::{Page, Ui},
        posts,
        requests::request_of,
        visitor::Visitor,
    },
    domain::ButtonValue,
};

#[derive(Template)]
#[template(path = "form.html")]
struct FormView<'f> {
    ui: &'f Ui,
    /// One without fields asks for a confirmation.
    form: &'f Form,
    /// The card that it is about, as HTML.
    subject: String,
    back: &'f Address,
    anchor: &'f str,
}

impl FormView<'_> {
    fn lines(&self, field: &Field) -> usize {
        field.value.lines().count().clamp(1, 16)
    }
}

/// The address of the form of the button `value`, which is on the card `anchor` of the page `back`.
pub fn address(value: &str, back: &Address, anchor: &str) -> Address {
    Address::parse("form").with("value", value).with("back", back).with("anchor", anchor)
}

pub fn is_rejection(value: &str) -> bool {
    matches!(ButtonValue::parse(value), Some(ButtonValue::Decide { choice, .. }) if choice == "reject")
}

/// Whether the button destroys something for good.
pub fn needs_confirmation(value: &str) -> bool {
    matches!(ButtonValue::parse(value), Some(ButtonValue::Skill { verb, .. }) if verb == "delete")
}

fn has_button(card: &Card, value: &str) -> bool {
    let in_rows =
        card.rows.iter().flat_map(|row| if let Row::Buttons(own) = row { &own[..] } else { &[] });
    card.buttons.iter().chain(in_rows).any(|button| button.value == value)
}

/// Finds the card that a button is about, among those that the visitor is shown.
async fn subject(
    visitor: &Visitor,
    value: &str,
    conversation: &ConversationId,
) -> anyhow::Result<Option<Card>> {
    let (console, store, person) = (&visitor.console, visitor.store(), &visitor.person);
    let (request, mut requests) = (request_of(value), visitor.request_cards().await?.into_iter());
    let found = match ButtonValue::parse(value) {
        Some(ButtonValue::Skill { .. }) => {
            let mut tx = store.begin().await?;
            let cards = console.skills.own_skill_cards(&mut tx, person, &visitor.place()).await?;
            cards.into_iter().find(|card| has_button(card, value))
        }
        Some(ButtonValue::Memory { .. }) => {
            memory_cards(visitor).await?.into_iter().find(|card| has_button(card, value))
        }
        Some(ButtonValue::Room { room, .. }) => {
            let Some(place) = Place::top_level_of(&room) else { return Ok(None) };
            Some(Card {
                title: console.gateway.directories().room_name(&place).await,
                ..Card::default()
            })
        }
        _ => requests
            .find(|(id, card)| request.as_ref() == Some(id) || has_button(card, value))
            .map(|(_, card)| card),
    };
    if found.is_some() {
        return Ok(found);
    }
    let versions = posts::versions(store, &person.id, conversation).await?;
    let posts =
        posts::read(store, &person.id, &Vec::from_iter(versions.iter().map(|(key, _)| key)))
            .await?;
    Ok(posts.into_iter().rev().find_map(|post| match post.content {
        Content::Card(card) if has_button(&card, value) => Some(card),
        _ => None,
    }))
}

/// One of the two forms that only the console has: a reason to reject, or a confirmation.
fn own_form(ui: &Ui, value: &str) -> Option<Form> {
    let (name, fields) = match value {
        _ if is_rejection(value) => {
            ("reject", vec![Field { label: ui.t("form.reason"), ..Field::default() }])
        }
        _ if needs_confirmation(value) => ("delete", Vec::new()),
        _ => return None,
    };
    let [title, submit] = ["", "_submit"].map(|ending| ui.t(&format!("form.{name}{ending}")));
    Some(Form { id: value.into(), title, submit, cancel: ui.t("form.cancel"), fields })
}

pub async fn show(visitor: Visitor) -> Page {
    let (ui, gateway) = (&visitor.ui, &visitor.console.gateway);
    let [value, back, anchor] =
        ["value", "back", "anchor"].map(|name| ui.address.get(name).unwrap_or_default());
    let back = &Address::parse(back);
    let conversation = ConversationId::of_page(back);
    // Without a card or a form, what it was about is settled or gone, as its page shows.
    let gone = || Ok(Redirect::to(&back.at(anchor)).into_response());
    let Some(mut card) = subject(&visitor, value, &conversation).await? else { return gone() };
    let form = match own_form(ui, value) {
        Some(form) => has_button(&card, value).then_some(form),
        None => {
            gateway
                .form_of(value, &visitor.profile, &conversation.place(&visitor.person.id))
                .await?
        }
    };
    let Some(form) = &form else { return gone() };
    card.buttons.clear();
    card.rows.retain(|row| !matches!(row, Row::Buttons(_)));
    if card.title == form.title {
        card.title.clear();
    }
    let subject = CardView::new(ui, &card, back, "subject").render()?;
    let page = FormView { ui, form, subject, back, anchor };
    let sections = ["chat", "memory", "rooms", "skills"];
    visitor
        .page(sections.into_iter().find(|it| *it == back.page()).unwrap_or("approvals"), page)
        .await
}
