//! What people do, as the core sees it.

use crate::{MessageId, Person, PersonId, Place};

/// A new message from somebody other than the bot. Edits and system notices are not passed on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Incoming {
    /// The same for every delivery of one message, and unique within its channel.
    pub id: MessageId,
    pub place: Place,
    pub author: PersonId,
    /// The text as Markdown, without the mention of the bot.
    pub markdown: String,
    pub addressing: Addressing,
    /// False when `place.thread` is a thread that answering this message would open.
    pub in_thread: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Addressing {
    /// A direct message, or one that mentions the bot.
    Bot,
    /// A message in a room that mentions nobody.
    Nobody,
    /// A message in a room that mentions others and not the bot.
    Others,
}

/// A press of a button. Anyone who sees a button can press it, any number of times.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Click {
    /// The same for every delivery of one press.
    pub id: MessageId,
    /// Where the card is.
    pub place: Place,
    pub clicker: PersonId,
    /// The button's [`value`](crate::Button::value). It comes from the client, so it is not trusted.
    pub value: String,
}

/// What the platform's directory says about somebody.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Profile {
    pub person: Person,
    pub standing: Standing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Member,
    Guest,
    /// Somebody of another organisation.
    Outsider,
    Bot,
    /// A closed account, or one that the directory does not know.
    Gone,
}
