//! The chat messages of a request: its card for each destination, and the file with values that are
//! too long for the card.

use rust_i18n::t;
use teamhand_protocol::{Content, Destination, File, Row};

use super::{Request, card::card, layout::CallLayout};
use crate::{
    domain::Session,
    store::{Outgoing, Tx, outbox},
};

const FILE_NAME: &str = "request.txt";

/// The messages that open the request.
pub fn first_messages(request: &Request) -> Vec<Outgoing> {
    messages_to(request, &request.first().copies, true)
}

/// Queues the card's new version everywhere, and removes the prompts of closed approvals.
pub(super) async fn redraw(
    tx: &mut Tx<'_>,
    session: &Session,
    request: &Request,
) -> anyhow::Result<()> {
    let mut messages = messages_to(request, &request.first().copies, false);
    for closed in request.approvals.iter().filter(|it| !it.is_open()) {
        let removal = |to: &Destination| {
            Outgoing::new(to.clone(), Content::Nothing).in_slot(closed.edit_slot())
        };
        messages.extend(closed.edited_in.iter().map(removal));
    }
    post_all(tx, session, &messages).await
}

pub(super) async fn post_all(
    tx: &mut Tx<'_>,
    session: &Session,
    messages: &[Outgoing],
) -> anyhow::Result<()> {
    for message in messages {
        outbox::post(tx, &session.owner, &session.place, message).await?;
    }
    Ok(())
}

/// The card for each destination. A card that `is_new` there comes after its file, if it has one.
pub(super) fn messages_to(
    request: &Request,
    destinations: &[Destination],
    is_new: bool,
) -> Vec<Outgoing> {
    let layout = CallLayout::of(request);
    let (mut rows, needs_file) = layout.chat_rows();
    rows.extend(needs_file.then(|| Row::text(t!("approval.in_file", name = FILE_NAME))));
    let file = (needs_file && is_new).then(|| File {
        name: FILE_NAME.into(),
        bytes: format!("{}\n\n{}\n", request.summary(), layout.text()).into(),
    });
    let files =
        destinations.iter().filter_map(|to| Some(Outgoing::document(to.clone(), file.clone()?)));
    let cards = destinations.iter().map(|to| {
        Outgoing::new(to.clone(), Content::Card(card(request, to, rows.clone())))
            .in_slot(request.slot())
    });
    files.chain(cards).collect()
}
