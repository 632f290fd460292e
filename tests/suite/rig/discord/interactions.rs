//! The fake Discord's interactions: sends clicks, forms and slash commands, and checks the bot's
//! answers to them.

use serde_json::{Value, json};

use super::{
    BOT,
    rules::{Refusal, check_modal, require},
    state::{State, merged},
};

pub const COMMAND: u8 = 2;
pub const COMPONENT: u8 = 3;
pub const SUBMISSION: u8 = 5;
const EPHEMERAL: u64 = 1 << 6;

pub struct Interaction {
    pub kind: u8,
    pub id: u64,
    pub user: u64,
    pub channel: u64,
    pub message: Option<u64>,
    pub answer: Option<Value>,
    /// The form that it opened was sent.
    pub is_submitted: bool,
    /// Its three seconds are over, so it takes no answer.
    pub has_expired: bool,
}

impl Interaction {
    fn token(&self) -> String {
        format!("interaction-token-{}", self.id)
    }
}

impl State {
    /// Announces an interaction, and gives its index.
    pub fn interact(
        &mut self,
        kind: u8,
        user: u64,
        (channel, message): (u64, Option<u64>),
        data: Value,
    ) -> usize {
        let id = self.next_id();
        let interaction = Interaction {
            kind,
            id,
            user,
            channel,
            message,
            answer: None,
            is_submitted: false,
            has_expired: false,
        };
        let mut event = json!({
            "id": id.to_string(), "application_id": BOT.to_string(), "type": kind, "version": 1,
            "token": interaction.token(), "data": data, "attachment_size_limit": 10_485_760,
            "channel_id": channel.to_string(), "channel": self.channel_json(channel),
            "app_permissions": self.bot_permissions.to_string(), "locale": "en-US", "entitlements": [],
        });
        if let Some(message) = message {
            event["message"] = self.message_json(message);
        }
        let who = match self.channels[&channel].guild {
            Some(guild) => {
                json!({
                    "context": 0, "guild_id": guild.to_string(), "member": self.member_json(user),
                    "guild_locale": "en-US", "authorizing_integration_owners": {"0": guild.to_string()},
                })
            }
            None => json!({
                "context": 1, "user": self.user_json(user), "authorizing_integration_owners": {"0": "0"},
            }),
        };
        self.transcript.push(format!("{} interacted: {data}", self.users[&user].name));
        self.gateway.dispatch("INTERACTION_CREATE", &merged(event, who));
        self.interactions.push(interaction);
        self.interactions.len() - 1
    }

    pub fn answer(&mut self, id: u64, token: &str, body: &Value) -> Result<Value, Refusal> {
        let index = self.interactions.iter().position(|it| it.id == id && it.token() == token);
        let index = index.ok_or(Refusal::violation(404, 10062, "Unknown interaction"))?;
        let Interaction { kind, answer, has_expired, .. } = &self.interactions[index];
        if *has_expired {
            return Err(Refusal::new(404, 10062, "Unknown interaction"));
        }
        if answer.is_some() {
            return Err(Refusal::new(400, 40060, "Interaction has already been acknowledged."));
        }
        match (body["type"].as_u64(), *kind) {
            (Some(4), _) | (Some(7), COMPONENT | SUBMISSION) => {
                self.inspect(&body["data"], false)?
            }
            (Some(5), _) | (Some(6), COMPONENT | SUBMISSION) => {}
            (Some(9), COMMAND | COMPONENT) => check_modal(&body["data"])?,
            _ => require(false, "the type of answer fits the interaction")?,
        }
        self.interactions[index].answer = Some(body.clone());
        Ok(Value::Null)
    }

    pub fn follow_up(&mut self, token: &str, body: &Value) -> Result<Value, Refusal> {
        let answered =
            self.interactions.iter().find(|it| it.token() == token && it.answer.is_some());
        let Interaction { user, channel, .. } =
            *answered.ok_or(Refusal::violation(404, 10015, "Unknown Webhook"))?;
        self.inspect(body, false)?;
        let id = self.next_id();
        let message = merged(self.empty_message(id, BOT, channel), body.clone());
        let post = self.as_post(&message);
        if body["flags"].as_u64().unwrap_or(0) & EPHEMERAL == 0 {
            self.channel(channel)?.unread.push_back(post);
        } else {
            self.users.get_mut(&user).unwrap().ephemerals.push_back(post);
        }
        Ok(message)
    }
}
