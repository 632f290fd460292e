//! Accepts live messages, and missed ones from a platform's history: masks their secrets and stores
//! them. One that is too old or cannot be stored is marked as ignored, and its author is notified.

use std::borrow::Cow;

use jiff::{SignedDuration, Timestamp};
use teamhand_protocol::{Incoming, NotStored, Quote, SendError};
use tracing::warn;

use super::{
    ChatGateway,
    messages::{Arrival, message_key},
    refusals::{RefusalReason, refuse},
};
use crate::{
    engine::feature::RoomEvent,
    store::{ignored, is_outage},
};

/// A missed message that is older than this is not acted on, and its author is notified.
const MAX_MISSED_AGE: SignedDuration = SignedDuration::from_hours(24);

impl ChatGateway {
    /// Accepts a message that has just been written.
    pub async fn take_message(&self, message: Incoming) -> Result<(), NotStored> {
        let message = self.scrubbed(message);
        let at = self.adapter.rooms().and_then(|rooms| rooms.written_at(&message.id));
        let at = at.and_then(|at| Timestamp::from_millisecond(at).ok());
        self.notify_features(RoomEvent::Posted(&message, at.unwrap_or_else(Timestamp::now)))
            .await?;
        self.accept_message(message, Arrival::Live).await
    }

    /// Tells the features of a message from a platform's history, and returns it without its secrets.
    pub(super) async fn observe_missed(
        &self,
        message: Incoming,
        written_at: i64,
    ) -> Result<Incoming, NotStored> {
        let (message, at) = (self.scrubbed(message), Timestamp::from_millisecond(written_at));
        self.notify_features(RoomEvent::Posted(&message, at.unwrap_or_default()))
            .await
            .map(|()| message)
    }

    /// Stores the message, or ignores it and notifies its author. Only an outage makes it wait.
    pub(super) async fn accept_message(
        &self,
        message: Incoming,
        arrival: Arrival<'_>,
    ) -> Result<(), NotStored> {
        let key = message_key(&message);
        let mut stored = self.receive(&message, &key, arrival).await.map_err(not_stored);
        // Retries once: transactions share a commit, so another one may have caused the error.
        if let Err(NotStored::Rejected(_)) = stored {
            stored = Box::pin(self.receive(&message, &key, arrival)).await.map_err(not_stored);
        }
        let Err(NotStored::Rejected(cause)) = stored else { return stored };
        warn!(%cause, "A message could not be stored");
        // Drops the text and files, which may be what the store refuses.
        let message = Incoming { markdown: String::new(), files: Vec::new(), ..message };
        let reason = Some(RefusalReason::Unreadable);
        if Box::pin(self.mark_ignored(&message, reason, arrival)).await.is_ok() {
            return Ok(());
        }
        // If the store accepts no write at all, it is an outage, whatever its error says.
        match Box::pin(self.mark_ignored(&message, None, arrival)).await {
            Ok(()) => Err(NotStored::Rejected(cause)),
            Err(_) => Err(NotStored::Outage(cause)),
        }
    }

    /// Accepts a message found in a platform's history, unless it is a duplicate or too old.
    pub(super) async fn accept_missed(
        &self,
        message: Incoming,
        written_at: i64,
    ) -> Result<(), NotStored> {
        let key = message_key(&message);
        if ignored::is_known_event(&self.store, &key).await.map_err(not_stored)? {
            return Ok(());
        }
        let written_at = Timestamp::from_millisecond(written_at).unwrap_or_default();
        let arrival = Arrival::Missed(written_at);
        match is_too_old(written_at) {
            true => self.report_unread(message, RefusalReason::TooOld, arrival).await,
            false => self.accept_message(message, arrival).await,
        }
    }

    /// Marks a message as ignored and notifies its author, if it would have been read.
    pub(super) async fn report_unread(
        &self,
        message: Incoming,
        reason: RefusalReason,
        arrival: Arrival<'_>,
    ) -> Result<(), NotStored> {
        if self.is_for_bot(&message).await.map_err(not_stored)?
            && self.admit(&message, arrival).await.map_err(not_stored)?.is_some()
        {
            let message = self.scrubbed(message);
            self.mark_ignored(&message, Some(reason), arrival).await.map_err(not_stored)?;
        }
        Ok(())
    }

    /// Marks a message as ignored, with a notice if there is a `reason`. No later delivery of it is
    /// read, since its author may have sent it again by then.
    async fn mark_ignored(
        &self,
        message: &Incoming,
        reason: Option<RefusalReason>,
        arrival: Arrival<'_>,
    ) -> anyhow::Result<()> {
        let mut tx = self.store.begin().await?;
        let is_new = ignored::ignore_event(&mut tx, &message_key(message)).await?;
        if let Some(reason) = reason.filter(|_| is_new) {
            refuse(&mut tx, message, reason, arrival).await?;
        }
        tx.commit().await
    }

    /// Tells every feature of the event. Only an outage makes it wait, since a message for the bot
    /// must not be lost over a fault in something else.
    pub(super) async fn notify_features(&self, event: RoomEvent<'_>) -> Result<(), NotStored> {
        for feature in self.features.iter() {
            match feature.observe(&self.store, &*self.adapter, event).await.map_err(not_stored) {
                Err(NotStored::Rejected(cause)) => {
                    warn!(%cause, "A feature could not store an event")
                }
                outcome => outcome?,
            }
        }
        Ok(())
    }

    /// Removes secrets from all that a person can type, before anything is stored.
    pub(super) fn scrubbed(&self, mut message: Incoming) -> Incoming {
        self.scrub(&mut message.markdown);
        message.files.iter_mut().for_each(|file| self.scrub(&mut file.name));
        if let Some(Quote::Message(quoted)) = &mut message.quote {
            self.scrub(&mut quoted.markdown);
            quoted.files.iter_mut().for_each(|file| self.scrub(&mut file.name));
        }
        message
    }

    pub(super) fn scrub(&self, text: &mut String) {
        if let Cow::Owned(scrubbed) = self.secrets.scrub(text) {
            *text = scrubbed;
        }
    }
}

/// Whether a missed message that was written at that time is too old to act on.
pub(super) fn is_too_old(written_at: Timestamp) -> bool {
    Timestamp::now().duration_since(written_at) > MAX_MISSED_AGE
}

/// Classifies an error for the adapter: an outage is worth a retry, and a rejection is not.
pub(super) fn not_stored(error: anyhow::Error) -> NotStored {
    let cause = format!("{error:#}");
    match error.downcast_ref::<SendError>() {
        Some(SendError::Permanent(_)) => NotStored::Rejected(cause),
        Some(_) => NotStored::Outage(cause),
        None if is_outage(&error) => NotStored::Outage(cause),
        None => NotStored::Rejected(cause),
    }
}
