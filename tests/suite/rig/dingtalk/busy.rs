//! The fake DingTalk on a bad day. A message is accepted once its push is acknowledged. One that is
//! not may never come again, as the protocol's page says.

use std::{collections::BTreeMap, time::Duration};

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{
    FakeDingTalk,
    stream::{CALLBACKS, MESSAGES},
};
use crate::rig::{
    busy::{Address, Busy, Mishap, Mishaps, Written, rank},
    chat::{Chat, Post, Spot},
};

const FOR_A_PUSH: Duration = Duration::from_secs(60);

impl FakeDingTalk {
    async fn acknowledges(&self, topic: &str, data: &Value) -> bool {
        timeout(FOR_A_PUSH, self.push_once(topic, data)).await.unwrap_or(false)
    }
}

#[async_trait]
impl Busy for FakeDingTalk {
    fn become_unreliable(&self, seed: u64) {
        self.change(|state| state.faults.mishaps = Mishaps::seeded(seed));
    }

    fn mishaps(&self) -> BTreeMap<Mishap, usize> {
        self.state.lock().faults.mishaps.so_far.clone()
    }

    async fn write_once(&self, who: &str, to: Address<'_>, text: &str, redeliver: bool) -> Written {
        let spot = match to {
            Address::Dm => self.dm_of(who),
            Address::Room(room, _) => self.group(room),
        };
        let fields = json!({"msgtype": "text", "text": {"content": text}});
        let data = self.change(|state| state.message(who, &spot.channel, fields));
        let mut is_accepted = self.acknowledges(MESSAGES, &data).await;
        if redeliver {
            is_accepted |= self.acknowledges(MESSAGES, &data).await;
        }
        Written { id: super::string(&data["msgId"]).into(), spot, is_accepted }
    }

    async fn click_once(&self, who: &str, post: &Post, label: &str) -> bool {
        let button = post.control(|button| button.label == label);
        let data = self.change(|state| state.callback(who, post, &button.value));
        self.acknowledges(CALLBACKS, &data).await
    }

    fn posts_after(&self, seen: u64) -> Vec<(Spot, Post)> {
        let messages = &self.state.lock().messages;
        let later = &messages[messages.partition_point(|message| rank(&message.post.id) <= seen)..];
        let spot = |channel: &String| Spot { channel: channel.clone(), thread: None };
        later.iter().map(|message| (spot(&message.conversation), message.post.clone())).collect()
    }

    fn drop_a_socket(&self) {
        self.change(|state| state.streams.sockets.pop());
    }
}
