//! Queues an approval card for its approvers by DM when the platform refuses to post it in its chat
//! room, and stores the new destinations with the approval.

use teamhand_protocol::Destination;

use super::storage;
use crate::{
    domain::ApprovalId,
    store::{Tx, outbox},
};

/// If `slot` (the key of an editable message) names an open request's card, DMs it to each approver
/// who has no copy. The requester is left out, since the refused card itself goes to them.
pub async fn copy_to_deciders(tx: &mut Tx<'_>, slot: &str) -> anyhow::Result<()> {
    let Some(id) = slot.strip_prefix("approval/").map(ApprovalId::new) else { return Ok(()) };
    let open = storage::lock_approval(tx, &id).await?.filter(|(_, it)| it.closed.is_none());
    let Some((session, mut approval)) = open else { return Ok(()) };
    let earlier = std::mem::take(&mut approval.copies);
    let others = approval.deciders.recipients().filter(|person| **person != session.owner);
    approval.copies =
        others.cloned().map(Destination::Person).filter(|dm| !earlier.contains(dm)).collect();
    for outgoing in approval.first_messages() {
        outbox::post(tx, &session.owner, &session.place, &outgoing).await?;
    }
    approval.copies.splice(..0, earlier);
    storage::update_approval(tx, &approval).await
}
