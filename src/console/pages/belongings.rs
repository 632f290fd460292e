//! The pages that list a person's own things.

use askama::Template;

use super::buttons::CardView;
use crate::{
    console::{frame::Page, markdown, visitor::Visitor},
    gateway::Belongings,
};

#[derive(Template)]
#[template(path = "belongings.html")]
struct List {
    title: String,
    about: String,
    empty: String,
    /// There is no card, or only requests that are decided.
    is_empty: bool,
    cards: Vec<String>,
}

async fn list(visitor: Visitor, page: &str, which: Belongings) -> Page {
    let cards = visitor.console.door.belongings(which, &visitor.person, &visitor.place()).await?;
    let is_approvals = matches!(which, Belongings::Approvals);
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
    visitor.page(page, List { title, about: markdown::html(&about), empty, is_empty, cards }).await
}

pub async fn approvals(visitor: Visitor) -> Page {
    list(visitor, "approvals", Belongings::Approvals).await
}

pub async fn memory(visitor: Visitor) -> Page {
    list(visitor, "memory", Belongings::Memory).await
}

pub async fn skills(visitor: Visitor) -> Page {
    list(visitor, "skills", Belongings::Skills).await
}

pub async fn schedules(visitor: Visitor) -> Page {
    list(visitor, "schedules", Belongings::Schedules).await
}

pub async fn accounts(visitor: Visitor) -> Page {
    list(visitor, "accounts", Belongings::Accounts).await
}
