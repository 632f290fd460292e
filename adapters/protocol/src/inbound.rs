//! The events that an adapter passes to the core: messages, edits, clicks, forms and reactions.

use serde::{Deserialize, Serialize};

use crate::{MessageHandle, MessageId, Person, PersonId, Place, RoomId, ThreadId};

/// A new message from somebody other than the bot. System notices are not passed on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Incoming {
    /// The same for every delivery of one message, and unique within its channel.
    pub id: MessageId,
    pub place: Place,
    pub author: PersonId,
    /// Another bot or a webhook wrote it.
    pub is_by_bot: bool,
    /// The text as Markdown with [mentions](crate::Mention), but without that of the bot.
    pub markdown: String,
    pub addressing: Addressing,
    /// False outside threads, and when `place.thread` is one that answering this would open.
    pub in_thread: bool,
    pub files: Vec<Attachment>,
    pub quote: Option<Quote>,
}

impl Incoming {
    /// A message to the bot that has only text. It is in the place's thread, if there is one.
    pub fn new(id: MessageId, place: Place, author: PersonId, markdown: String) -> Self {
        let (addressing, in_thread) = (Addressing::Bot, place.thread.is_some());
        let (is_by_bot, files, quote) = Default::default();
        Self { id, place, author, is_by_bot, markdown, addressing, in_thread, files, quote }
    }

    /// A native slash command, written out as `markdown`.
    pub fn command(id: MessageId, place: Place, author: PersonId, markdown: String) -> Self {
        Self { addressing: Addressing::SlashCommand, ..Self::new(id, place, author, markdown) }
    }
}

/// A later change to a message. A link's preview does not count, nor an edit of the bot's own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Revision {
    Edited {
        /// As it reads now.
        message: Box<Incoming>,
        /// The same for every delivery of one edit. A later edit's sorts after it.
        version: String,
        /// When the message was first written, in milliseconds since 1970.
        written_at: i64,
    },
    Deleted {
        room: RoomId,
        id: MessageId,
    },
}

/// Whom a message is addressed to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Addressing {
    /// A direct message, or one that mentions the bot.
    Bot,
    /// A native slash command, written out as its `!` command. No message of it exists, so it
    /// opens no thread.
    SlashCommand,
    /// A message in a room that mentions nobody.
    Nobody,
    /// A message in a room that mentions others and not the bot.
    Others,
}

/// A file that came with a message. It is fetched only if the message is accepted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attachment {
    pub name: String,
    pub size: Option<u64>,
    /// What the adapter needs to fetch it, in any process. It holds no token of the bot's.
    pub handle: String,
}

/// The message that another one replies to or forwards.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Quote {
    Message(PastMessage),
    /// One of the bot's own, where the platform names it without its text. The handle may be given
    /// only up to its first space.
    Own(MessageHandle),
}

/// An earlier message, which the agent gets only as context.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PastMessage {
    pub id: MessageId,
    /// A name to show, as its owner chose it.
    pub author: String,
    /// The bot itself wrote it.
    pub is_own: bool,
    /// Milliseconds since 1970.
    pub at: i64,
    /// All that a reader sees, with the text of blocks, embeds and cards.
    pub markdown: String,
    pub files: Vec<Attachment>,
    #[serde(default)]
    pub details: MessageDetails,
}

/// What not every platform says about an earlier message.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct MessageDetails {
    /// None for a bot or a webhook.
    pub author: Option<PersonId>,
    pub is_edited: bool,
    /// Each emoji, or its name, with how many people reacted with it.
    pub reactions: Vec<(String, u32)>,
    /// The thread that it is the first message of, with the number of replies.
    pub thread: Option<(ThreadId, u32)>,
}

/// The newest messages between two bounds: those of the place's thread, or without one, those at the
/// top of its channel. The thread comes from a model, so it has to be one of the place's room.
#[derive(Clone, Copy, Debug)]
pub struct HistoryRange<'a> {
    pub place: &'a Place,
    /// A thread's root is wanted only when there is none.
    pub after: Option<Bound<'a>>,
    pub before: Option<Bound<'a>>,
    /// At most [`History::MAX_MESSAGES`].
    pub limit: usize,
    /// Nobody waits for it. It spends only spare rate limit, and is `Throttled` instead of waiting.
    pub in_background: bool,
}

/// One end of a [`HistoryRange`]. What is exactly there is not included.
#[derive(Clone, Copy, Debug)]
pub enum Bound<'a> {
    Message(&'a MessageId),
    /// Milliseconds since 1970.
    Time(i64),
}

/// The messages of a [`HistoryRange`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct History {
    /// The thread's first message.
    pub root: Option<PastMessage>,
    /// Oldest first, and without the root.
    pub messages: Vec<PastMessage>,
    /// If the range has older messages too, the `before` that reads them.
    pub older: Option<MessageId>,
}

impl History {
    pub const MAX_MESSAGES: usize = 200;
}

/// The last message that the core accepted in a place. Adapters use it to look for missed ones.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bookmark {
    pub place: Place,
    pub last: MessageId,
}

/// A click on a button. Anyone who sees a button can click it, any number of times.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Click {
    /// The same for every delivery of one click.
    pub id: MessageId,
    /// Where the card is.
    pub place: Place,
    pub clicker: PersonId,
    /// The button's [`value`](crate::Button::value). The client sends it, so it is not trusted.
    pub value: String,
}

/// A filled-in [`Form`](crate::Form).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Submission {
    /// Who sent it, and where the card was that opened it. Its `value` is the form's id.
    pub click: Click,
    /// One for each field, in order, and empty where nothing was given.
    pub values: Vec<String>,
}

/// A reaction that somebody other than the bot added to a message, or removed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reaction {
    pub by: PersonId,
    /// Where the message is. It lacks the thread if the platform's event does.
    pub place: Place,
    /// If it is the bot's, its [`MessageHandle`] holds this id.
    pub message: MessageId,
    /// The emoji itself, or its name.
    pub emoji: String,
    pub is_added: bool,
    /// False only if the platform says that somebody else wrote the message.
    pub may_be_on_own: bool,
}

/// What the platform's directory says about somebody.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Profile {
    pub person: Person,
    pub membership: Membership,
    /// The IANA name of the zone in their profile.
    pub time_zone: Option<String>,
    /// What tells them from a namesake, such as a full name, a handle or a job title. People choose
    /// these, so they are only ever text.
    pub details: Vec<String>,
}

impl Profile {
    pub fn new(person: Person, membership: Membership) -> Self {
        Self { person, membership, time_zone: None, details: Vec::new() }
    }
}

/// A person's membership of the organisation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Membership {
    Member,
    Guest,
    /// Somebody of another organisation.
    Outsider,
    Bot,
    /// A closed account, or one that the directory does not know.
    Gone,
}
