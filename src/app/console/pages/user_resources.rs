//! The pages that list a person's approval requests, memory, skills, schedules, watches, rooms and linked
//! accounts.
//! Each reads them from the store as cards (messages with buttons). An `Audience` limits a read to
//! what that person may see.

use std::time::Duration;

use askama::Template;
use axum::extract::Query;
use serde::Deserialize;
use teamhand_protocol::Card;

use super::buttons::CardView;
use crate::{
    app::console::{frame::Page, markdown, visitor::Visitor},
    engine::{
        approvals::{full_card, requests_of_participant},
        commands::ActionRequest,
    },
    features::{
        accounts::accounts_card,
        memory::{self, ListItem},
        room_settings::RoomReader,
        schedules::{Listed, visible_to},
    },
    store::Audience,
};

const MAX_REQUESTS: usize = 200;
/// Each takes a few look-ups on its platform.
const ROOMS_PER_PAGE: usize = 20;
/// A decided request stays listed this long, so that the next one does not move under the pointer.
const DECIDED_REQUEST_TTL: Duration = Duration::from_secs(600);

#[derive(Template)]
#[template(path = "resources.html")]
struct ResourcePage {
    title: String,
    about: String,
    empty: String,
    /// There is no card, or only requests that are decided.
    is_empty: bool,
    cards: Vec<String>,
    /// The address of the page with the next cards.
    next: Option<String>,
    more: String,
}

async fn list(visitor: &Visitor, page: &str, cards: Vec<Card>) -> Page {
    list_part(visitor, page, cards, None).await
}

/// Renders the page. It may write to the store, so the caller's transaction must have ended.
async fn list_part(visitor: &Visitor, page: &str, cards: Vec<Card>, next: Option<String>) -> Page {
    let is_empty = cards.iter().all(|card| page == "approvals" && card.buttons.is_empty());
    let render =
        |(card, nth)| CardView { card, back: page, anchor: &format!("card-{nth}") }.render();
    let cards = cards.iter().zip(1..).map(render).collect::<Result<_, _>>()?;
    let [title, about, empty] =
        ["page", "about", "empty"].map(|kind| visitor.ui.t(&format!("{kind}.{page}")));
    let about = markdown::html(&about);
    visitor
        .page(
            page,
            ResourcePage { title, about, empty, is_empty, cards, next, more: visitor.ui.t("more") },
        )
        .await
}

/// The approval requests that the person made or may decide.
pub async fn approvals(visitor: Visitor) -> Page {
    let (store, me, ttl) = (visitor.store(), &visitor.person.id, Some(DECIDED_REQUEST_TTL));
    let all = requests_of_participant(&mut store.begin().await?, me, ttl, MAX_REQUESTS).await?;
    list(&visitor, "approvals", all.iter().map(|it| full_card(it, me)).collect()).await
}

pub async fn memory(visitor: Visitor) -> Page {
    let rooms = memory::room_names(&visitor.request(&visitor.place())).await?;
    let mut tx = visitor.store().begin().await?;
    let audience = Audience::in_private(&mut tx, &visitor.person.id, &visitor.place()).await?;
    let items = memory::items(&mut tx, &audience, &rooms).await?;
    drop(tx);
    list(&visitor, "memory", items.into_iter().map(ListItem::into_card).collect()).await
}

pub async fn skills(visitor: Visitor) -> Page {
    let Visitor { console, person, .. } = &visitor;
    let mut tx = console.store.begin().await?;
    let cards = console.skills.own_skill_cards(&mut tx, person, &visitor.place()).await?;
    drop(tx);
    list(&visitor, "skills", cards).await
}

pub async fn schedules(visitor: Visitor) -> Page {
    list(&visitor, "schedules", schedule_cards(&visitor, false).await?).await
}

pub async fn watches(visitor: Visitor) -> Page {
    list(&visitor, "watches", schedule_cards(&visitor, true).await?).await
}

async fn schedule_cards(visitor: &Visitor, of_watches: bool) -> anyhow::Result<Vec<Card>> {
    let all = visible_to(&visitor.request(&visitor.place())).await?;
    Ok(all
        .iter()
        .filter(|it| it.schedule.watch.is_some() == of_watches)
        .map(Listed::card)
        .collect())
}

#[derive(Deserialize)]
pub struct RoomsQuery {
    /// How many of all rooms the earlier pages have covered.
    #[serde(default)]
    skip: usize,
}

/// The rooms that the person owns, which for an admin are all.
pub async fn rooms(visitor: Visitor, Query(RoomsQuery { skip }): Query<RoomsQuery>) -> Page {
    let (here, mut cards) = (visitor.place(), Vec::new());
    let request @ ActionRequest { store, directories, rules, .. } = visitor.request(&here);
    let reader = RoomReader { store, directories, rules, search: &visitor.console.searchable };
    for (nth, place) in reader.all_rooms().await?.into_iter().enumerate().skip(skip) {
        if cards.len() == ROOMS_PER_PAGE {
            return list_part(&visitor, "rooms", cards, Some(format!("rooms?skip={nth}"))).await;
        }
        if request.is_owner_of(&place).await? {
            cards.push(reader.card(&place).await?);
        }
    }
    list(&visitor, "rooms", cards).await
}

pub async fn accounts(visitor: Visitor) -> Page {
    let card = accounts_card(&mut visitor.store().begin().await?, &visitor.person).await?;
    list(&visitor, "accounts", vec![card]).await
}
