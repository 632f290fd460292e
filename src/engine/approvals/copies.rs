//! Sends more copies of a request's card, and stores where they went so that they are updated too.

use rust_i18n::t;
use teamhand_protocol::{Content, Destination, RoomKind};

use super::{
    Ballot, Request,
    messages::{messages_to, post_all},
    storage,
};
use crate::{
    domain::{ApprovalId, Session},
    store::{Outgoing, Tx},
};

/// If `slot` (the key of an editable message) names an open request's card, DMs it to each approver
/// who has no copy. The requester is left out, since the refused card itself goes to them.
pub async fn copy_to_deciders(tx: &mut Tx<'_>, slot: &str) -> anyhow::Result<()> {
    let Some(id) = slot.strip_prefix("approval/").map(ApprovalId::new) else { return Ok(()) };
    let open = storage::lock_request(tx, &id).await?.filter(|(_, it)| it.is_open());
    let Some((session, mut request)) = open else { return Ok(()) };
    let first = request.first();
    let others = first.deciders.recipients().filter(|person| **person != session.owner);
    let new = Vec::from_iter(
        others.cloned().map(Destination::Person).filter(|dm| !first.copies.contains(dm)),
    );
    add_copies(tx, &session, &mut request, &new).await
}

/// Posts the card at the end of an approver's DM. Says why not, if it does not.
pub async fn show_again(
    tx: &mut Tx<'_>,
    id: &ApprovalId,
    Ballot { by, place, .. }: &Ballot<'_>,
) -> anyhow::Result<Option<String>> {
    let found = storage::lock_request(tx, id).await?;
    let is_allowed = |it: &Request| {
        place.kind == RoomKind::Direct && it.first().deciders.recipients().any(|it| *it == by.id)
    };
    let Some((session, mut request)) = found.filter(|(_, it)| is_allowed(it)) else {
        return Ok(Some(t!("click.unknown").into()));
    };
    if !request.is_open() {
        return Ok(Some(t!("click.closed").into()));
    }
    let to = match place.room() == session.place.room() {
        true => Destination::Place(session.place.clone()),
        false => Destination::Person(by.id.clone()),
    };
    if request.first().copies.contains(&to) {
        let removal = Outgoing::new(to.clone(), Content::Nothing).in_slot(request.slot());
        post_all(tx, &session, &[removal]).await?;
    }
    add_copies(tx, &session, &mut request, &[to]).await.map(|()| None)
}

async fn add_copies(
    tx: &mut Tx<'_>,
    session: &Session,
    request: &mut Request,
    new: &[Destination],
) -> anyhow::Result<()> {
    for approval in &mut request.approvals {
        let added = Vec::from_iter(new.iter().filter(|to| !approval.copies.contains(to)).cloned());
        approval.copies.extend(added);
        storage::update_approval(tx, approval).await?;
    }
    post_all(tx, session, &messages_to(request, new, true)).await
}
