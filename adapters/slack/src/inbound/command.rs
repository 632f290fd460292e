//! Turns the slash command, `/teamhand`, into a message for the core. It asks Slack about the
//! channel, and opens a DM with the person if the answer cannot go to that channel.

use serde::Deserialize;
use teamhand_kit::Result;
use teamhand_protocol::{ChannelId, Incoming, MessageId, RoomKind, SlashCommand, UserId};

use super::{is_dm, mrkdwn, person};
use crate::{
    api::{Api, wait},
    rooms::{Channel, open_dm},
};

#[derive(Clone, Debug, Deserialize)]
pub struct Command {
    trigger_id: MessageId,
    channel_id: ChannelId,
    user_id: UserId,
    text: String,
}

impl Command {
    pub async fn into_incoming(self, api: &Api, known: &[SlashCommand]) -> Result<Incoming> {
        let (channel, kind) = match self.room_kind(api).await? {
            Some(kind) => (self.channel_id, kind),
            None => (open_dm(api, &self.user_id, wait::BRIEF).await?, RoomKind::Direct),
        };
        let me = api.identity().await?;
        let (place, author) = (me.place(channel, None, kind), person(self.user_id.as_str()));
        let markdown = as_typed_command(mrkdwn::read(&self.text, &me.user).markdown, known);
        Ok(Incoming::command(self.trigger_id, place, author, markdown))
    }

    /// The channel's kind, or None if the answer has to go to the person's DM. The command can be
    /// typed anywhere, even in a DM with somebody else, and does not say if its channel is shared.
    async fn room_kind(&self, api: &Api) -> Result<Option<RoomKind>> {
        if is_dm(self.channel_id.as_str()) {
            return Ok(None);
        }
        match Channel::fetch(api, &self.channel_id, wait::BRIEF).await {
            Ok(channel) => Ok(channel.has_the_bot().then(|| channel.kind())),
            Err(error) if !error.is_transient() => Ok(None),
            Err(error) => Err(error),
        }
    }
}

fn as_typed_command(text: String, known: &[SlashCommand]) -> String {
    match text.split_whitespace().next() {
        None => "!help".into(),
        Some(word) if known.iter().any(|it| it.name.eq_ignore_ascii_case(word)) => {
            format!("!{text}")
        }
        Some(_) => text,
    }
}
