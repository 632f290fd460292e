//! Between Discord's numeric ids and the core's names for people and places.

use std::{
    str::FromStr,
    time::{Duration, SystemTime},
};

use serenity::all::{ChannelId, GuildId, MessageId, UserId};
use teamhand_protocol::{self as protocol, Cause, PersonId, Place, Platform, RoomKind};

use crate::api::Fault;

/// What Discord's own links put in place of a server for direct messages.
const NO_GUILD: &str = "@me";
/// The upper bits of an id count milliseconds from the start of 2015.
const EPOCH: u64 = 1_420_070_400_000;
const TIME_SHIFT: u32 = 22;

pub fn parse<T: FromStr>(id: &str) -> Result<T, Fault> {
    id.parse().map_err(|_| Fault::Invalid(Cause::Other, format!("`{id}` is not a Discord id")))
}

pub fn person(user: UserId) -> PersonId {
    PersonId { platform: Platform::Discord, user: protocol::UserId::new(user.to_string()) }
}

pub fn message(id: impl ToString) -> protocol::MessageId {
    protocol::MessageId::new(id.to_string())
}

/// Milliseconds since 1970.
pub fn written_at(message: MessageId) -> i64 {
    ((message.get() >> TIME_SHIFT) + EPOCH).cast_signed()
}

/// The id that a message would have had this long ago.
pub fn message_aged(age: Duration) -> MessageId {
    let then = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(age);
    MessageId::new((then.as_millis() as u64).saturating_sub(EPOCH) << TIME_SHIFT | 1)
}

/// An id below that of any message from this time on, which is in milliseconds since 1970.
pub fn message_before(time: i64) -> MessageId {
    MessageId::new((time.unsigned_abs().saturating_sub(EPOCH) << TIME_SHIFT).max(2) - 1)
}

/// A thread that was opened on a message has that message's id.
pub fn thread_on(message: MessageId) -> ChannelId {
    ChannelId::new(message.get())
}

pub fn root_of(thread: ChannelId) -> MessageId {
    MessageId::new(thread.get())
}

/// A [`Place`] in Discord's terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Site {
    pub guild: Option<GuildId>,
    /// Never a thread.
    pub channel: ChannelId,
    pub thread: Option<ChannelId>,
    pub is_private_thread: bool,
}

impl Site {
    pub fn direct(channel: ChannelId) -> Self {
        Self { guild: None, channel, thread: None, is_private_thread: false }
    }

    pub fn of(place: &Place) -> Result<Self, Fault> {
        let guild = (place.kind != RoomKind::Direct).then(|| parse(place.workspace.as_str()));
        Ok(Self {
            guild: guild.transpose()?,
            channel: parse(place.channel.as_str())?,
            thread: place.thread.as_ref().map(|thread| parse(thread.as_str())).transpose()?,
            is_private_thread: place.kind == RoomKind::PrivateThread,
        })
    }

    /// The channel that its messages name, which for a thread is the thread.
    pub fn own_channel(self) -> ChannelId {
        self.thread.unwrap_or(self.channel)
    }

    pub fn place(self) -> Place {
        let guild = self.guild.map_or_else(|| NO_GUILD.to_owned(), |guild| guild.to_string());
        Place {
            platform: Platform::Discord,
            workspace: protocol::WorkspaceId::new(guild),
            channel: protocol::ChannelId::new(self.channel.to_string()),
            thread: self.thread.map(|thread| protocol::ThreadId::new(thread.to_string())),
            kind: match self.guild {
                None => RoomKind::Direct,
                Some(_) if self.is_private_thread => RoomKind::PrivateThread,
                Some(_) => RoomKind::Group,
            },
        }
    }
}
