//! Parses a Slack message from an event or from fetched history. It does no I/O. One mention raises
//! two events, `message` and `app_mention`, and both give the same result.

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, value::RawValue};
use teamhand_kit::parse_fields;
use teamhand_protocol::{
    Addressing, ChannelId, Incoming, MessageDetails, MessageId, PastMessage, Place, Quote,
    RoomKind, ThreadId,
};

use super::{
    Event, Parsed,
    blocks::{self, items, string},
    change, is_dm, mrkdwn, person, reaction, revision,
};
use crate::{api::attachments, identity::Identity, timestamp::milliseconds};

/// The fields that say whose a message is and where it is.
const ORIGIN_FIELDS: [&str; 8] =
    ["channel", "ts", "thread_ts", "reply_count", "latest_reply", "subtype", "user", "bot_id"];

#[derive(Deserialize)]
struct Payload<'a> {
    is_ext_shared_channel: Option<bool>,
    #[serde(borrow)]
    event: Option<&'a RawValue>,
}

/// An event's type. It is read first, since other events give the same field names other shapes.
#[derive(Deserialize)]
struct EventHeader {
    #[serde(rename = "type")]
    kind: String,
    subtype: Option<String>,
    /// An edit that adds the bot's name raises `app_mention` with this set.
    edited: Option<IgnoredAny>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Subtype {
    BotMessage,
    FileShare,
    MeMessage,
    ThreadBroadcast,
    /// What is left of a deleted message that has replies.
    Tombstone,
    /// A notice from Slack.
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
pub struct Message {
    /// Events have it, and listings do not.
    channel: Option<ChannelId>,
    pub ts: MessageId,
    thread_ts: Option<ThreadId>,
    pub reply_count: Option<u64>,
    pub latest_reply: Option<String>,
    subtype: Option<Subtype>,
    pub user: Option<String>,
    pub bot_id: Option<String>,
    username: Option<String>,
    edited: Option<IgnoredAny>,
    #[serde(default)]
    reactions: Value,
    text: Option<String>,
    /// A person's blocks only repeat their text, so they are left unread.
    blocks: Option<Box<RawValue>>,
    #[serde(default)]
    bot_profile: Value,
    #[serde(default)]
    attachments: Value,
    #[serde(default)]
    pub files: Value,
    /// It is left untyped, since other apps put anything here.
    #[serde(default)]
    pub metadata: Value,
    /// The JSON of a message that could not be read whole.
    #[serde(skip)]
    unreadable: Option<String>,
}

/// Reads an Events API payload. All but new messages go to their own modules.
pub fn read(payload: &str, me: &Identity) -> serde_json::Result<Option<Parsed>> {
    let payload: Payload = serde_json::from_str(payload)?;
    let Some(event) = payload.event.map(RawValue::get) else { return Ok(None) };
    let place_of = |channel: ChannelId| match payload.is_ext_shared_channel {
        Some(true) => me.place(channel, None, RoomKind::Shared),
        _ if is_dm(channel.as_str()) => me.place(channel, None, RoomKind::Direct),
        _ => me.place(channel, None, RoomKind::Group),
    };
    let EventHeader { kind, subtype, edited } = serde_json::from_str(event)?;
    let reaction = |is_added| {
        reaction::read(event, is_added, place_of, me).map(Event::Reaction).map(Parsed::from)
    };
    match subtype.as_deref().unwrap_or(&kind) {
        "message_changed" | "message_deleted" => {
            return Ok(revision::read(event, place_of, me).map(Parsed::from));
        }
        "reaction_added" => return Ok(reaction(true)),
        "reaction_removed" => return Ok(reaction(false)),
        name => {
            if let Some(change) = change::read(name, event, me) {
                return Ok(Some(Parsed::Change(change)));
            }
        }
    }
    if !matches!(kind.as_str(), "message" | "app_mention") || edited.is_some() {
        return Ok(None);
    }
    let mut message = match Message::parse(event) {
        Some(message) => message,
        // Some notices lack a message's fields.
        None if subtype.is_some() => return Ok(None),
        None => serde_json::from_str(event)?,
    };
    let Some(channel) = message.channel.take() else { return Ok(None) };
    let as_event = if message.is_readable() { Event::Message } else { Event::Unreadable };
    Ok(message.into_incoming(place_of(channel), me).map(as_event).map(Parsed::from))
}

impl Message {
    /// Parses a message. If it cannot be read whole, the result has only its author and place.
    pub fn parse(json: &str) -> Option<Self> {
        serde_json::from_str(json).ok().or_else(|| {
            Some(Self { unreadable: Some(json.into()), ..parse_fields(json, &ORIGIN_FIELDS)? })
        })
    }

    pub fn is_readable(&self) -> bool {
        self.unreadable.is_none()
    }

    /// Whether somebody wrote it, unlike a notice that somebody joined.
    pub fn is_written(&self) -> bool {
        !matches!(self.subtype, Some(Subtype::Other | Subtype::Tombstone))
    }

    pub fn is_tombstone(&self) -> bool {
        self.subtype == Some(Subtype::Tombstone)
    }

    pub fn is_edited(&self) -> bool {
        self.edited.is_some()
    }

    /// The first message of the thread that it is a reply in.
    pub fn root(&self) -> Option<&ThreadId> {
        self.thread_ts.as_ref().filter(|root| root.as_str() != self.ts.as_str())
    }

    pub fn is_own(&self, me: &Identity) -> bool {
        me.is_author(self.user.as_deref(), self.bot_id.as_deref())
    }

    pub fn has_block(&self, id: &str) -> bool {
        items(&self.blocks()).any(|block| block["block_id"] == id)
    }

    fn blocks(&self) -> Value {
        let blocks = self.blocks.as_ref().map(|blocks| serde_json::from_str(blocks.get()));
        blocks.and_then(Result::ok).unwrap_or_default()
    }

    pub fn bot_name(&self) -> Option<&str> {
        self.username.as_deref().or(self.bot_profile["name"].as_str())
    }

    /// Converts a message in the channel whose top level is `place`.
    pub fn into_incoming(self, place: Place, me: &Identity) -> Option<Incoming> {
        if self.is_own(me) || !self.is_written() {
            return None;
        }
        // What an app posts in a person's name is still a program's doing.
        let author = person(self.bot_id.as_ref().or(self.user.as_ref())?);
        // A person's attachments are previews and shared messages, which are not their own words.
        let typed = self.text.as_deref().unwrap_or_default();
        let (text, quote) = match self.bot_id {
            Some(_) => (self.visible(me), None),
            None => (mrkdwn::read(typed, &me.user), self.quote(&place.channel, me)),
        };

        let is_dm = is_dm(place.channel.as_str());
        let root = self.root().cloned();
        let names_bot =
            self.unreadable.is_some_and(|json| json.contains(&format!("<@{}", me.user)));
        let in_thread = root.is_some();
        let thread = root.or_else(|| (!is_dm).then(|| ThreadId::new(self.ts.as_str())));
        Some(Incoming {
            id: self.ts,
            place: Place { thread, ..place },
            is_by_bot: self.bot_id.is_some(),
            author,
            markdown: text.markdown,
            addressing: if is_dm || names_bot { Addressing::Bot } else { text.addressing },
            in_thread,
            files: attachments(&self.files),
            quote,
        })
    }

    pub fn as_past(&self, author: String, me: &Identity) -> PastMessage {
        PastMessage {
            id: self.ts.clone(),
            author,
            is_own: self.is_own(me),
            at: milliseconds(self.ts.as_str()),
            markdown: match self.is_readable() {
                true => self.visible(me).markdown,
                false => "(This message could not be read.)".into(),
            },
            files: attachments(&self.files),
            details: self.details(),
        }
    }

    fn details(&self) -> MessageDetails {
        let count = |count: Option<u64>| count.and_then(|count| u32::try_from(count).ok());
        let reaction =
            |it: &Value| Some((it["name"].as_str()?.into(), count(it["count"].as_u64())?));
        let is_by_person = self.bot_id.is_none() && self.is_written();
        let replies = count(self.reply_count).filter(|count| *count > 0 && self.root().is_none());
        MessageDetails {
            author: self.user.as_deref().filter(|_| is_by_person).map(person),
            is_edited: self.is_edited(),
            reactions: items(&self.reactions).filter_map(reaction).collect(),
            thread: replies.map(|count| (ThreadId::new(self.ts.as_str()), count)),
        }
    }

    /// All the text that a reader sees. Beside a bot's blocks, `text` is only for notifications.
    pub fn visible(&self, me: &Identity) -> mrkdwn::Text {
        let mut lines =
            if self.bot_id.is_some() { blocks::blocks(&self.blocks()) } else { Vec::new() };
        if lines.is_empty() {
            lines.extend(self.text.clone());
        }
        lines.extend(items(&self.attachments).flat_map(blocks::attachment));
        mrkdwn::read(&lines.join("\n"), &me.user)
    }

    /// The first message that was forwarded with this one, or whose link was pasted into it.
    fn quote(&self, here: &ChannelId, me: &Identity) -> Option<Quote> {
        let shared = items(&self.attachments).find(|attachment| {
            attachment["is_share"] == true || attachment["is_msg_unfurl"] == true
        })?;
        let mut lines = blocks::blocks(&shared["message_blocks"][0]["message"]["blocks"]);
        if lines.is_empty() {
            let text = shared["text"].as_str().or(shared["fallback"].as_str());
            lines.extend(text.map(String::from));
            lines.extend(blocks::blocks(&shared["blocks"]));
        }
        let names = ["author_name", "author_subname", "author_id"];
        let ts = string(&shared["ts"]);
        // A `ts` is an id only within its channel.
        let id = match shared["channel_id"].as_str().filter(|from| *from != here.as_str()) {
            Some(from) => format!("{from}/{ts}"),
            None => ts.into(),
        };
        Some(Quote::Message(PastMessage {
            details: Default::default(),
            id: MessageId::new(id),
            author: names.iter().find_map(|key| shared[key].as_str()).unwrap_or_default().into(),
            is_own: me.is_author(shared["author_id"].as_str(), shared["bot_id"].as_str()),
            at: milliseconds(ts),
            markdown: mrkdwn::read(&lines.join("\n"), &me.user).markdown,
            files: attachments(&shared["files"]),
        }))
    }
}
