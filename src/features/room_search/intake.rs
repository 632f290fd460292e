//! Takes in what happens in rooms. A message, an edit or a deletion is one statement, and calls no
//! platform and no model.

use std::{collections::HashSet, sync::Arc};

use parking_lot::Mutex;
use teamhand_protocol::{
    Adapter, Addressing, Incoming, MessageDetails, PastMessage, Platform, Revision, RoomChange,
    RoomId,
};

use super::{
    SearchPolicy,
    buffer::PostBuffer,
    registry::{self, Listing},
    removal,
};
use crate::{
    engine::feature::RoomEvent,
    store::{
        Dialect, Store, Wakeup,
        room_messages::{self, RoomMessage, Source},
    },
};

pub struct Intake {
    /// The rooms that this process has heard a message in. Any other may be new.
    heard_in: Mutex<HashSet<RoomId>>,
    pub buffer: Arc<PostBuffer>,
}

impl Intake {
    pub fn new(buffer: Arc<PostBuffer>) -> Self {
        Self { heard_in: Mutex::default(), buffer }
    }

    pub async fn observe(
        &self,
        (store, policy): (&Store, &SearchPolicy),
        adapter: &dyn Adapter,
        event: RoomEvent<'_>,
    ) -> anyhow::Result<()> {
        if matches!(event, RoomEvent::Revised(_) | RoomEvent::Changed(_)) {
            // It may concern a message that is still in the buffer.
            Box::pin(self.buffer.flush(store)).await?;
        }
        let (message, at, source) = match event {
            _ if !policy.allows_any_room() => return Ok(()),
            RoomEvent::Posted(message, at) => (message, at.as_millisecond(), Source::Posted),
            RoomEvent::Revised(Revision::Edited { message, version, written_at }) => {
                (&**message, *written_at, Source::Edited { version })
            }
            RoomEvent::Revised(Revision::Deleted { room, id }) => {
                return room_messages::delete(store, room, id).await;
            }
            RoomEvent::Changed(RoomChange::BotLeft(room)) => {
                return registry::record_left(store, policy, room).await;
            }
            RoomEvent::Changed(RoomChange::ThreadDeleted(room, thread)) => {
                return removal::remove_thread(store, room, thread).await;
            }
            RoomEvent::Reacted(_) => return Ok(()),
            RoomEvent::Changed(RoomChange::Rights | RoomChange::PersonLeft(_)) => {
                store.wakeups.notify(&Wakeup::RoomList);
                return Ok(());
            }
        };
        let place = &message.place;
        // Nobody else sees a slash command.
        if !matches!(place.platform, Platform::Chat(_))
            || message.addressing == Addressing::SlashCommand
            || policy.fixed(place) == Some(false)
        {
            return Ok(());
        }
        if !self.heard_in.lock().contains(&place.room()) {
            match adapter.rooms() {
                // If the room is new, its back-fill reads this message.
                Some(_) => store.wakeups.notify(&Wakeup::RoomList),
                None => {
                    let listing = Listing::without_history(place);
                    Box::pin(registry::record_listed(store, policy, &listing)).await?;
                }
            }
            self.heard_in.lock().insert(place.room());
        }
        let message = room_message(message, at, source);
        match (source, store.dialect(), adapter.rooms()) {
            // Another replica would not see the buffer, and only a history makes up for its loss.
            (Source::Posted, Dialect::Sqlite, Some(_)) => {
                Box::pin(self.buffer.add(store, message)).await
            }
            _ => room_messages::put(store.on(), &message, source).await,
        }
    }
}

fn room_message(incoming: &Incoming, at: i64, source: Source<'_>) -> RoomMessage {
    let Incoming { id, place, author, markdown, in_thread, files, .. } = incoming;
    let is_edited = matches!(source, Source::Edited { .. });
    let message = PastMessage {
        id: id.clone(),
        author: String::new(),
        is_own: false,
        at,
        markdown: markdown.clone(),
        files: files.clone(),
        details: MessageDetails { author: Some(author.clone()), is_edited, ..Default::default() },
    };
    RoomMessage { room: place.room(), thread: place.thread.clone().filter(|_| *in_thread), message }
}
