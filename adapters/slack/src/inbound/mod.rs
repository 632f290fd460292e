//! Parses the frames of Slack's Socket Mode WebSocket into events for the core. Only the fields in
//! use are parsed, so an unfamiliar block or field cannot cause a message to be lost.

mod blocks;
mod change;
mod click;
mod command;
mod message;
mod mrkdwn;
mod reaction;
mod revision;
#[cfg(test)]
pub mod tests;

use serde::Deserialize;
use serde_json::value::RawValue;
use teamhand_protocol::{
    Click, Incoming, PersonId, Reaction, Revision, RoomChange, Submission, UserId,
};

use self::command::Command;
pub use self::{change::Change, click::buttons_id, message::Message};
use crate::{PLATFORM, identity::Identity};

#[derive(Deserialize)]
pub struct Frame<'a> {
    #[serde(rename = "type")]
    pub kind: FrameKind,
    /// Present on whatever has to be acknowledged.
    pub envelope_id: Option<String>,
    #[serde(borrow)]
    payload: Option<&'a RawValue>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FrameKind {
    Hello,
    Disconnect,
    EventsApi,
    Interactive,
    SlashCommands,
    #[serde(other)]
    Other,
}

/// What a frame tells.
#[derive(Debug)]
pub enum Parsed {
    Event(Box<Event>),
    /// It concerns the adapter's caches first, and then maybe the core.
    Change(Change),
}

impl From<Event> for Parsed {
    fn from(event: Event) -> Self {
        Self::Event(event.into())
    }
}

/// Something for the core to store.
#[derive(Debug)]
pub enum Event {
    Message(Incoming),
    /// A message from the history, with when it was written, in milliseconds since 1970.
    Missed(Incoming, i64),
    /// A message of which only the author and place could be read.
    Unreadable(Incoming),
    /// An edit or deletion, with the message's author.
    Revised(Revision, PersonId),
    RoomChanged(RoomChange),
    Command(Command),
    /// A click, with the trigger that can open a form.
    Click(Click, String),
    Submission(Submission),
    Reaction(Reaction),
}

impl Frame<'_> {
    /// None for a frame that is of no interest.
    pub fn event(&self, me: &Identity) -> serde_json::Result<Option<Parsed>> {
        let Some(payload) = self.payload.map(RawValue::get) else { return Ok(None) };
        Ok(match self.kind {
            FrameKind::EventsApi => message::read(payload, me)?,
            FrameKind::Interactive => click::read(payload, me)?.map(Parsed::from),
            FrameKind::SlashCommands => Some(Event::Command(serde_json::from_str(payload)?).into()),
            FrameKind::Hello | FrameKind::Disconnect | FrameKind::Other => None,
        })
    }
}

pub fn person(user: &str) -> PersonId {
    PersonId { platform: PLATFORM, user: UserId::new(user) }
}

/// Whether the channel is a DM, going by its id: `app_mention` and clicks carry no channel type.
pub fn is_dm(channel: &str) -> bool {
    channel.starts_with('D')
}
