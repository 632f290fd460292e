//! Picks the way for each delivery.

mod card;
mod card_api;
mod card_text;
mod draft;
mod file;
mod message;

use serde::{Deserialize, Serialize};
use serde_json::json;
use teamhand_protocol::{
    Cause, Checkpoint, Content, Delivery, Destination, PersonId, Place, Posted, SendError, UserId,
};
use tracing::warn;

pub use self::{file::LARGEST_FILE, message::LAYOUT};
use crate::{
    Shared,
    api::{Fault, Method},
    handle::{Editable, Handle},
    ids::{self, Chat, Track},
};

/// What earlier attempts at a delivery have done.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Underway {
    parts: usize,
    carrier: String,
    /// Its card exists but reached nobody, which a second try at making it would not tell.
    card_undelivered: bool,
    /// The draft could not be made into the text, which goes as a message instead.
    skips_draft: bool,
    uploaded: Option<file::FileMessage>,
}

/// One attempt at one delivery.
struct Sending<'a> {
    shared: &'a Shared,
    key: &'a String,
    owner: &'a PersonId,
    in_doubt: bool,
    checkpoint: &'a Checkpoint,
    chat: Chat,
    /// The `outTrackId` of the card, if this delivery makes one.
    track: Track,
}

pub async fn send(shared: &Shared, delivery: &Delivery) -> Result<Posted, SendError> {
    let content = &delivery.content;
    let earlier = delivery.replaces.as_ref().map(Handle::read).unwrap_or_default();
    let sent = match &delivery.to {
        Destination::Place(place) => {
            Sending::at(shared, delivery, place).replace(earlier, content).await
        }
        Destination::Aside(place, person) => {
            Sending::at(shared, delivery, place).aside(&person.user, earlier, content).await
        }
        Destination::Person(person) => {
            Sending::to(shared, delivery, &person.user).replace(earlier, content).await
        }
    };
    let handle = sent.map_err(|fault| shared.api.send_error(fault))?;
    Ok(handle.posted())
}

/// Only a webhook leads to an outsider's DM, and only the process that heard them has it.
pub fn lacks_webhook(shared: &Shared, delivery: &Delivery) -> bool {
    let chat = match (&delivery.to, &delivery.content) {
        (_, Content::Draft(_)) => return false,
        (Destination::Place(place), _) | (Destination::Aside(place, _), Content::Failure(_)) => {
            Chat::of(place)
        }
        (Destination::Aside(_, person) | Destination::Person(person), _) => {
            Chat::Direct(person.user.clone())
        }
    };
    matches!(&chat, Chat::Direct(user) if ids::staff_id(user).is_none())
        && shared.webhooks.live(&chat.channel()).is_none()
}

impl<'a> Sending<'a> {
    fn at(shared: &'a Shared, delivery: &'a Delivery, place: &Place) -> Self {
        let chat = Chat::of(place);
        let track = match chat {
            Chat::Group(_) => Track::in_group(&delivery.key, place.workspace.as_str()),
            Chat::Direct(_) => Track::in_dm(&delivery.key),
        };
        Self::new(shared, delivery, chat, track)
    }

    fn to(shared: &'a Shared, delivery: &'a Delivery, user: &UserId) -> Self {
        Self::new(shared, delivery, Chat::Direct(user.clone()), Track::in_dm(&delivery.key))
    }

    fn new(shared: &'a Shared, delivery: &'a Delivery, chat: Chat, track: Track) -> Self {
        let Delivery { key, owner, in_doubt, checkpoint, .. } = delivery;
        Self { shared, key, owner, in_doubt: *in_doubt, checkpoint, chat, track }
    }

    fn underway(&self) -> Underway {
        self.checkpoint.load()
    }

