//! Sends a delivery (one outgoing item from the core) to DingTalk as a message, a card, a draft (a
//! partial answer) or a file. The message that it replaces is edited or recalled.

mod card;
mod card_api;
mod card_text;
mod draft;
mod file;
mod message;

use serde::{Deserialize, Serialize};
use serde_json::json;
use teamhand_kit::ApiError;
use teamhand_protocol::{
    Cause, Checkpoint, Content, Delivery, Destination, MessageHandle, PersonId, Place, SendError,
    UserId,
};
use tracing::warn;

pub use self::{file::MAX_FILE_BYTES, message::LAYOUT};
use crate::{
    Shared,
    api::{Method, impossible},
    handle::{Editable, Handle},
    ids::{self, Chat, TrackId},
};

/// What earlier attempts at a delivery have done. It is stored in the delivery's checkpoint.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct SavedProgress {
    /// How many parts were posted.
    parts: usize,
    #[serde(rename = "carrier")]
    query_key: String,
    /// The card exists but reached nobody, which a second try at creating it would not tell.
    card_undelivered: bool,
    /// The draft could not be made into the text, which goes as a message instead.
    skips_draft: bool,
    uploaded: Option<file::FileMessage>,
}

/// One attempt at one delivery.
struct Attempt<'a> {
    shared: &'a Shared,
    key: &'a String,
    owner: &'a PersonId,
    in_doubt: bool,
    checkpoint: &'a Checkpoint,
    chat: Chat,
    /// The `outTrackId` of the card, if this delivery makes one.
    track: TrackId,
}

pub async fn send(shared: &Shared, delivery: &Delivery) -> Result<MessageHandle, SendError> {
    let content = &delivery.content;
    let earlier = delivery.replaces.as_ref().map(Handle::parse).unwrap_or_default();
    let sent = match &delivery.to {
        Destination::Place(place) => {
            Attempt::at(shared, delivery, place).replace(earlier, content).await
        }
        Destination::Ephemeral(place, person) => {
            Attempt::at(shared, delivery, place).ephemeral(&person.user, earlier, content).await
        }
        Destination::Person(person) => {
            Attempt::to(shared, delivery, &person.user).replace(earlier, content).await
        }
    };
    Ok(sent?.posted())
}

/// Whether it is a DM to a non-staff user, which needs a reply webhook that this process lacks.
pub fn lacks_webhook(shared: &Shared, delivery: &Delivery) -> bool {
    let chat = match (&delivery.to, &delivery.content) {
        (_, Content::Draft(_)) => return false,
        (Destination::Place(place), _)
        | (Destination::Ephemeral(place, _), Content::Failure(_)) => Chat::of(place),
        (Destination::Ephemeral(_, person) | Destination::Person(person), _) => {
            Chat::Direct(person.user.clone())
        }
    };
    matches!(&chat, Chat::Direct(user) if ids::staff_id(user).is_none())
        && shared.webhooks.live(&chat.channel()).is_none()
}

impl<'a> Attempt<'a> {
    fn at(shared: &'a Shared, delivery: &'a Delivery, place: &Place) -> Self {
        let chat = Chat::of(place);
        let track = match chat {
            Chat::Group(_) => TrackId::in_group(&delivery.key, place.workspace.as_str()),
            Chat::Direct(_) => TrackId::in_dm(&delivery.key),
        };
        Self::new(shared, delivery, chat, track)
    }

    fn to(shared: &'a Shared, delivery: &'a Delivery, user: &UserId) -> Self {
        Self::new(shared, delivery, Chat::Direct(user.clone()), TrackId::in_dm(&delivery.key))
    }

    fn new(shared: &'a Shared, delivery: &'a Delivery, chat: Chat, track: TrackId) -> Self {
        let Delivery { key, owner, in_doubt, checkpoint, .. } = delivery;
        Self { shared, key, owner, in_doubt: *in_doubt, checkpoint, chat, track }
    }

    fn progress(&self) -> SavedProgress {
        self.checkpoint.load()
    }

