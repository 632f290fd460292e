//! Claims messages of the outbox, and records how each attempt to send one went.

mod claim;
mod failures;
mod files;
mod outcomes;

use parking_lot::Mutex;
use teamhand_protocol::{Delivery, Destination, RoomId};
use tokio::time::Instant;

pub use self::failures::Undelivered;
pub(super) use self::files::MAX_INLINE_BYTES;

/// A message that this process has claimed for one attempt.
#[derive(Debug)]
pub struct Parcel {
    id: i64,
    /// Fences this claim against later ones.
    claim: i64,
    /// Counts this attempt, and none that ended at a rate limit.
    pub attempts: i64,
    /// How many earlier claims ran out, before or after anything was posted.
    pub expired_claims: i64,
    /// When the claim was made or last renewed.
    pub renewed_at: Mutex<Instant>,
    /// This process passed it up before, and no other has sent it.
    pub came_back: bool,
    room: RoomId,
    lane: String,
    /// It changes when an answer is overtaken.
    queue: Mutex<String>,
    pub slot: Option<String>,
    pub is_document: bool,
    /// It is a document that was refused as a file.
    pub goes_as_text: bool,
    /// Its file is not loaded with the claim.
    pub is_large: bool,
    /// Where it was meant to go. The delivery says where it goes now.
    pub destination: Destination,
    pub delivery: Delivery,
}
