//! The pages that list a person's approval requests, memory, skills, schedules and accounts.

use askama::Template;

use super::buttons::CardView;
use crate::app::console::{frame::Page, markdown, resource_cards::UserResources, visitor::Visitor};

#[derive(Template)]
#[template(path = "belongings.html")]
struct ResourcePage {
    title: String,
    about: String,
    empty: String,
    /// There is no card, or only requests that are decided.
    is_empty: bool,
    cards: Vec<String>,
}

async fn list(visitor: Visitor, page: &str, which: UserResources) -> Page {
    let cards = which.cards(&visitor.console, &visitor.person, &visitor.place()).await?;
    let is_approvals = matches!(which, UserResources::Approvals);
    let is_empty = cards.iter().all(|card| is_approvals && card.buttons.is_empty());
    let cards = cards
        .iter()
        .zip(1..)
        .map(|(card, number)| {
            CardView { card, back: page, anchor: &format!("card-{number}") }.render()
        })
        .collect::<Result<_, _>>()?;
    let [title, about, empty] =
        ["page", "about", "empty"].map(|kind| visitor.ui.t(&format!("{kind}.{page}")));
    visitor
        .page(page, ResourcePage { title, about: markdown::html(&about), empty, is_empty, cards })
        .await
}

pub async fn approvals(visitor: Visitor) -> Page {
    list(visitor, "approvals", UserResources::Approvals).await
}

pub async fn memory(visitor: Visitor) -> Page {
    list(visitor, "memory", UserResources::Memory).await
}

pub async fn skills(visitor: Visitor) -> Page {
    list(visitor, "skills", UserResources::Skills).await
}

pub async fn schedules(visitor: Visitor) -> Page {
    list(visitor, "schedules", UserResources::Schedules).await
}

pub async fn accounts(visitor: Visitor) -> Page {
    list(visitor, "accounts", UserResources::Accounts).await
}
