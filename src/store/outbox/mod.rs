//! The outbox: queues messages for platforms, claims them, and records how each attempt went. It
//! sends nothing itself.
//!
//! One owner's messages with the same *ordering key* (the column `lane`) are sent in order, but one
//! that is stuck can be marked *overtaken*, so that later ones no longer wait for it. A *slot*
//! names the versions of one message, each of which replaces the last. A *queue*, such as `post
//! slack:C0123`, limits how many messages of one type are being sent to a room at once.

mod claim;
mod enqueue;
mod failures;
mod files;
mod outcomes;

use parking_lot::Mutex;
use teamhand_protocol::{Delivery, Destination, RoomId};
use tokio::time::Instant;

pub use self::{
    claim::claim_messages,
    enqueue::{Outgoing, destination_of, post, queue},
    failures::{Undelivered, send_failures, undelivered},
    files::load_large_file,
};
use super::Store;

/// A message that this process has claimed for one attempt.
pub struct OutboxMessage {
    pub store: Store,
    id: i64,
    /// The number of this claim. Updates check it, so that they miss once another process claims.
    claim: i64,
    /// The number of attempts, including this one but none that ended at a rate limit.
    pub attempts: i64,
    /// How many earlier claims ran out, before or after anything was posted.
    pub expired_claims: i64,
    /// When the claim was made or last renewed.
    pub renewed_at: Mutex<Instant>,
    /// This process skipped it before, and no other has sent it.
    pub was_skipped_here: bool,
    room: RoomId,
    ordering_key: String,
    /// Its queue's name. It changes from `post` to `edit` when the message is overtaken.
    queue: Mutex<String>,
    pub slot: Option<String>,
    /// It is a text that is sent as a file, or as messages if that fails.
    pub is_document: bool,
    /// It is a document that was refused as a file.
    pub goes_as_text: bool,
    /// Its sender reads the outcome. See [`Outgoing::tracked`].
    pub is_tracked: bool,
    /// Its file is not loaded with the claim.
    pub is_large: bool,
    /// Where it was meant to go. The delivery says where it goes now.
    pub destination: Destination,
    pub delivery: Delivery,
}

/// SQL that marks a message as done, and deletes its file, draft or sign-in link.
macro_rules! finish {
    () => {
        "UPDATE outbox SET state = 'done', due_at = NULL, attachment = NULL, checkpoint = NULL, replaces = NULL,
        content = CASE WHEN kind IN ('draft', 'secret') THEN '\"nothing\"' ELSE content END"
    };
}
use finish;
