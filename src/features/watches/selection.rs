//! Picks the messages of a batch that are worth a run. It asks the platform for their authors' access
//! and for replies, and the small model where a rule cannot tell.

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use teamhand_protocol::{Adapter, Membership, SendError};

use super::{intake::MAX_AGE, listening::is_unanswered, screening, storage::WatchedMessage};
use crate::{
    domain::{Watch, WatchEvent},
    engine::{budgets::DailyCap, jobs::JobContext},
    features::schedules::Schedule,
};

pub struct Selector<'s> {
    pub context: &'s JobContext<'s>,
    pub adapter: &'s dyn Adapter,
    /// None for a room that listens.
    pub schedule: Option<&'s Schedule>,
}

impl Selector<'_> {
    fn watch(&self) -> Option<&Watch> {
        self.schedule?.watch.as_ref()
    }

    /// Keeps the messages that are worth a run. The cheaper check of each kind comes first.
    pub async fn select(
        &self,
        mut messages: Vec<WatchedMessage>,
        caps: &[DailyCap],
    ) -> anyhow::Result<Vec<WatchedMessage>> {
        messages.retain(|it| self.is_current(it));
        if self.watch().is_some_and(|watch| watch.on == WatchEvent::BotMessage) {
            return Ok(messages);
        }
        let (context, messages) = (self.context, self.by_admitted(messages).await?);
        let Some((schedule, watch)) = self.schedule.zip(self.watch()) else {
            // After a failure the next author pays, since the last one's budget may be spent.
            let attempts = messages.first().map_or(0, |it| it.attempts as usize);
            let Some(payer) =
                messages.iter().map(|it| it.by.clone()).unique().cycle().nth(attempts)
            else {
                return Ok(messages);
            };
            return self
                .unanswered(
                    screening::screen(
                        context,
                        (&payer, caps),
                        screening::IS_FOR_DOCUMENTS,
                        messages,
                    )
                    .await?,
                )
                .await;
        };
        let payer = (&schedule.owner, caps);
        match watch.on {
            WatchEvent::Message if watch.contains.is_none() => {
                screening::screen(context, payer, &screening::is_for_task(&schedule.task), messages)
                    .await
            }
            WatchEvent::Unanswered { .. } => {
                screening::screen(
                    context,
                    payer,
                    screening::IS_QUESTION,
                    self.unanswered(messages).await?,
                )
                .await
            }
            _ => Ok(messages),
        }
    }

    /// False for a message that has waited too long, or that came before the watch was last switched on.
    fn is_current(&self, message: &WatchedMessage) -> bool {
        let wait = match self.watch() {
            Some(Watch { on: WatchEvent::Unanswered { minutes }, .. }) => {
                SignedDuration::from_mins(minutes.get().into())
            }
            _ => SignedDuration::ZERO,
        };
        Timestamp::now().duration_since(message.at) < MAX_AGE + wait
            && self.schedule.is_none_or(|it| it.watching_since <= Some(message.at))
    }

    /// Keeps those of people who may use the bot there.
    async fn by_admitted(
        &self,
        messages: Vec<WatchedMessage>,
    ) -> anyhow::Result<Vec<WatchedMessage>> {
        let mut kept = Vec::new();
        for message in messages {
            let profile = unless_gone(self.adapter.profile(&message.by).await)?
                .filter(|it| it.membership != Membership::Bot);
            kept.extend(
                profile
                    .is_some_and(|it| {
                        self.context.platforms.access.admit(&it, &message.address.place).is_ok()
                    })
                    .then_some(message),
            );
        }
        Ok(kept)
    }

    async fn unanswered(
        &self,
        messages: Vec<WatchedMessage>,
    ) -> anyhow::Result<Vec<WatchedMessage>> {
        let mut kept = Vec::new();
        for message in messages {
            kept.extend(
                is_unanswered(self.context.store, self.adapter, &message.address, &message.by)
                    .await?
                    .then_some(message),
            );
        }
        Ok(kept)
    }
}

/// Turns a platform's final refusal into None, since trying again would not help.
pub fn unless_gone<T>(result: Result<T, SendError>) -> Result<Option<T>, SendError> {
    match result {
        Err(SendError::Permanent(_)) => Ok(None),
        other => other.map(Some),
    }
}