    /// Makes the draft into the text. False if that is not possible, or fails at the second try.
    async fn reuse_draft(&self, track: &Track, text: &str) -> Result<bool, Fault> {
        if self.underway().skips_draft {
            return Ok(false);
        }
        match self.finish_draft(track, text).await {
            Ok(false) => {}
            Err(Fault::Unanswered(_)) if self.in_doubt => {}
            finished => return finished,
        }
        self.checkpoint.update(|underway: &mut Underway| underway.skips_draft = true);
        Ok(false)
    }

    /// Rewrites the earlier message where DingTalk can. Otherwise sends anew, and takes it back.
    async fn replace(&self, earlier: Handle, content: &Content) -> Result<Handle, Fault> {
        let sent = match (content, &earlier.editable) {
            (Content::Draft(text), _) => return Ok(self.draft(earlier, text).await),
            (Content::Card(card), Some(Editable::Card { track, told })) => {
                return self.card(card, track.clone(), told.clone(), earlier.carrier).await;
            }
            (Content::Card(card), _) => self.card(card, None, Vec::new(), String::new()).await?,
            (Content::Answer(text) | Content::Notice(text) | Content::Failure(text), editable) => {
                if let Some(Editable::Draft { track, .. }) = editable
                    && self.reuse_draft(track, text).await?
                {
                    return Ok(Handle::fixed(earlier.carrier));
                }
                Handle::fixed(self.say(&message::parts(text)).await?)
            }
            (Content::File(file), _) => Handle::fixed(self.file(file).await?),
            (Content::Nothing, _) => Handle::default(),
        };
        self.checkpoint.mark_shown();
        // Another attempt would post a file again, and lose the handle on a card.
        let may_retry = !matches!(content, Content::File(_) | Content::Card(_));
        match self.take_back(&earlier).await {
            Err(fault) if may_retry && !fault.is_lasting() => return Err(fault),
            Err(fault) => warn!("An outdated DingTalk message stays in its chat: {fault}"),
            Ok(()) => {}
        }
        Ok(sent)
    }

    /// In a group, a card that only this person is shown, or else a DM.
    async fn aside(
        &self,
        user: &UserId,
        earlier: Handle,
        content: &Content,
    ) -> Result<Handle, Fault> {
        let privately =
            Self { chat: Chat::Direct(user.clone()), track: Track::in_dm(self.key), ..*self };
        if let (Chat::Group(_), Content::Notice(text) | Content::Failure(text)) =
            (&self.chat, content)
        {
            if let Some(staff_id) = ids::staff_id(user) {
                if let Some(carrier) = self.whisper(staff_id, text).await? {
                    return Ok(Handle::fixed(carrier));
                }
            } else if matches!(content, Content::Failure(_))
                && self.shared.webhooks.live(&ids::direct_channel(user)).is_none()
            {
                // There is no private way to an outsider, and a refusal tells nothing private.
                return self.replace(earlier, content).await;
            }
        }
        privately.replace(earlier, content).await
    }

    async fn take_back(&self, earlier: &Handle) -> Result<(), Fault> {
        let recalled = !earlier.carrier.is_empty() && self.recall(&earlier.carrier).await?;
        if let (false, Some(Editable::Draft { track, .. })) = (recalled, &earlier.editable) {
            self.finish_draft(track, "…").await?;
        }
        Ok(())
    }

    async fn recall(&self, carrier: &str) -> Result<bool, Fault> {
        let api = &self.shared.api;
        let mut request = json!({"robotCode": api.robot_code(), "processQueryKeys": [carrier]});
        let method = match &self.chat {
            Chat::Group(channel) => {
                request["openConversationId"] = channel.as_str().into();
                Method::RecallInGroup
            }
            Chat::Direct(_) => Method::RecallInDm,
        };
        match api.call(method, &request).await {
            Ok(answer) => Ok(answer["successResult"][0] == carrier),
            Err(fault) if fault.is_lasting() => Ok(false),
            Err(fault) => Err(fault),
        }
    }
}

fn addressable(user: &UserId) -> Result<&str, Fault> {
    let why = "outside the organisation, a robot can only reply, and only with text";
    ids::staff_id(user).ok_or(Fault::Impossible(Cause::Outsider, why))
}
