//! Reads Slack's history to find what an unconfirmed attempt at sending has posted. Slack has no
//! idempotency key, so each post carries a label in its metadata.

use slack_morphism::prelude::{SlackMessageMetadata, SlackTs};
use teamhand_kit::{ApiError, Result};
use tracing::warn;

use super::{Attempt, Target};
use crate::{identity::Identity, inbound::Message};

const EVENT_TYPE: &str = "teamhand_delivery";

pub fn label(key: &str, part: usize) -> SlackMessageMetadata {
    let payload = [("key".to_owned(), key.to_owned()), ("part".to_owned(), part.to_string())];
    SlackMessageMetadata { event_type: EVENT_TYPE.to_owned(), event_payload: Some(payload.into()) }
}

pub fn is_labelled(message: &Message) -> bool {
    message.metadata["event_type"] == EVENT_TYPE
}

fn part_of(message: &Message, key: &str, me: &Identity) -> Option<usize> {
    let payload = &message.metadata["event_payload"];
    // Anybody can read a label and copy it to a message of their own.
    let is_ours = message.is_own(me) && is_labelled(message) && payload["key"] == key;
    payload["part"].as_str().filter(|_| is_ours)?.parse().ok()
}

impl Attempt<'_> {
    /// Fills in the parts that are in Slack already. It fails only if a retry may tell more.
    pub async fn read_back(&self, target: &Target, parts: &mut [Option<SlackTs>]) -> Result<()> {
        let (me, mut listing) = (self.api.identity().await?, target.listing(self.api));
        while parts.contains(&None) {
            let page = match listing.next(Message::parse).await {
                Ok(Some(page)) => page,
                Ok(None) => break,
                Err(error) => return unless_transient(error, "message"),
            };
            for message in page {
                let index = part_of(&message, &self.delivery.key, me);
                if let Some(part) = index.and_then(|index| parts.get_mut(index)) {
                    part.get_or_insert(message.ts.as_str().into());
                }
            }
        }
        self.delivery.checkpoint.confirm();
        Ok(())
    }
}

/// Handles a failed search for a `"message"` or a `"file"`. Only a transient error is returned.
pub fn unless_transient(error: ApiError, what: &str) -> Result<()> {
    if error.is_transient() {
        return Err(error);
    }
    warn!(cause = %error, "Cannot tell whether a {what} reached Slack, so it may be sent again");
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::inbound::tests::me;

    #[test]
    fn a_label_counts_only_on_the_bots_own_message() {
        let part = |user: &str, key: &str| {
            let message = json!({"ts": "1.1", "user": user, "metadata": label(key, 2)});
            part_of(&serde_json::from_value(message).unwrap(), "k", &me())
        };
        assert_eq!(
            [part("U0BOT", "k"), part("U0BOT", "j"), part("U1", "k")],
            [Some(2), None, None]
        );
    }
}
