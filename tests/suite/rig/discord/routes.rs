//! The routing table of the fake Discord's REST API, with the handlers that are not about messages.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    BOT, GUILD,
    rest::Request,
    rules::{Refusal, check_commands, items, require},
    state::{LONG_AGO, State, id_in, merged},
};

const GUILD_MEMBERS_LIMITED: u64 = 1 << 15;
const MESSAGE_CONTENT_LIMITED: u64 = 1 << 19;

impl State {
    /// Null stands for 204.
    pub fn route(&mut self, request: &Request) -> Result<Value, Refusal> {
        let id = |text: &str| text.parse::<u64>().unwrap_or(0);
        let unknown_member = || Refusal::new(404, 10007, "Unknown Member");
        let (body, segments) = (&request.body, request.segments());
        if let ["channels", channel, ..] = segments[..] {
            self.require_view(id(channel))?;
        }
        match (request.method.as_str(), &segments[..]) {
            ("GET", ["channels", _] | ["guilds", _, "members", _]) if self.lookups_are_garbled => {
                Ok("garbled".into())
            }
            ("GET", ["gateway", "bot"]) => Ok(self.gateway.description()),
            ("GET", ["oauth2", "applications", "@me"]) => Ok(self.application()),
            ("GET", ["users", "@me"]) => Ok(self.user_json(BOT)),
            ("GET", ["users", user]) if self.users.contains_key(&id(user)) => {
                Ok(self.user_json(id(user)))
            }
            ("GET", ["users", _]) => Err(Refusal::new(404, 10013, "Unknown User")),
            ("POST", ["users", "@me", "channels"]) => {
                let user = id_in(&body["recipient_id"]).filter(|it| self.users.contains_key(it));
                let dm = self.dm(user.ok_or(Refusal::new(400, 50033, "Invalid Recipient(s)"))?);
                Ok(self.channel_json(dm))
            }

            ("GET", ["guilds", guild, ..]) if id(guild) != GUILD || self.bot_is_kicked => {
                Err(Refusal::new(404, 10004, "Unknown Guild"))
            }
            ("GET", ["guilds", _]) => Ok(self.guild_json()),
            ("GET", ["guilds", _, "channels"]) => Ok(self.listed_channels(false)),
            ("GET", ["guilds", _, "threads", "active"]) => {
                Ok(json!({"threads": self.listed_channels(true), "members": []}))
            }
            ("GET", ["guilds", _, "members"]) => self.list_members(request),
            ("GET", ["guilds", _, "members", "search"]) => self.search_members(request),
            ("GET", ["guilds", _, "members", user]) => {
                let member = self.users.get(&id(user)).filter(|user| !user.is_outsider);
                member.map(|_| self.member_json(id(user))).ok_or_else(unknown_member)
            }
            (_, ["applications", application, scope @ .., "commands"])
                if id(application) == BOT =>
            {
                self.commands(scope.get(1).map(|guild| id(guild)), request)
            }

            ("GET" | "PATCH", ["channels", channel]) => {
                let found = self.channel(id(channel))?;
                found.archived_at.take_if(|_| body["archived"] == false);
                Ok(self.channel_json(id(channel)))
            }
            ("GET", ["channels", channel, "threads", "archived", "public"]) => {
                self.archived_threads(id(channel), request)
            }
            ("GET", ["channels", thread, "thread-members", user]) => {
                let is_member = self.channel(id(thread))?.members.contains(&id(user));
                let member =
                    json!({"id": thread, "user_id": user, "join_timestamp": LONG_AGO, "flags": 0});
                is_member.then_some(member).ok_or_else(unknown_member)
            }
            ("POST", ["channels", channel, "typing"]) => {
                self.may_post(id(channel)).map(|()| Value::Null)
            }
            ("GET", ["channels", _, "messages"]) if self.history_fails => {
                Err(Refusal::new(500, 0, "500: Internal Server Error"))
            }
            ("GET", ["channels", channel, "messages"]) => self.list_messages(id(channel), request),
            ("POST", ["channels", channel, "messages"]) => {
                self.create_message(id(channel), request)
            }
            ("GET", ["channels", channel, "messages", message]) => {
                self.find_message(id(channel), id(message))
            }
            ("PATCH", ["channels", channel, "messages", message]) => {
                self.edit_message(id(channel), id(message), body)
            }
            ("DELETE", ["channels", channel, "messages", message]) => {
                self.find_message(id(channel), id(message))?;
                self.remove_message(id(message));
                Ok(Value::Null)
            }
            ("POST", ["channels", channel, "messages", message, "threads"]) => {
                self.open_thread(id(channel), id(message), body)
            }

            ("POST", ["interactions", interaction, token, "callback"]) => {
                self.answer(id(interaction), token, body)
            }
            ("POST", ["webhooks", application, token]) if id(application) == BOT => {
                self.follow_up(token, body)
            }
            _ => Err(Refusal::violation(404, 0, "404: Not Found")),
        }
    }

