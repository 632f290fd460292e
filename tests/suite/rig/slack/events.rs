//! Builds the fake Slack's events, clicks and slash commands, and queues them for the app's
//! sockets.

use serde_json::{Value, json};

use super::directory::{ChannelKind, handle};
use super::socket::{DeliveryId, Kind};
use super::state::State;
use super::{APP_ID, BOT_USER, Message, TEAM};

const VERIFICATION_TOKEN: &str = "verification-token";

impl State {
    /// Sends `message`, and its twin `app_mention` where somebody names the bot outside a DM.
    pub fn announce(&mut self, message: &Message) -> Vec<DeliveryId> {
        let channel = message.channel();
        let mut event = message.on_the_wire();
        event["event_ts"] = message.ts().into();
        let mut sent = vec![self.emit(channel, event.clone())];
        if message.text().contains(&format!("<@{BOT_USER}>"))
            && !message.is_from_bot()
            && !self.directory.is_dm(channel)
        {
            event["type"] = "app_mention".into();
            sent.push(self.emit(channel, event));
        }
        sent
    }

    pub fn edit(&mut self, before: &Message, mut raw: Value) -> (Message, DeliveryId) {
        let ts = self.next_ts();
        raw["edited"] = json!({"user": before.author(), "ts": ts});
        self.alter(before, raw)
    }

    /// Changes a message without marking it as edited, as a link's preview does.
    pub fn alter(&mut self, before: &Message, raw: Value) -> (Message, DeliveryId) {
        let ts = self.next_ts();
        let after = Message::new(before.channel(), raw);
        self.replace(&after);
        let event = json!({
            "type": "message", "subtype": "message_changed", "hidden": true, "ts": ts, "event_ts": ts,
            "message": after.on_the_wire(), "previous_message": before.on_the_wire(),
        });
        (after, self.emit(before.channel(), event))
    }

    pub fn delete(&mut self, message: &Message) {
        self.messages.retain(|stored| stored.ts() != message.ts());
        self.streams.remove(message.ts());
        self.note_message(" (deleted)", message);
        let ts = self.next_ts();
        let event = json!({
            "type": "message", "subtype": "message_deleted", "hidden": true, "ts": ts, "event_ts": ts,
            "deleted_ts": message.ts(), "previous_message": message.on_the_wire(),
        });
        self.emit(message.channel(), event);
    }

    pub fn click(&mut self, user: &str, message: &Message, mut action: Value) -> DeliveryId {
        let ts = self.next_ts();
        action["action_ts"] = ts.as_str().into();
        let channel = message.channel();
        // Only stored messages have a type.
        let is_ephemeral = message.raw().get("type").is_none();
        let name = if self.directory.is_dm(channel) { "directmessage" } else { &handle(channel) };
        let mut payload = json!({
            "type": "block_actions", "token": VERIFICATION_TOKEN, "api_app_id": APP_ID,
            "team": {"id": TEAM, "domain": handle(TEAM)},
            "enterprise": null, "is_enterprise_install": false,
            "user": {
                "id": user, "username": handle(user), "name": handle(user),
                "team_id": self.directory.team_of(user),
            },
            "channel": {"id": channel, "name": name},
            "container": {
                "type": "message", "message_ts": message.ts(), "channel_id": channel,
                "is_ephemeral": is_ephemeral,
            },
            "trigger_id": self.trigger(user), "state": {"values": {}}, "actions": [action],
            "response_url": self.sockets.dead_end_url(),
        });
        if let Some(root) = message.root() {
            payload["container"]["thread_ts"] = root.into();
        }
        if !is_ephemeral {
            payload["message"] = message.on_the_wire();
        }
        self.sockets.enqueue(Kind::Click, payload)
    }

    pub fn react(
        &mut self,
        user: &str,
        message: &Message,
        name: &str,
        is_added: bool,
    ) -> DeliveryId {
        let event = json!({
            "type": if is_added { "reaction_added" } else { "reaction_removed" },
            "user": user, "reaction": name, "item_user": message.author(), "event_ts": self.next_ts(),
            "item": {"type": "message", "channel": message.channel(), "ts": message.ts()},
        });
        self.emit(message.channel(), event)
    }

    /// It names no thread, and does not say whether its channel is shared.
    pub fn slash_command(&mut self, user: &str, channel: &str, text: &str) -> DeliveryId {
        self.note(format!("[{channel}] {user}: /teamhand {text}"));
        let payload = json!({
            "token": VERIFICATION_TOKEN, "team_id": TEAM, "team_domain": handle(TEAM),
            "channel_id": channel, "channel_name": handle(channel),
            "user_id": user, "user_name": handle(user), "command": "/teamhand", "text": text,
            "api_app_id": APP_ID, "response_url": self.sockets.dead_end_url(),
            "trigger_id": self.trigger(user),
        });
        self.sockets.enqueue(Kind::Command, payload)
    }

    pub fn trigger(&mut self, user: &str) -> String {
        let id = format!("{}.trigger", self.next_ts());
        self.triggers.insert(id.clone(), Some(user.into()));
        id
    }

    fn emit(&mut self, channel: &str, mut event: Value) -> DeliveryId {
        if event["item"].is_null() {
            event["channel"] = channel.into();
        }
        if event["type"] == "message" {
            event["channel_type"] =
                if self.directory.is_dm(channel) { "im" } else { "channel" }.into();
        }
        let payload = json!({
            "type": "event_callback", "token": VERIFICATION_TOKEN, "team_id": TEAM, "api_app_id": APP_ID,
            "event_id": format!("Ev{}", self.next_ts().replace('.', "")),
            "event_time": jiff::Timestamp::now().as_second(),
            "event_context": format!("1-{TEAM}-{channel}"),
            "authorizations": [{
                "enterprise_id": null, "team_id": TEAM, "user_id": BOT_USER,
                "is_bot": true, "is_enterprise_install": false,
            }],
            "is_ext_shared_channel": self.directory.channel(channel) == Some(&ChannelKind::Shared),
            "event": event,
        });
        self.sockets.enqueue(Kind::Event, payload)
    }
}
