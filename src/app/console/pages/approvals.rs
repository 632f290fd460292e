//! The page of the approval requests that a person made or may decide.

use askama::Template;
use teamhand_protocol::{Platform, RoomKind};

use super::buttons::CardView;
use crate::app::console::{
    address::Address,
    changes::{Changes, Part},
    frame::{Page, Ui},
    requests::RequestHead,
    visitor::Visitor,
};

#[derive(Template)]
#[template(path = "approvals.html")]
struct ApprovalsPage<'p> {
    ui: &'p Ui,
    parts: ApprovalParts,
}

#[derive(Template)]
#[template(
    source = r#"<p id="nothing" class="empty"{% if let Some(text) = text %}>{{ text }}{% else %} hidden>{% endif %}</p>"#,
    ext = "html"
)]
struct NothingWaits {
    text: Option<String>,
}

/// The parts of the page that are new to it.
pub struct ApprovalParts {
    pub cards: Vec<Part>,
    /// The line that shows when no request is open.
    pub nothing: Option<Part>,
}

/// Where and when a request was made. An approver learns a room's name only if they can read it.
async fn caption(
    visitor: &Visitor,
    RequestHead { asker, place, made_at, .. }: &RequestHead,
) -> String {
    let (console, ui, me) = (&visitor.console, &visitor.ui, &visitor.person.id);
    let room = match place.kind {
        _ if place.platform == Platform::Web => ui.t("approvals.in_console"),
        RoomKind::Direct => ui.t("approvals.in_dm"),
        _ if asker == me || console.web.is_in_room(me, &place.room()).await => {
            ui.about("approvals.in_room", console.gateway.directories().room_name(place).await)
        }
        _ => ui.t("approvals.elsewhere"),
    };
    format!("{room} · {} {}", ui.time(made_at), ui.zone_name())
}

pub async fn parts(visitor: &Visitor, changes: &mut Changes) -> anyhow::Result<ApprovalParts> {
    let (ui, back, mut heads) =
        (&visitor.ui, &Address::parse("approvals"), visitor.request_heads().await?);
    let text = heads.iter().all(|it| !it.is_open).then(|| ui.t("empty.approvals"));
    let html = NothingWaits { text }.render()?;
    let nothing = changes.is_new("nothing", &html).then(|| Part { id: "nothing".into(), html });
    heads.retain(|head| changes.is_new(head.id.as_str(), &head.version));
    let all = if heads.is_empty() { Vec::new() } else { visitor.request_cards().await? };
    let mut cards = Vec::new();
    for (request, card) in &all {
        let Some(head) = heads.iter().find(|head| head.id == *request) else { continue };
        let (id, caption) = (format!("card-{request}"), Some(caption(visitor, head).await));
        let html = CardView { caption, ..CardView::new(ui, card, back, &id) }.render()?;
        cards.push(Part { id, html });
    }
    Ok(ApprovalParts { cards, nothing })
}

pub async fn page(visitor: Visitor) -> Page {
    let mut changes = Changes::default();
    let page = ApprovalsPage { ui: &visitor.ui, parts: parts(&visitor, &mut changes).await? };
    visitor
        .live_page("approvals", page, Address::parse("news").with("page", "approvals"), changes)
        .await
}
