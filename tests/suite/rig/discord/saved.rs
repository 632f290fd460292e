//! Saves and restores the fake Discord's people, channels and messages, so that an upgrade test can
//! click the cards of a stored fixture.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    FakeDiscord,
    state::{Channel, User},
};

#[derive(Serialize, Deserialize)]
struct Saved {
    users: BTreeMap<u64, String>,
    channels: BTreeMap<u64, SavedChannel>,
    messages: BTreeMap<u64, Value>,
}

#[derive(Serialize, Deserialize)]
struct SavedChannel {
    kind: u8,
    name: String,
    guild: Option<u64>,
    parent: Option<u64>,
    members: Vec<u64>,
}

impl FakeDiscord {
    pub fn save(&self) -> Value {
        let state = self.0.state.lock();
        let people = state.users.iter().filter(|(_, user)| !user.is_bot);
        let channels = state.channels.iter().map(|(id, channel)| {
            let Channel { kind, guild, parent, .. } = *channel;
            let (name, members) = (channel.name.clone(), channel.members.clone());
            (*id, SavedChannel { kind, name, guild, parent, members })
        });
        json!(Saved {
            users: people.map(|(id, user)| (*id, user.name.clone())).collect(),
            channels: channels.collect(),
            messages: state.messages.clone(),
        })
    }

    /// Fills a new server. The messages count as read.
    pub fn restore(&self, saved: &Value) {
        let Saved { users, channels, messages } = Saved::deserialize(saved).unwrap();
        self.change(|state| {
            for (id, name) in users {
                state.users.insert(id, User { name, ..User::default() });
            }
            for (id, SavedChannel { kind, name, guild, parent, members }) in channels {
                let channel = Channel { kind, name, guild, parent, members, ..Channel::default() };
                state.channels.insert(id, channel);
            }
            state.messages = messages;
        });
    }
}
