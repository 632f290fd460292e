//! Turns the slash command, `/teamhand`, into a message for the core. It asks Slack about the
//! channel, and opens a DM with the person if the answer cannot go to that channel.

use serde::Deserialize;
use teamhand_kit::ApiError;
use teamhand_protocol::{
    Addressing, ChannelId, Incoming, MessageId, Place, RoomKind, SlashCommand, UserId,
};

use super::{is_dm, mrkdwn, person};
use crate::{
    PLATFORM,
    api::{Api, wait},
    identity::Identity,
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
    pub async fn into_incoming(
        self,
        api: &Api,
        me: &Identity,
        known: &[SlashCommand],
    ) -> Result<Incoming, ApiError> {
        let (channel, kind) = match self.room_kind(api).await? {
            Some(kind) => (self.channel_id, kind),
            None => (open_dm(api, &self.user_id, wait::BRIEF).await?, RoomKind::Direct),
        };
        let workspace = me.team.clone();
        Ok(Incoming {
            id: self.trigger_id,
            place: Place { platform: PLATFORM, workspace, channel, thread: None, kind },
            author: person(self.user_id.as_str()),
            markdown: as_typed_command(mrkdwn::read(&self.text, &me.user).markdown, known),
            addressing: Addressing::SlashCommand,
            in_thread: false,
            files: Vec::new(),
            quote: None,
        })
    }

    /// The channel's kind, or None if the answer has to go to the person's DM. The command can be
    /// typed anywhere, even in a DM with somebody else, and does not say whether its channel is
    /// shared.
    async fn room_kind(&self, api: &Api) -> Result<Option<RoomKind>, ApiError> {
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
