//! A message that is edited or deleted is replaced or dropped while it waits. Once a run has it, the
//! run is told. Once it is answered, nothing happens.

use teamhand_protocol::{Addressing, Incoming, MessageId, Revision};

use super::{
    Door,
    command::Command,
    messages::{Arrival, event_key},
    response::Response,
};
use crate::{
    session::{Input, Revised},
    store::Noted,
};

/// What takes the place of the old words.
enum Replacement {
    Nothing,
    Inputs(Vec<Input>),
    /// A command that is carried out on the spot.
    Command(Box<Incoming>),
}

impl Door {
    pub(super) async fn revise(&self, revision: Revision) -> anyhow::Result<()> {
        match revision {
            Revision::Deleted { room, id } => {
                let key = event_key(&room, &id);
                self.replace(&key, id, &format!("{key}/deleted"), Replacement::Nothing).await
            }
            Revision::Edited { message, version } => {
                let (key, id) = (event_key(&message.place.room(), &message.id), message.id.clone());
                // Most edits are of messages that were never for the bot.
                if !self.store.knows_event(&key).await? {
                    return Ok(());
                }
                let replacement = self.replacement(self.scrubbed(*message)).await?;
                self.replace(&key, id, &format!("{key}/edited/{version}"), replacement).await
            }
        }
    }

    async fn replacement(&self, message: Incoming) -> anyhow::Result<Replacement> {
        let profile = self.adapter.profile(&message.author).await?;
        let is_for_bot = message.in_thread || message.addressing == Addressing::Bot;
        if !is_for_bot || self.access.admit(&profile, &message.place).is_err() {
            return Ok(Replacement::Nothing);
        }
        let command = Command::of(&message);
        let skills = self.skills_for(&message, &command).await?;
        let at = Arrival::Live.time();
        Ok(match self.respond(&message, (&profile.person, at), command, skills.as_deref()) {
            Response::Queue(inputs) if inputs != [Input::Stop] => Replacement::Inputs(inputs),
            _ => Replacement::Command(message.into()),
        })
    }

    async fn replace(
        &self,
        key: &str,
        message: MessageId,
        revision_key: &str,
        replacement: Replacement,
    ) -> anyhow::Result<()> {
        let mut tx = self.store.begin().await?;
        let Some(Noted { session, waiting, has_worker, is_running, may_be_open }) =
            tx.lock_message(key).await?
        else {
            // The message itself may still be on its way, as a retry.
            tx.ignore_event(key).await?;
            return tx.commit().await;
        };
        let is_waiting = !waiting.is_empty();
        let event = match is_waiting || may_be_open {
            true => tx.note_event(&session, revision_key).await?,
            false => None,
        };
        let Some(event) = event else { return tx.undo().await };

        let inputs = if let Replacement::Inputs(inputs) = &replacement { &inputs[..] } else { &[] };
        for (nth, id) in waiting.iter().enumerate() {
            tx.replace_input(*id, inputs.get(nth)).await?;
        }
        if is_waiting && let Some(second) = inputs.get(waiting.len()) {
            tx.enqueue_once(&session, &format!("{revision_key}/1"), second).await?;
        }
        if has_worker || !is_waiting {
            let text = inputs.iter().find_map(|input| match input {
                Input::Heard(heard) => Some(heard.text.clone()),
                _ => None,
            });
            let was_unanswered = is_waiting || is_running;
            let revised =
                Revised { key: key.into(), message, text, was_unanswered, is_applied: false };
            tx.enqueue(&session, event, &Input::Revised(revised.into())).await?;
        }
        tx.commit().await?;

        match replacement {
            Replacement::Command(command) if is_waiting || is_running => {
                let key = format!("{revision_key}/command");
                Box::pin(self.receive(&command, &key, Arrival::Live)).await
            }
            _ => Ok(()),
        }
    }
}
