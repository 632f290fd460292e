//! Reads the edit or deletion of a person's message.

use serde::Deserialize;
use serde_json::value::RawValue;
use teamhand_protocol::{ChannelId, MessageId, Revision, RoomId, RoomKind};

use super::{Event, Message, person};
use crate::{PLATFORM, identity::Identity, timestamp};

#[derive(Deserialize)]
struct Change<'a> {
    channel: ChannelId,
    /// When it was changed.
    ts: String,
    deleted_ts: Option<MessageId>,
    #[serde(borrow)]
    message: Option<&'a RawValue>,
    #[serde(borrow)]
    previous_message: Option<&'a RawValue>,
}

/// Reads a `message_changed` or `message_deleted` event. `kind_of` tells what its channel is.
pub fn read(event: &str, kind_of: impl Fn(&ChannelId) -> RoomKind, me: &Identity) -> Option<Event> {
    let Change { channel, ts, deleted_ts, message, previous_message } =
        serde_json::from_str(event).ok()?;
    let before = Message::parse(previous_message?.get())?;
    if before.bot_id.is_some() || before.is_own(me) {
        return None;
    }
    let author = person(before.user.as_deref()?);
    let deleted = |id| Revision::Deleted { room: RoomId::new(format!("{PLATFORM}:{channel}")), id };
    let revision = match (deleted_ts, message.and_then(|it| Message::parse(it.get()))) {
        (Some(id), _) => deleted(id),
        (None, Some(after)) if after.is_tombstone() => deleted(after.ts),
        // A link's preview and a new reply raise the same event as an edit.
        (None, Some(_)) if has_same_content(previous_message?, message?) => return None,
        // The old words must not be acted on, and the new ones cannot be.
        (None, Some(after)) if !after.is_readable() => deleted(after.ts),
        (None, after) => {
            let message = after?.into_incoming(channel.clone(), kind_of(&channel), me)?;
            let written_at = timestamp::milliseconds(message.id.as_str());
            Revision::Edited { message: Box::new(message), version: ts, written_at }
        }
    };
    Some(Event::Revised(revision, author))
}

/// Compares only what a person writes, so that a preview which cannot be read changes nothing.
fn has_same_content(before: &RawValue, after: &RawValue) -> bool {
    #[derive(Deserialize, PartialEq)]
    struct Content {
        text: Option<String>,
        files: Option<Vec<File>>,
    }
    #[derive(Deserialize, PartialEq)]
    struct File {
        id: Option<String>,
    }
    let said = |message: &RawValue| serde_json::from_str::<Content>(message.get()).ok();
    said(before) == said(after)
}
