//! Tells an open page what has changed. It answers at once, and the page asks again a moment later,
//! since a stream for each tab would use up the six connections that a browser opens to one host.

use axum::{Json, http::StatusCode, response::IntoResponse};
use serde_json::json;

use super::{approvals, chat};
use crate::app::console::{
    changes::Changes, conversations::ConversationId, frame::Page, visitor::Visitor,
};

pub async fn changes(visitor: Visitor) -> Page {
    let address = &visitor.ui.address;
    let mut changes = Changes::since(address.get("seen").unwrap_or_default());
    let (parts, is_busy) = match address.get("page") {
        None => {
            let chat =
                chat::parts(&visitor, &ConversationId::of_page(address), &mut changes).await?;
            (chat.posts.into_iter().chain(chat.list).chain(chat.working).collect(), chat.is_busy)
        }
        Some("approvals") => {
            let approvals = approvals::parts(&visitor, &mut changes).await?;
            (approvals.cards.into_iter().chain(approvals.nothing).collect(), false)
        }
        Some(_) => (Vec::new(), false),
    };
    let waiting = visitor.count_waiting(&mut changes).await?;
    if changes.is_empty() {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    let news = json!({"seen": changes.seen(), "parts": parts, "busy": is_busy, "waiting": waiting});
    Ok(Json(news).into_response())
}
