//! Reads Slack's history to find what an unconfirmed attempt at sending has posted. Slack has no
//! idempotency key, so each post carries a label in its metadata.

use slack_morphism::prelude::{SlackMessageMetadata, SlackTs};
use teamhand_kit::Result;

use super::Target;
use crate::{api::Api, identity::Identity, inbound::Message};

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

/// Fills in the parts of a delivery that are in Slack already.
pub async fn find(
    api: &Api,
    me: &Identity,
    target: &Target,
    key: &str,
    parts: &mut [Option<SlackTs>],
) -> Result<()> {
    let mut listing = target.listing(api);
    while parts.contains(&None)
        && let Some(page) = listing.next(Message::parse).await?
    {
        for message in page {
            if let Some(part) = part_of(&message, key, me).and_then(|part| parts.get_mut(part)) {
                part.get_or_insert(message.ts.as_str().into());
            }
        }
    }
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
