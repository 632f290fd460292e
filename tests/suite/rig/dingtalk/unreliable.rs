//! The fake DingTalk's implementation of `UnreliableChat`. A message is accepted once its push is
//! acknowledged. One that is not may never come again, as the protocol's page says.

use std::{collections::BTreeMap, time::Duration};

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{
    FakeDingTalk,
    stream::{CALLBACKS, MESSAGES},
};
use crate::rig::{
    chat::{Chat, Post, Spot},
    unreliable::{
        Destination, RandomFault, RandomFaults, SentMessage, UnreliableChat, sequence_number,
    },
};

const PUSH_ACK_TIMEOUT: Duration = Duration::from_secs(60);

impl FakeDingTalk {
    async fn acknowledges(&self, topic: &str, data: &Value) -> bool {
        timeout(PUSH_ACK_TIMEOUT, self.push_once(topic, data)).await.unwrap_or(false)
    }
}

#[async_trait]
impl UnreliableChat for FakeDingTalk {
    fn enable_random_faults(&self, seed: u64) {
        self.change(|state| state.faults.random_faults = RandomFaults::seeded(seed));
    }

    fn random_faults(&self) -> BTreeMap<RandomFault, usize> {
        self.state.lock().faults.random_faults.counts.clone()
    }

    async fn write_once(
        &self,
        who: &str,
        to: Destination<'_>,
        text: &str,
        redeliver: bool,
    ) -> SentMessage {
        let spot = match to {
            Destination::Dm => self.dm_of(who),
            Destination::Room(room, _) => self.group(room),
        };
        let fields = json!({"msgtype": "text", "text": {"content": text}});
        let data = self.change(|state| state.message(who, &spot.channel, fields));
        let mut is_accepted = self.acknowledges(MESSAGES, &data).await;
        if redeliver {
            is_accepted |= self.acknowledges(MESSAGES, &data).await;
        }
        SentMessage { id: super::string(&data["msgId"]).into(), spot, is_accepted }
    }

    async fn click_once(&self, who: &str, post: &Post, label: &str) -> bool {
        let button = post.control(|button| button.label == label);
        let data = self.change(|state| state.callback(who, post, &button.value));
        self.acknowledges(CALLBACKS, &data).await
    }

    fn posts_after(&self, seen: u64) -> Vec<(Spot, Post)> {
        let messages = &self.state.lock().messages;
        let later = &messages
            [messages.partition_point(|message| sequence_number(&message.post.id) <= seen)..];
        let spot = |channel: &String| Spot { channel: channel.clone(), thread: None };
        later.iter().map(|message| (spot(&message.conversation), message.post.clone())).collect()
    }

    fn drop_a_socket(&self) {
        self.change(|state| state.streams.sockets.pop());
    }
}
