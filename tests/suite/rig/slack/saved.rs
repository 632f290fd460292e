//! Saves and restores the fake Slack's messages, so that an upgrade test can click the cards of a
//! stored fixture.

use serde_json::{Value, json};

use super::{FakeSlack, Message, directory::ChannelKind};

impl FakeSlack {
    /// Files are left out, since their links name this fake's port.
    pub fn save(&self) -> Value {
        let entry = |message: &Message| {
            let mut raw = message.raw().clone();
            raw.as_object_mut().unwrap().remove("files");
            json!([message.channel(), raw])
        };
        self.0.state.lock().messages.iter().map(entry).collect()
    }

    /// Fills a new workspace. The messages count as read.
    pub fn restore(&self, saved: &Value) {
        let saved: Vec<(String, Value)> = serde_json::from_value(saved.clone()).unwrap();
        self.change(|state| {
            for (channel, raw) in saved {
                match channel.strip_prefix('D') {
                    Some(name) => _ = state.directory.open_dm(&format!("U{name}")),
                    None => state.directory.add_channel(&channel, ChannelKind::Ordinary),
                }
                let message = Message::new(&channel, raw);
                let place = (channel, message.root().map(String::from));
                state.cursors.insert(place, message.ts().into());
                state.messages.push(message);
            }
        });
    }
}