    /// Makes the draft into the text. False if that is not possible, or fails at the second try.
    async fn reuse_draft(&self, track: &TrackId, text: &str) -> Result<bool, ApiError> {
        if self.progress().skips_draft {
            return Ok(false);
        }
        match self.finish_draft(track, text).await {
            Ok(false) => {}
            Err(ApiError::Transient(_)) if self.in_doubt => {}
            finished => return finished,
        }
        self.checkpoint.update(|progress: &mut SavedProgress| progress.skips_draft = true);
        Ok(false)
    }

    /// Edits the earlier message where DingTalk can. Otherwise sends a new one and recalls the old.
    async fn replace(&self, earlier: Handle, content: &Content) -> Result<Handle, ApiError> {
        let sent = match (content, &earlier.editable) {
            (Content::Draft(text), _) => return Ok(self.draft(earlier, text).await),
            (Content::Card(card), Some(Editable::Card { track, posted_lines })) => {
                return self
                    .card(card, track.clone(), posted_lines.clone(), earlier.query_key)
                    .await;
            }
            (Content::Card(card), _) => self.card(card, None, Vec::new(), String::new()).await?,
            (Content::Answer(text) | Content::Notice(text) | Content::Failure(text), editable) => {
                if let Some(Editable::Draft { track, .. }) = editable
                    && self.reuse_draft(track, text).await?
                {
                    return Ok(Handle::uneditable(earlier.query_key));
                }
                Handle::uneditable(self.post_parts(&message::parts(text)).await?)
            }
            (Content::File(file), _) => Handle::uneditable(self.file(file).await?),
            (Content::Nothing, _) => Handle::default(),
        };
        self.checkpoint.mark_shown();
        // Another attempt would post a file again, and lose the handle on a card.
        let may_retry = !matches!(content, Content::File(_) | Content::Card(_));
        match self.remove_earlier(&earlier).await {
            Err(error) if may_retry && error.is_transient() => return Err(error),
            Err(error) => warn!("An outdated DingTalk message stays in its chat: {error}"),
            Ok(()) => {}
        }
        Ok(sent)
    }

    /// Sends to one person: in a group as a card that only they see, or else by DM.
    async fn ephemeral(
        &self,
        user: &UserId,
        earlier: Handle,
        content: &Content,
    ) -> Result<Handle, ApiError> {
        let privately =
            Self { chat: Chat::Direct(user.clone()), track: TrackId::in_dm(self.key), ..*self };
        if let (Chat::Group(_), Content::Notice(text) | Content::Failure(text)) =
            (&self.chat, content)
        {
            if let Some(staff_id) = ids::staff_id(user) {
                if let Some(query_key) = self.post_ephemeral(staff_id, text).await? {
                    return Ok(Handle::uneditable(query_key));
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

    async fn remove_earlier(&self, earlier: &Handle) -> Result<(), ApiError> {
        let recalled = !earlier.query_key.is_empty() && self.recall(&earlier.query_key).await?;
        if let (false, Some(Editable::Draft { track, .. })) = (recalled, &earlier.editable) {
            self.finish_draft(track, "…").await?;
        }
        Ok(())
    }

    /// Recalls a message. Returns false if DingTalk will not.
    async fn recall(&self, query_key: &str) -> Result<bool, ApiError> {
        let api = &self.shared.api;
        let mut request = json!({"robotCode": api.robot_code(), "processQueryKeys": [query_key]});
        let method = match &self.chat {
            Chat::Group(channel) => {
                request["openConversationId"] = channel.as_str().into();
                Method::RecallInGroup
            }
            Chat::Direct(_) => Method::RecallInDm,
        };
        match api.call(method, &request).await {
            Ok(response) => Ok(response["successResult"][0] == query_key),
            Err(error) if !error.is_transient() => Ok(false),
            Err(error) => Err(error),
        }
    }
}

fn require_staff_id(user: &UserId) -> Result<&str, ApiError> {
    let why = "outside the organisation, a robot can only reply, and only with text";
    ids::staff_id(user).ok_or_else(|| impossible(Cause::Outsider, why))
}
