//! `message` and `app_mention` events. One mention raises both, and both give the same result.

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, value::RawValue};
use teamhand_protocol::{
    Addressing, ChannelId, Incoming, MessageId, Place, Platform, RoomKind, ThreadId,
};

use super::{is_dm, mrkdwn, person};
use crate::identity::Identity;

#[derive(Deserialize)]
struct Payload<'a> {
    is_ext_shared_channel: Option<bool>,
    #[serde(borrow)]
    event: Option<&'a RawValue>,
}

/// Read first, since other events give the same field names other shapes.
#[derive(Deserialize)]
struct Heading {
    #[serde(rename = "type")]
    kind: Kind,
    subtype: Option<Subtype>,
    /// An edit that adds the bot's name raises `app_mention` with this set.
    edited: Option<IgnoredAny>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Message,
    AppMention,
    #[serde(other)]
    Other,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Subtype {
    BotMessage,
    FileShare,
    MeMessage,
    ThreadBroadcast,
    /// An edit, a deletion or a notice from Slack.
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Message {
    channel: ChannelId,
    ts: MessageId,
    thread_ts: Option<ThreadId>,
    user: Option<String>,
    bot_id: Option<String>,
    text: Option<String>,
    #[serde(default)]
    files: Value,
}

pub fn read(payload: &str, me: &Identity) -> serde_json::Result<Option<Incoming>> {
    let payload: Payload = serde_json::from_str(payload)?;
    let Some(event) = payload.event.map(RawValue::get) else { return Ok(None) };
    let Heading { kind, subtype, edited } = serde_json::from_str(event)?;
    if kind == Kind::Other || subtype == Some(Subtype::Other) || edited.is_some() {
        return Ok(None);
    }
    let message: Message = serde_json::from_str(event)?;
    Ok(message.into_incoming(payload.is_ext_shared_channel == Some(true), me))
}

impl Message {
    fn into_incoming(self, is_shared: bool, me: &Identity) -> Option<Incoming> {
        if me.wrote(self.user.as_deref(), self.bot_id.as_deref()) {
            return None;
        }
        // What an app posts in a person's name is still a program's doing.
        let author = person(self.bot_id.as_ref().or(self.user.as_ref())?);

        let mut text = mrkdwn::read(self.text.as_deref().unwrap_or_default(), &me.user);
        for file in self.files.as_array().into_iter().flatten() {
            let name = file["name"].as_str().or(file["title"].as_str()).unwrap_or("unnamed");
            let gap = if text.markdown.is_empty() { "" } else { "\n\n" };
            text.markdown += &format!("{gap}[The attached file {name:?} could not be read.]");
        }

        let is_dm = is_dm(self.channel.as_str());
        let root = self.thread_ts.filter(|root| root.as_str() != self.ts.as_str());
        let in_thread = root.is_some();
        let place = Place {
            platform: Platform::Slack,
            // In a shared channel the event may name the other organisation's workspace.
            workspace: me.team.clone(),
            channel: self.channel,
            thread: root.or_else(|| (!is_dm).then(|| ThreadId::new(self.ts.as_str()))),
            kind: match (is_shared, is_dm) {
                (true, _) => RoomKind::Shared,
                (false, true) => RoomKind::Direct,
                (false, false) => RoomKind::Group,
            },
        };
        let addressing = if is_dm { Addressing::Bot } else { text.addressing };
        Some(Incoming {
            id: self.ts,
            place,
            author,
            markdown: text.markdown,
            addressing,
            in_thread,
            files: Vec::new(),
            quote: None,
        })
    }
}