    /// It takes the Server Members Intent.
    fn list_members(&self, request: &Request) -> Result<Value, Refusal> {
        if !self.gateway.may_follow_members {
            return Err(Refusal::new(403, 50001, "Missing Access"));
        }
        let [after, limit] = [("after", 0), ("limit", 1)].map(|(name, default)| {
            request.query.get(name).map_or(default, |it| it.parse::<u64>().unwrap())
        });
        require((1..=1_000).contains(&limit), "a limit of 1 to 1000")?;
        let ids = self
            .users
            .iter()
            .filter(|(id, user)| **id > after && !user.is_outsider)
            .map(|(id, _)| *id);
        Ok(BTreeSet::from_iter(ids)
            .into_iter()
            .take(limit as usize)
            .map(|id| self.member_json(id))
            .collect())
    }

    /// The members whose user name or nickname starts with the query.
    fn search_members(&self, request: &Request) -> Result<Value, Refusal> {
        let query = request.query.get("query").map_or(String::new(), |it| it.to_lowercase());
        let limit = request.query.get("limit").map_or(1, |it| it.parse().unwrap());
        require(!query.is_empty() && (1..=1_000).contains(&limit), "a query, and 1 to 1000")?;
        let found = self.users.iter().filter(|(_, user)| {
            let mut names = user.nick.iter().chain([&user.name]);
            !user.is_outsider && names.any(|name| name.to_lowercase().starts_with(&query))
        });
        Ok(found.take(limit).map(|(id, _)| self.member_json(*id)).collect())
    }

    fn application(&self) -> Value {
        let content = if self.gateway.may_read_content { MESSAGE_CONTENT_LIMITED } else { 0 };
        let members = if self.gateway.may_follow_members { GUILD_MEMBERS_LIMITED } else { 0 };
        json!({
            "id": BOT.to_string(), "name": "Teamhand", "description": "", "icon": null,
            "bot_public": false, "bot_require_code_grant": false, "verify_key": "00",
            "owner": self.user_json(BOT), "interactions_endpoint_url": null,
            "flags": content | members,
        })
    }

    fn commands(&mut self, guild: Option<u64>, request: &Request) -> Result<Value, Refusal> {
        if guild.is_some_and(|guild| guild != GUILD) {
            return Err(Refusal::new(403, 50001, "Missing Access"));
        }
        if request.method == "PUT" {
            check_commands(&request.body)?;
            let stored = items(&request.body).iter().rev().map(|command| self.as_stored(command));
            let stored = stored.collect();
            self.commands.insert(guild, stored);
        }
        Ok(self.commands.get(&guild).cloned().unwrap_or(json!([])))
    }

    /// Discord adds ids, and leaves out what has its default value.
    fn as_stored(&mut self, command: &Value) -> Value {
        let added = json!({
            "id": self.next_id().to_string(), "application_id": BOT.to_string(), "type": 1,
            "version": self.next_id().to_string(), "default_member_permissions": null,
        });
        let mut command = merged(command.clone(), added);
        let trim = |object: &mut Value| {
            object.as_object_mut().unwrap().retain(|_, it| *it != false && *it != json!([]));
        };
        command["options"].as_array_mut().into_iter().flatten().for_each(trim);
        trim(&mut command);
        command
    }
}
