//! What a platform can say about its rooms: which the bot is in, who can read each, and how to find
//! or link to a message in one.

use std::{collections::HashSet, sync::Arc};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{MessageId, PastMessage, PersonId, Place, RoomId, SendResult, ThreadId, UserId};

/// The rooms of a platform that lets a bot read them. The core decides who may read what from these
/// answers, so none is more than a minute old, and one that is in doubt is an error or a no.
#[async_trait]
pub trait Rooms: Send + Sync {
    /// The rooms that the bot can read. DMs, group DMs and private threads are not among them.
    async fn list(&self) -> SendResult<Arc<[Room]>>;

    /// Those of [`Self::list`] whose history the user can read.
    async fn readable_by(&self, user: &UserId) -> SendResult<HashSet<RoomId>>;

    /// Whether all who can read the place can also read every public room of its workspace. That is
    /// false where it has guests or outsiders.
    async fn has_only_members(&self, place: &Place) -> SendResult<bool>;

    /// Whether the user could write in the place themselves.
    async fn may_post(&self, user: &UserId, place: &Place) -> SendResult<bool>;

    /// Whether the platform says that the user made or manages the room, and can still read it.
    async fn is_managed_by(&self, user: &UserId, room: &RoomId) -> SendResult<bool>;

    /// Drops every cached answer to the questions above.
    fn forget_rights(&self);

    /// Fetches one message as it now stands. None if it is gone, or is not in that place's room.
    async fn message(&self, address: &MessageAddress) -> SendResult<Option<PastMessage>>;

    /// The place that an answer to the message goes to: its thread, or the one that it would open.
    async fn thread_of(&self, address: &MessageAddress) -> SendResult<Place>;

    /// When the message with this id was written, in milliseconds since 1970.
    fn written_at(&self, id: &MessageId) -> Option<i64>;

    /// Where a link points, if it is one to a message of this platform. It reads no message.
    async fn resolve_link(&self, link: &str) -> SendResult<Option<MessageAddress>>;

    /// A link that opens the message. It costs no call for each message.
    async fn link(&self, address: &MessageAddress) -> SendResult<String>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Room {
    /// Its top level.
    pub place: Place,
    /// Without a `#`. People choose it, so it is only ever text.
    pub name: String,
    /// Every full member of its workspace can read it.
    pub is_public: bool,
    /// Whoever the platform says made or owns it.
    pub owner: Option<UserId>,
}

/// Where a message is. The place has a thread only if the message is inside one, and not its root.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MessageAddress {
    pub place: Place,
    pub id: MessageId,
}

/// A change to the bot's rooms, or to who can read them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RoomChange {
    /// The bot left the room or was removed from it, or the room was deleted.
    BotLeft(RoomId),
    /// A thread was deleted with its replies, for which no deletions come. Its root may remain.
    ThreadDeleted(RoomId, ThreadId),
    /// This person may have left the organisation. It implies [`Self::Rights`].
    PersonLeft(PersonId),
    /// Anything else that may change an answer of [`Rooms`], such as a member who joins or leaves.
    Rights,
}
