//! Parses Slack's event for the edit or deletion of a person's message. It does no I/O.

use serde::Deserialize;
use serde_json::value::RawValue;
use teamhand_protocol::{ChannelId, MessageId, Place, Revision};

use super::{Event, Message, person};
use crate::{identity::Identity, timestamp};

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

/// Reads a `message_changed` or `message_deleted` event. `place_of` describes its channel.
pub fn read(event: &str, place_of: impl Fn(ChannelId) -> Place, me: &Identity) -> Option<Event> {
    let Change { channel, ts, deleted_ts, message, previous_message } =
        serde_json::from_str(event).ok()?;
    let before = Message::parse(previous_message?.get())?;
    if before.bot_id.is_some() || before.is_own(me) {
        return None;
    }
    let author = person(before.user.as_deref()?);
    let place = place_of(channel);
    let deleted = |id| Revision::Deleted { room: place.room(), id };
    let revision = match (deleted_ts, message.and_then(|it| Message::parse(it.get()))) {
        (Some(id), _) => deleted(id),
        (None, Some(after)) if after.is_tombstone() => deleted(after.ts),
        // A link's preview and a new reply raise the same event as an edit.
        (None, Some(_)) if has_same_content(previous_message?, message?) => return None,
        // An unreadable edit counts as a deletion, so that the old words are not acted on.
        (None, Some(after)) if !after.is_readable() => deleted(after.ts),
        (None, after) => {
            let message = after?.into_incoming(place, me)?;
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
