//! The ways in which a message reaches the gateway, and what becomes of one that cannot be stored.

use std::borrow::Cow;

use jiff::{SignedDuration, Timestamp};
use teamhand_protocol::{Addressing, Incoming, NotStored, Quote, SendError};
use tracing::warn;

use super::{
    ChatGateway,
    messages::{Arrival, event_key},
    refusals::{RefusalReason, refuse},
};
use crate::store::{ignored, is_outage, threads};

/// A missed message that is older than this is not acted on, and its author is told.
pub(super) const MAX_MISSED_AGE: SignedDuration = SignedDuration::from_hours(24);

impl ChatGateway {
    /// Stores the message, or else sets it aside with a notice. Only an outage makes it wait.
    pub(super) async fn take_in(
        &self,
        message: Incoming,
        arrival: Arrival<'_>,
    ) -> Result<(), NotStored> {
        let message = self.scrubbed(message);
        let key = event_key(&message.place.room(), &message.id);
        let mut stored = self.receive(&message, &key, arrival).await.map_err(not_stored);
        // Transactions share a commit, so the fault may have been another one's.
        if let Err(NotStored::Rejected(_)) = stored {
            stored = Box::pin(self.receive(&message, &key, arrival)).await.map_err(not_stored);
        }
        let Err(NotStored::Rejected(cause)) = stored else { return stored };
        warn!(%cause, "A message could not be stored");
        // Its words may be what the store refuses.
        let message = Incoming { markdown: String::new(), files: Vec::new(), ..message };
        if Box::pin(self.set_aside(&message, Some(RefusalReason::Unreadable), arrival))
            .await
            .is_ok()
        {
            return Ok(());
        }
        // A store that takes nothing at all is not this message's fault, whatever its error says.
        match Box::pin(self.set_aside(&message, None, arrival)).await {
            Ok(()) => Err(NotStored::Rejected(cause)),
            Err(_) => Err(NotStored::Outage(cause)),
        }
    }

    pub(super) async fn take_missed(
        &self,
        message: Incoming,
        written_at: i64,
    ) -> Result<(), NotStored> {
        let key = event_key(&message.place.room(), &message.id);
        if ignored::knows_event(&self.store, &key).await.map_err(not_stored)? {
            return Ok(());
        }
        let written_at = Timestamp::from_millisecond(written_at).unwrap_or_default();
        if Timestamp::now().duration_since(written_at) <= MAX_MISSED_AGE {
            return self.take_in(message, Arrival::Missed(written_at)).await;
        }
        self.report_unread(message, RefusalReason::TooOld, Arrival::Missed(written_at))
            .await
            .map_err(not_stored)
    }

    /// Sets a message aside, if it would have been read.
    pub(super) async fn report_unread(
        &self,
        message: Incoming,
        reason: RefusalReason,
        arrival: Arrival<'_>,
    ) -> anyhow::Result<()> {
        let Incoming { author, place, addressing, in_thread, .. } = &message;
        let is_for_bot = match addressing {
            Addressing::Bot | Addressing::SlashCommand => true,
            Addressing::Nobody => {
                *in_thread && threads::may_follow_up(&self.store, author, place).await?
            }
            Addressing::Others => false,
        };
        if is_for_bot && self.admit(&message, arrival).await?.is_some() {
            self.set_aside(&self.scrubbed(message), Some(reason), arrival).await?;
        }
        Ok(())
    }

    /// No later delivery of it is read, since its author may have sent it again by then.
    async fn set_aside(
        &self,
        message: &Incoming,
        reason: Option<RefusalReason>,
        arrival: Arrival<'_>,
    ) -> anyhow::Result<()> {
        let mut tx = self.store.begin().await?;
        let is_new =
            ignored::ignore_event(&mut tx, &event_key(&message.place.room(), &message.id)).await?;
        if let Some(reason) = reason.filter(|_| is_new) {
            refuse(&mut tx, message, reason, arrival).await?;
        }
        tx.commit().await
    }

    /// Takes secrets out of all that a person can type, before anything is stored.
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

pub(super) fn not_stored(error: anyhow::Error) -> NotStored {
    let cause = format!("{error:#}");
    match error.downcast_ref::<SendError>() {
        Some(SendError::Permanent(_)) => NotStored::Rejected(cause),
        Some(_) => NotStored::Outage(cause),
        None if is_outage(&error) => NotStored::Outage(cause),
        None => NotStored::Rejected(cause),
    }
}
