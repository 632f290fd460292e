//! How fast a person and a room may send, and how many messages may wait.

use std::time::Duration;

use governor::Quota;
use rust_i18n::t;
use teamhand_protocol::{Content, Incoming, RoomKind};

use super::messages::aside;
use crate::{
    config::Limits,
    limits::Rate,
    store::{Outgoing, Store, Tx},
};

const BETWEEN_NOTICES: Duration = Duration::from_secs(60);

/// Why a message is not read.
#[derive(Clone, Copy)]
pub(super) enum Excess {
    Person(Duration),
    Room(Duration),
    OwnQueue,
    Queue,
}

impl Excess {
    pub fn notice(self, message: &Incoming) -> Outgoing {
        let seconds = |wait: Duration| wait.as_secs() + 1;
        let (kind, words) = match self {
            Self::Person(wait) => ("person", t!("gateway.too_fast", seconds = seconds(wait))),
            Self::Room(wait) => ("room", t!("gateway.room_too_fast", seconds = seconds(wait))),
            Self::OwnQueue => ("own-queue", t!("gateway.own_queue_full")),
            Self::Queue => ("queue", t!("gateway.queue_full")),
        };
        let notice =
            aside(message, Content::Failure(format!("{words} {}", t!("gateway.said_once"))));
        notice.once_in(BETWEEN_NOTICES, format!("limited/{kind}/{}", message.author))
    }
}

pub(super) struct Throttle {
    person: Rate,
    room: Rate,
    most_of_one: i64,
    most: i64,
}

impl Throttle {
    pub fn new(limits: &Limits) -> Self {
        Self {
            person: Rate::new("person", Quota::per_minute(limits.messages_per_minute)),
            room: Rate::new("room", Quota::per_minute(limits.room_messages_per_minute())),
            most_of_one: limits.queued_per_person().get().into(),
            most: limits.queued_messages.get().into(),
        }
    }

    /// It asks Redis, and so comes before any transaction. Copies of one `event` count once.
    pub async fn count_shared(
        &self,
        store: &Store,
        message: &Incoming,
        event: &str,
    ) -> Result<(), Excess> {
        let person = self.person.shared(&message.author.to_string());
        let room = room(message).map(|room| self.room.shared(&room));
        let taken =
            store.cache.take(&Vec::from_iter([person].into_iter().chain(room)), Some(event)).await;
        taken
            .map_err(|(nth, wait)| if nth == 0 { Excess::Person(wait) } else { Excess::Room(wait) })
    }

    pub fn count_here(&self, message: &Incoming) -> Result<(), Excess> {
        self.person.take_here(&message.author.to_string()).map_err(Excess::Person)?;
        room(message).map_or(Ok(()), |room| self.room.take_here(&room).map_err(Excess::Room))
    }

    pub async fn check_queue(
        &self,
        tx: &mut Tx<'_>,
        message: &Incoming,
    ) -> anyhow::Result<Option<Excess>> {
        let (own, all) = tx.count_waiting(&message.author).await?;
        Ok((own >= self.most_of_one)
            .then_some(Excess::OwnQueue)
            .or((all >= self.most).then_some(Excess::Queue)))
    }
}

/// A DM has only its person's limit.
fn room(message: &Incoming) -> Option<String> {
    (message.place.kind != RoomKind::Direct).then(|| message.place.room().to_string())
}
