//! A message that was edited or deleted.

use serde::Deserialize;
use serenity::all::{ChannelId, GuildId, MessageId};
use teamhand_protocol::{NotStored, Revision};

use super::Intake;
use crate::{api::Need, ids, models::Message};

/// Of one message, or of many at once. Discord does not say whose they were.
#[derive(Deserialize)]
pub struct Deletion {
    id: Option<MessageId>,
    #[serde(default)]
    ids: Vec<MessageId>,
    pub channel_id: ChannelId,
    pub guild_id: Option<GuildId>,
}

impl Intake {
    /// A link's preview and a pin raise the same event as an edit.
    pub(super) fn is_edit(&self, message: &Message) -> bool {
        let is_by_person = message.author.bot != Some(true) && message.webhook_id.is_none();
        message.edited_timestamp.is_some() && is_by_person && self.wants(message)
    }

    pub(super) async fn pass_on_edit(&self, message: &Message) -> Result<(), NotStored> {
        match self.discord.incoming(message).await?.filter(|_| !message.is_unreadable) {
            Some(incoming) => {
                let version = message.edited_timestamp.clone().unwrap_or_default();
                let (written_at, message) = (ids::written_at(message.id), incoming.into());
                self.gateway.revised(Revision::Edited { message, version, written_at }).await
            }
            // It does not address the bot now or cannot be read, so its old words must not be acted on.
            None => {
                let Message { id, channel_id, guild_id, .. } = *message;
                let deletion = Deletion { id: Some(id), ids: Vec::new(), channel_id, guild_id };
                self.pass_on_deletion(&deletion).await
            }
        }
    }

    pub(super) async fn pass_on_deletion(&self, deletion: &Deletion) -> Result<(), NotStored> {
        let Deletion { guild_id, channel_id, .. } = *deletion;
        let room = self.discord.site(guild_id, channel_id, Need::Essential).await?.place().room();
        for id in deletion.id.iter().chain(&deletion.ids) {
            let revision = Revision::Deleted { room: room.clone(), id: ids::message(id) };
            self.gateway.revised(revision).await?;
        }
        Ok(())
    }
}
