//! Slack has no idempotency key. Each post carries a label instead, which a later attempt looks for.

use serde::Deserialize;
use serde_json::Value;
use slack_morphism::prelude::{SlackMessageMetadata, SlackResponseMetadata, SlackTs};

use super::Target;
use crate::{
    api::{Api, Fault, Method, Patience},
    identity::Identity,
};

const EVENT_TYPE: &str = "teamhand_delivery";
const PAGE_SIZE: &str = "200";
/// A thread is listed oldest first, so it has to be read to its end.
const MOST_THREAD_PAGES: usize = 25;
/// A channel is listed newest first, and the earlier attempt was recent.
const MOST_CHANNEL_PAGES: usize = 3;

pub fn label(key: &str, part: usize) -> SlackMessageMetadata {
    let payload = [("key".to_owned(), key.to_owned()), ("part".to_owned(), part.to_string())];
    SlackMessageMetadata { event_type: EVENT_TYPE.to_owned(), event_payload: Some(payload.into()) }
}

#[derive(Deserialize)]
struct Listing {
    messages: Vec<Listed>,
    response_metadata: Option<SlackResponseMetadata>,
}

#[derive(Deserialize)]
struct Listed {
    ts: SlackTs,
    user: Option<String>,
    bot_id: Option<String>,
    /// Other apps put anything here.
    #[serde(default)]
    metadata: Value,
}

impl Listed {
    fn part_of(&self, key: &str, me: &Identity) -> Option<usize> {
        let payload = &self.metadata["event_payload"];
        // Anybody can read a label and copy it to a message of their own.
        let is_ours = me.wrote(self.user.as_deref(), self.bot_id.as_deref())
            && self.metadata["event_type"] == EVENT_TYPE
            && payload["key"] == key;
        payload["part"].as_str().filter(|_| is_ours)?.parse().ok()
    }
}

/// Fills in the parts of a delivery that are in Slack already.
pub async fn find(
    api: &Api,
    me: &Identity,
    target: &Target,
    key: &str,
    parts: &mut [Option<SlackTs>],
) -> Result<(), Fault> {
    let (method, most_pages) = match target.thread {
        Some(_) => (Method::Replies, MOST_THREAD_PAGES),
        None => (Method::History, MOST_CHANNEL_PAGES),
    };
    let mut cursor = None;
    for _ in 0..most_pages {
        let query = [
            ("channel", Some(target.channel.as_str())),
            ("ts", target.thread.as_ref().map(|root| root.0.as_str())),
            ("cursor", cursor.as_deref()),
            ("limit", Some(PAGE_SIZE)),
            ("include_all_metadata", Some("true")),
        ];
        let listing: Listing = api.get(method, &query, Patience::USUAL).await?;
        for message in listing.messages {
            if let Some(part) = message.part_of(key, me).and_then(|part| parts.get_mut(part)) {
                part.get_or_insert(message.ts);
            }
        }
        let next = listing.response_metadata.and_then(|metadata| metadata.next_cursor);
        cursor = next.map(|cursor| cursor.0).filter(|cursor| !cursor.is_empty());
        if cursor.is_none() || parts.iter().all(Option::is_some) {
            break;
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
            serde_json::from_value::<Listed>(message).unwrap().part_of("k", &me())
        };
        assert_eq!(
            [part("U0BOT", "k"), part("U0BOT", "j"), part("U1", "k")],
            [Some(2), None, None]
        );
    }
}
