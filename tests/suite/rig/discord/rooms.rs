//! The fake Discord's implementation of `RoomControls`.
//!
//! Nobody joins a channel on Discord, so its members are those whom an overwrite lets view it. A
//! channel has no owner, and a guest is a member who has not passed the server's screening.

use async_trait::async_trait;
use regex::Captures;
use serde_json::json;

use super::{
    BOT, FakeDiscord, GUILD,
    messages::channel_in,
    permissions::{Overwrite, SEND_MESSAGES, VIEW_CHANNEL},
    rules::text,
    state::{State, channel_of, id_in},
};
use crate::rig::{
    chat::{Post, Spot, Upload},
    rooms::{RoomControls, Said, TYPED_NAME},
};

impl State {
    pub fn as_said(&self, id: u64) -> Said {
        let channel = channel_in(&self.messages[&id]);
        let (guild, mut thread) = (self.channels[&channel].guild, self.spot_of(channel));
        if guild.is_some() {
            thread.thread.get_or_insert(id.to_string());
        }
        let guild = guild.map_or("@me".into(), |guild| guild.to_string());
        let link = format!("https://discord.com/channels/{guild}/{channel}/{id}");
        Said { id: id.to_string(), thread, link }
    }

    fn admit_to(&mut self, channel: u64, who: &str) {
        let user = self.user(who);
        self.set_overwrite(channel, user, Some(Overwrite::allow(VIEW_CHANNEL)));
    }
}

impl FakeDiscord {
    /// What Discord's client sends for a text in which `@omar` and `#ops` were picked from its list.
    pub(super) fn typed(&self, text: &str) -> String {
        let markup = |found: &Captures| {
            let (before, name) = (&found[1], &found[3]);
            match &found[2] {
                "#" => format!("{before}<#{}>", self.change(|state| state.room(name, GUILD))),
                _ if matches!(name, "channel" | "everyone" | "here") => found[0].to_owned(),
                _ => format!("{before}<@{}>", self.change(|state| state.user(name))),
            }
        };
        TYPED_NAME.replace_all(text, markup).into_owned()
    }

    async fn say_with(&self, who: &str, spot: &Spot, text: &str, file: Option<Upload>) -> Said {
        let content = self.typed(text);
        let said = self.change(|state| {
            let author = state.user(who);
            state.ensure_thread(spot, author);
            let attachments = Vec::from_iter(file.map(|file| state.upload(file)));
            let fields = json!({"content": content, "attachments": attachments});
            let id = state.write(author, channel_of(spot), fields);
            state.as_said(id)
        });
        self.events_stored().await;
        said
    }
}

#[async_trait]
impl RoomControls for FakeDiscord {
    async fn say(&self, who: &str, spot: &Spot, text: &str) -> Said {
        self.say_with(who, spot, text, None).await
    }

    async fn say_with_file(&self, who: &str, spot: &Spot, text: &str, file: Upload) -> Said {
        self.say_with(who, spot, text, Some(file)).await
    }

    fn said_earlier(&self, who: &str, spot: &Spot, minutes_ago: u64, text: &str) -> Said {
        let content = self.typed(text);
        self.change(|state| {
            let (author, channel) = (state.user(who), channel_of(spot));
            if !state.channels.contains_key(&channel) {
                state.add_thread(spot.channel.parse().unwrap(), channel, "thread", author);
            }
            let id = state.next_id() - ((minutes_ago * 60_000) << 22);
            state.add_message(id, author, channel, json!({"content": content}));
            state.as_said(id)
        })
    }

    fn last_said(&self) -> Said {
        let state = self.0.state.lock();
        let last = state.messages.iter().rfind(|(_, it)| id_in(&it["author"]["id"]) != Some(BOT));
        state.as_said(*last.expect("nobody has written yet").0)
    }

    /// A message that began with a mention of the bot keeps it.
    async fn edit_said(&self, message: &Said, new_text: &str) {
        let mention = format!("<@{BOT}> ");
        let had_mention = text(&self.message(&message.id)["content"]).starts_with(&mention);
        let start = if had_mention { mention } else { String::new() };
        self.edit(&message.id, &format!("{start}{}", self.typed(new_text)));
        self.events_stored().await;
    }

    async fn delete_said(&self, message: &Said) {
        self.change(|state| state.delete_messages(&[message.id.parse().unwrap()]));
        self.events_stored().await;
    }

    async fn react_to(&self, who: &str, message: &Said, emoji: &str) {
        let emoji = match emoji {
            "eyes" => "👀",
            "tada" => "🎉",
            "ticket" => "🎫",
            other => panic!("the fake Discord has no emoji {other}"),
        };
        self.change(|state| state.react(who, message.id.parse().unwrap(), emoji));
        self.events_stored().await;
    }

    async fn dislike(&self, who: &str, _: &Spot, post: &Post) {
        self.react(who, post, "👎");
        self.events_stored().await;
    }

    async fn alert(&self, room: &str, text: &str) -> Said {
        self.say("pager", &self.channel(room), text).await
    }

    async fn make_private(&self, room: &str, members: &[&str]) {
        self.change_room(room, |state, channel| {
            state.channels.get_mut(&channel).unwrap().overwrites =
                [(GUILD, Overwrite::deny(VIEW_CHANNEL)), (BOT, Overwrite::allow(VIEW_CHANNEL))]
                    .into();
            members.iter().for_each(|who| state.admit_to(channel, who));
        })
        .await;
    }

    async fn join_room(&self, who: &str, room: &str) {
        self.change_room(room, |state, channel| state.admit_to(channel, who)).await;
    }

    async fn leave_room(&self, who: &str, room: &str) {
        self.change_room(room, |state, channel| {
            let user = state.user(who);
            state.set_overwrite(channel, user, None);
        })
        .await;
    }

    async fn add_guest(&self, who: &str, room: &str) {
        self.change_room(room, |state, channel| {
            let user = state.user(who);
            state.users.get_mut(&user).unwrap().is_pending = true;
            if !std::mem::replace(&mut state.has_screening, true) {
                let guild = state.guild_json();
                state.gateway.dispatch("GUILD_UPDATE", &guild);
            }
            state.announce_member(user);
            let named = state.channels.iter().filter(|(_, it)| it.overwrites.contains_key(&user));
            for other in Vec::from_iter(named.map(|(id, _)| *id)) {
                state.set_overwrite(other, user, None);
                state.announce_channel("CHANNEL_UPDATE", other);
            }
            state.admit_to(channel, who);
        })
        .await;
    }

    async fn restrict_posting(&self, room: &str) {
        self.overwrite(room, BOT, Overwrite::allow(SEND_MESSAGES)).await;
        self.overwrite(room, GUILD, Overwrite::deny(SEND_MESSAGES)).await;
    }

    async fn remove_bot(&self, room: &str) {
        self.hide(room, "teamhand").await;
    }
}
